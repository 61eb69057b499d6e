//! Reads a line table as its runtime wrote it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroU64};

use super::file_names::NamedPaths;
use super::positions::{Positions, Span};
use super::{escape, file_names};
use crate::format::RawRow;
use crate::model::{Function, Row};
use crate::read::jit_file::{Fault, JitFile};
use crate::runtime::{NamedPosition, Quirk, Runtime};
use crate::util::limits;

/// A row this little before a function is for a preamble, and still in force at its start.
const LONGEST_PREAMBLE: u32 = 256;

/// Most rows repeat the very slice of the row before, however long it is.
pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    std::ptr::eq(one, other) || one == other
}

/// What one look at a table shows, before anything is known of its file.
pub struct Summary {
    /// The index of its function in the file.
    pub function: u32,
    /// The lowest and highest offsets of its rows, with any bias. `None` if it has no row.
    pub offsets: Option<(i64, i64)>,
    pub is_whole: bool,
    pub is_sorted: bool,
    pub has_all_lines: bool,
    /// Whether any of its file names may need restoring.
    pub has_odd_file: bool,
    /// Whether it has file names that cannot be one name, overwritten in different ways.
    pub has_several_files: bool,
    /// Whether the file name of its first row needs no change at all.
    has_plain_first_file: bool,
}

impl Summary {
    pub fn of(file: &JitFile, function: &Function, index: u32, table: NonZeroU64) -> Self {
        let mut lowest = i64::MAX;
        let mut highest = i64::MIN;
        let mut is_sorted = true;
        let mut has_all_lines = true;
        let mut has_odd_file = false;
        let mut has_several_files = false;
        let mut has_plain_first_file = false;
        let mut last_file = None;
        let is_whole = file.each_row(table, |row| {
            let offset = row.address.wrapping_sub(function.start) as i64;
            is_sorted &= offset >= highest;
            lowest = lowest.min(offset);
            highest = highest.max(offset);
            has_all_lines &= row.line > 0;
            let before = last_file.replace(row.file);
            if !before.is_some_and(|before| is_same(before, row.file)) {
                let is_plain = is_plain_path(row.file);
                has_plain_first_file |= is_plain && before.is_none();
                has_odd_file = has_odd_file || !is_plain && file_names::is_odd(row.file);
                has_several_files |= before.is_some_and(|it| file_names::differ(it, row.file));
            }
        });
        Self {
            function: index,
            offsets: (lowest <= highest).then_some((lowest, highest)),
            is_whole,
            is_sorted,
            has_all_lines,
            has_odd_file,
            has_several_files,
            has_plain_first_file,
        }
    }
}

/// The offset of a row that lies `distance` from the start of a function, if it applies to it.
pub fn offset_in(function: &Function, distance: u64) -> Option<u32> {
    let distance = distance as i64;
    let applies = (-i64::from(LONGEST_PREAMBLE)..=i64::from(function.size)).contains(&distance);
    applies.then_some(distance.max(0) as u32)
}

/// The line tables of one dump or map, and what holds for all of them.
pub struct Tables<'run> {
    pub file: &'run JitFile,
    pub runtime: &'static Runtime,
    /// How much too high the addresses of the rows are.
    pub bias: u64,
    pub rows_end_ranges: bool,
    pub scripts: NamedPaths,
}

impl Tables<'_> {
    /// What the rows say, if they mean what they mean in any runtime.
    pub fn positions(
        &self,
        function: &Function,
        table: NonZeroU64,
        report: impl FnMut(Fault),
    ) -> Positions<'_> {
        let mut positions = self.written_rows(function, table, report);
        if self.rows_end_ranges {
            start_ranges_at_rows_before(&mut positions.spans);
        }
        positions.tidy(function.size)
    }

    /// The address that a row at the start of `function` would have.
    pub fn base(&self, function: &Function) -> Option<u64> {
        Some(self.file.first_start(function)?.wrapping_add(self.bias))
    }

    /// The rows from just before the function up to its very end, sorted.
    fn written_rows(
        &self,
        function: &Function,
        table: NonZeroU64,
        mut report: impl FnMut(Fault),
    ) -> Positions<'_> {
        let Some(base) = self.base(function) else { return Positions::default() };
        let mut files = Files { function_name: self.file.raw_name(function), ..Files::default() };
        let mut spans = Vec::with_capacity(self.file.jitdump_rows(table).most());
        self.file.each_row(table, |row| {
            let distance = row.address.wrapping_sub(base);
            let Some(offset) = offset_in(function, distance) else { return };
            // Some runtimes close a table with an empty row.
            let is_end_mark = offset == function.size && !self.rows_end_ranges;
            if is_end_mark {
                return;
            }
            let file = files.index_of(&row, self, &mut report);
            if row.line <= 0 || row.file.is_empty() {
                report(Fault::RowWithoutPosition);
            }
            let line = file.and(NonZeroU32::new(row.line.max(0) as u32));
            let column = line.and(NonZeroU32::new(row.column));
            let row = Row { offset, file, line, column, inlined: None };
            spans.push((distance as i64, Span { row, is_first_line: false }));
        });
        spans.sort_by_key(|&(distance, _)| distance);
        let spans = spans.into_iter().map(|(_, span)| span).collect();
        Positions { files: files.paths, inlined: Vec::new(), spans }
    }

    /// Tells what is wrong with the file name of a table's first row, and whether one is left.
    pub fn check_first_file(
        &self,
        function: &Function,
        table: NonZeroU64,
        summary: &Summary,
        mut report: impl FnMut(Fault),
    ) -> bool {
        if summary.has_plain_first_file {
            return true;
        }
        let Some(row) = self.file.first_row(table) else { return false };
        if row.file.is_empty() {
            report(Fault::RowWithoutPosition);
        }
        let is_odd = file_names::is_odd(row.file);
        let name = is_odd.then(|| self.file.raw_name(function));
        let own_script = name.and_then(self.runtime.position_in_name);
        let file = self.restore(row.file, own_script.map(|own| own.file), &mut report);
        file.is_some_and(|file| check_path(file, report))
    }

    fn restore<'a>(
        &'a self,
        file: &'a [u8],
        own: Option<&'a [u8]>,
        mut report: impl FnMut(Fault),
    ) -> Option<&'a [u8]> {
        if file.len() > limits::FILE_NAME_BYTES {
            report(Fault::FileNameOverLimit);
            None
        } else if self.file.is_made_for_perf_inject() && file_names::is_odd(file) {
            self.scripts.restore(file, own, self.runtime.has(Quirk::OverwrittenFileNames), report)
        } else {
            Some(file)
        }
    }

    /// For a runtime that tells a function's line only in its name.
    pub fn row_in_name(&self, function: &Function) -> Option<Positions<'_>> {
        let name = self.runtime.has(Quirk::LinesInNames).then(|| self.file.raw_name(function))?;
        let named = (self.runtime.position_in_name)(name)
            .filter(|named| named.file.len() <= limits::FILE_NAME_BYTES)
            .filter(|named| check_path(named.file, |_| ()))?;
        let line = Some(NonZeroU32::new(named.line)?);
        let row = Row { offset: 0, file: Some(0), line, column: None, inlined: None };
        let spans = vec![Span { row, is_first_line: false }];
        Some(Positions { files: vec![named.file.into()], inlined: Vec::new(), spans })
    }
}

fn is_plain_path(file: &[u8]) -> bool {
    (1..=limits::FILE_NAME_BYTES).contains(&file.len()) && escape::is_plain_path(file)
}

/// Tells what must be changed in a file name for perf, and whether anything is left of it.
fn check_path(file: &[u8], mut report: impl FnMut(Fault)) -> bool {
    is_plain_path(file) || escape::path(file_names::from_url(file, &mut report), report).is_some()
}

/// Turns sorted rows that each end a range into rows that each start one.
///
/// The address of a HotSpot row is that of the instruction after the code that it describes, and
/// `pc_desc_near` counts it to that code: it is a call's return address, and where a sample lands
/// that the instruction before has held up.
pub fn start_ranges_at_rows_before(spans: &mut Vec<Span>) {
    spans.dedup_by_key(|span| span.row.offset);
    let mut start = 0;
    for span in spans.iter_mut() {
        let end = span.row.offset + 1;
        span.row.offset = start;
        start = end;
    }
    spans.push(Span::unknown(start));
}

/// The distinct files of one table.
#[derive(Default)]
struct Files<'a> {
    function_name: &'a [u8],
    /// The position in that name, once an odd file has called for it.
    own_script: OnceCell<Option<NamedPosition<'a>>>,
    paths: Vec<Cow<'a, [u8]>>,
    /// Most tables have one file, which needs no hashing.
    first: Option<(&'a [u8], Option<u32>)>,
    indexes: HashMap<&'a [u8], Option<u32>>,
    /// The latest file that needed no change, and its index.
    last_plain: Option<(&'a [u8], Option<u32>)>,
    /// The same of the others, for rows that cannot and can be from the own script.
    last: [(&'a [u8], Option<u32>); 2],
}

impl<'a> Files<'a> {
    fn index_of(
        &mut self,
        row: &RawRow<'a>,
        tables: &'a Tables,
        report: &mut impl FnMut(Fault),
    ) -> Option<u32> {
        if let Some((plain, index)) = self.last_plain
            && is_same(plain, row.file)
        {
            return index;
        }
        if is_plain_path(row.file) {
            let index = self.enter(row.file, report);
            self.last_plain = Some((row.file, index));
            return index;
        }
        // A line above the function's first is inlined code, which may be from a lookalike script.
        let own = self
            .own_script
            .get_or_init(|| (tables.runtime.position_in_name)(self.function_name))
            .filter(|own| i64::from(row.line) >= own.line.into())
            .map(|own| own.file);
        let slot = usize::from(own.is_some());
        let (last_file, mut index) = self.last[slot];
        if !is_same(row.file, last_file) {
            let file = tables.restore(row.file, own, &mut *report);
            index = file.and_then(|file| self.enter(file, report));
        }
        self.last[slot] = (row.file, index);
        index
    }

    fn enter(&mut self, file: &'a [u8], report: &mut impl FnMut(Fault)) -> Option<u32> {
        let mut add = || {
            check_path(file, &mut *report).then(|| {
                self.paths.push(file.into());
                self.paths.len() as u32 - 1
            })
        };
        match *self.first.get_or_insert_with(|| (file, add())) {
            (first, index) if is_same(first, file) => index,
            _ => *self.indexes.entry(file).or_insert_with(add),
        }
    }
}
