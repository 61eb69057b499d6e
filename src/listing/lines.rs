//! Turns the rows that a runtime wrote into a table that is sorted and inside its function.

use std::borrow::Cow;
use std::collections::HashMap;

use super::fault_kinds::Fault;
use super::{Kind, Listing, names, scripts};
use crate::code::{Function, Lines, Row};
use crate::format::{RawRow, jitdump, oprofile, perf_map};
use crate::limits;

/// A row this little before a function is for a preamble, and still in force at its start.
const LONGEST_PREAMBLE: u32 = 256;

/// Visits the rows of the line record at `offset`. False if it holds fewer than it claims.
pub fn each_row<'a>(listing: &'a Listing, offset: u64, mut visit: impl FnMut(RawRow<'a>)) -> bool {
    let (bytes, offset, endian) = (&listing.file, offset as usize, listing.endian);
    let visit =
        |row: RawRow<'a>| visit(RawRow { address: listing.code_address(row.address), ..row });
    match listing.kind {
        Kind::Oprofile => oprofile::each_row(bytes, offset, endian, listing.target.is_64, visit),
        _ => jitdump::each_row(bytes, offset, endian, visit),
    }
    .is_some()
}

/// Most rows repeat the very slice of the row before, however long it is.
pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    std::ptr::eq(one, other) || one == other
}

pub fn build(listing: &Listing, function: &Function) -> Lines {
    let mut rows = Vec::new();
    let files = read(listing, function, &mut rows, |_| ());
    rows.dedup_by_key(|row| (row.file, row.line));
    match rows.iter().position(|row| row.line != 0) {
        Some(first) => {
            rows.drain(..first);
            Lines { files: files.into_iter().map(Cow::into_owned).collect(), rows }
        }
        None => Lines::default(),
    }
}

/// Replaces `rows` with the function's, sorted and one to an address, and gives their files.
pub fn read<'a>(
    listing: &'a Listing,
    function: &Function,
    rows: &mut Vec<Row>,
    mut report: impl FnMut(Fault),
) -> Vec<Cow<'a, [u8]>> {
    rows.clear();
    let name = listing.raw_name(function);
    if function.lines_at == 0 {
        let Some((file, line)) = place_of_trace(name) else { return Vec::new() };
        rows.push(Row { offset: 0, file: Some(0), line });
        return vec![file];
    }
    let Some(start) = listing.first_start(function) else { return Vec::new() };
    let (base, size) = (start.wrapping_add(listing.bias), i64::from(function.size));
    if listing.bias != 0 {
        report(Fault::Bias);
    }
    let mut files = Files::new(listing, name);
    let is_whole = each_row(listing, function.lines_at, |row| {
        let offset = row.address.wrapping_sub(base) as i64;
        if !(0..=size).contains(&offset) {
            report(Fault::RowOutside);
        }
        if (-i64::from(LONGEST_PREAMBLE)..size).contains(&offset) {
            let file = files.index_of(&row, &mut report);
            if row.line <= 0 || row.file.is_empty() {
                report(Fault::RowWithoutPlace);
            }
            let line = if file.is_some() { row.line.max(0) as u32 } else { 0 };
            // Until they are sorted, rows count from the start of the preamble.
            rows.push(Row { offset: (offset + i64::from(LONGEST_PREAMBLE)) as u32, file, line });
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

/// LuaJIT names a trace after the place where it starts.
fn place_of_trace(name: &[u8]) -> Option<(Cow<'_, [u8]>, u32)> {
    let (file, line) = perf_map::trace_location(name)
        .filter(|(file, line)| *line > 0 && file.len() <= limits::FILE_NAME_BYTES)?;
    Some((names::path(file, |_| ())?, line as u32))
}

/// The distinct files of one table.
struct Files<'a> {
    listing: &'a Listing,
    own_script: Option<scripts::Script<'a>>,
    paths: Vec<Cow<'a, [u8]>>,
    /// Most tables have one file, which needs no hashing.
    first: Option<(&'a [u8], Option<u32>)>,
    indexes: HashMap<&'a [u8], Option<u32>>,
    /// The latest file and its index, for rows that cannot and can be from the own script.
    last: [(&'a [u8], Option<u32>); 2],
}

impl<'a> Files<'a> {
    fn new(listing: &'a Listing, function_name: &'a [u8]) -> Self {
        let (own_script, (paths, indexes)) =
            (scripts::script_of(function_name), Default::default());
        Self { listing, own_script, paths, first: None, indexes, last: [(b"", None); 2] }
    }

    fn index_of(&mut self, row: &RawRow<'a>, report: &mut impl FnMut(Fault)) -> Option<u32> {
        if row.file.len() > limits::FILE_NAME_BYTES {
            report(Fault::FileNameOverLimit);
            return None;
        }
        // A line above the function's first is inlined code, which may be from a lookalike script.
        let own = self.own_script.filter(|own| row.line >= own.line).map(|own| own.path);
        let slot = usize::from(own.is_some());
        let (last_file, last_index) = self.last[slot];
        let index = if is_same(row.file, last_file) {
            last_index
        } else {
            self.enter(row.file, own, report)
        };
        self.last[slot] = (row.file, index);
        index
    }

    fn enter(
        &mut self,
        mut file: &'a [u8],
        own: Option<&'a [u8]>,
        report: &mut impl FnMut(Fault),
    ) -> Option<u32> {
        if self.listing.kind == Kind::Jitdump && scripts::is_odd(file) {
            file = self.listing.scripts.restore(file, own, self.listing.is_v8, &mut *report)?;
        }
        let mut add = || {
            self.paths.push(names::path(file, &mut *report)?);
            Some(self.paths.len() as u32 - 1)
        };
        match *self.first.get_or_insert_with(|| (file, add())) {
            (first, index) if is_same(first, file) => index,
            _ => *self.indexes.entry(file).or_insert_with(add),
        }
    }
}
