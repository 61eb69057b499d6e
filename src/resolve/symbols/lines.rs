//! Turns the rows that a runtime wrote into a table that is sorted and inside its function.

use std::borrow::Cow;
use std::collections::HashMap;
use std::num::NonZeroU32;

use super::{FileSymbols, escape, file_names};
use crate::format::RawRow;
use crate::model::{Function, Lines, Row};
use crate::read::jit_file::Fault;
use crate::runtime::{NamedPosition, Quirk};
use crate::util::limits;

/// A row this little before a function is for a preamble, and still in force at its start.
const LONGEST_PREAMBLE: u32 = 256;

/// Most rows repeat the very slice of the row before, however long it is.
pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    std::ptr::eq(one, other) || one == other
}

impl FileSymbols<'_> {
    pub fn lines(&self, function: &Function) -> Lines {
        let mut rows = Vec::new();
        let files = self.read_rows(function, &mut rows, |_| ());
        rows.dedup_by_key(|row| (row.file, row.line, row.column));
        let Some(first) = rows.iter().position(|row| row.line.is_some()) else {
            return Lines::default();
        };
        rows.drain(..first);
        Lines { files: files.into_iter().map(Cow::into_owned).collect(), rows, inlined: Vec::new() }
    }

    /// Replaces `rows` with the function's, sorted and one to an address, and gives their files.
    pub(super) fn read_rows(
        &self,
        function: &Function,
        rows: &mut Vec<Row>,
        mut report: impl FnMut(Fault),
    ) -> Vec<Cow<'_, [u8]>> {
        rows.clear();
        let Some(table) = function.lines_at else {
            return Vec::from_iter(self.read_row_in_name(function, rows));
        };
        let Some(start) = self.file.first_start(function) else { return Vec::new() };
        let size = i64::from(function.size);
        if self.bias != 0 {
            report(Fault::Bias);
        }
        let own_script = (self.runtime.position_in_name)(self.file.raw_name(function));
        let mut files = Files { own_script, ..Files::default() };
        let is_whole = self.file.each_row(table, |row| {
            let offset = row.address.wrapping_sub(start).wrapping_sub(self.bias) as i64;
            if !(0..=size).contains(&offset) {
                report(Fault::RowOutside);
            }
            if (-i64::from(LONGEST_PREAMBLE)..size).contains(&offset) {
                let file = files.index_of(&row, self, &mut report);
                if row.line <= 0 || row.file.is_empty() {
                    report(Fault::RowWithoutPosition);
                }
                let line = file.and(NonZeroU32::new(row.line.max(0) as u32));
                // Until they are sorted, rows count from the start of the preamble.
                let offset = (offset + i64::from(LONGEST_PREAMBLE)) as u32;
                rows.push(Row {
                    offset,
                    file,
                    line,
                    column: line.and(NonZeroU32::new(row.column)),
                    inlined: None,
                });
            }
        });
        if !is_whole {
            report(Fault::RowsMissing);
        }
        if !rows.is_sorted_by_key(|row| row.offset) {
            report(Fault::RowsUnsorted);
            rows.sort_by_key(|row| row.offset);
        }
        rows.iter_mut().for_each(|row| row.offset = row.offset.saturating_sub(LONGEST_PREAMBLE));
        rows.dedup_by(|later, kept| {
            let is_replaced = later.offset == kept.offset;
            if is_replaced {
                *kept = *later;
            }
            is_replaced
        });
        files.paths
    }

    fn read_row_in_name(&self, function: &Function, rows: &mut Vec<Row>) -> Option<Cow<'_, [u8]>> {
        let name = self.runtime.has(Quirk::LinesInNames).then(|| self.file.raw_name(function))?;
        let named = (self.runtime.position_in_name)(name)
            .filter(|named| named.file.len() <= limits::FILE_NAME_BYTES)?;
        let line = NonZeroU32::new(named.line)?;
        let path = escape::path(file_names::from_url(named.file, |_| ()), |_| ())?;
        rows.push(Row { offset: 0, file: Some(0), line: Some(line), column: None, inlined: None });
        Some(path)
    }
}

/// The distinct files of one table.
#[derive(Default)]
struct Files<'a> {
    own_script: Option<NamedPosition<'a>>,
    paths: Vec<Cow<'a, [u8]>>,
    /// Most tables have one file, which needs no hashing.
    first: Option<(&'a [u8], Option<u32>)>,
    indexes: HashMap<&'a [u8], Option<u32>>,
    /// The latest file and its index, for rows that cannot and can be from the own script.
    last: [(&'a [u8], Option<u32>); 2],
}

impl<'a> Files<'a> {
    fn index_of(
        &mut self,
        row: &RawRow<'a>,
        symbols: &'a FileSymbols,
        report: &mut impl FnMut(Fault),
    ) -> Option<u32> {
        if row.file.len() > limits::FILE_NAME_BYTES {
            report(Fault::FileNameOverLimit);
            return None;
        }
        // A line above the function's first is inlined code, which may be from a lookalike script.
        let own = self
            .own_script
            .filter(|own| i64::from(row.line) >= own.line.into())
            .map(|own| own.file);
        let slot = usize::from(own.is_some());
        let (last_file, mut index) = self.last[slot];
        if !is_same(row.file, last_file) {
            let mut file = Some(row.file);
            if symbols.file.is_made_for_perf_inject() && file_names::is_odd(row.file) {
                let is_expected = symbols.runtime.has(Quirk::OverwrittenFileNames);
                file = symbols.scripts.restore(row.file, own, is_expected, &mut *report);
            }
            index = file.and_then(|file| self.enter(file, report));
        }
        self.last[slot] = (row.file, index);
        index
    }

    fn enter(&mut self, file: &'a [u8], report: &mut impl FnMut(Fault)) -> Option<u32> {
        let mut add = || {
            self.paths.push(escape::path(file_names::from_url(file, &mut *report), &mut *report)?);
            Some(self.paths.len() as u32 - 1)
        };
        match *self.first.get_or_insert_with(|| (file, add())) {
            (first, index) if is_same(first, file) => index,
            _ => *self.indexes.entry(file).or_insert_with(add),
        }
    }
}
