//! Turns the rows that a runtime wrote into a table that is sorted and inside its function.

use std::borrow::Cow;
use std::collections::HashMap;

use super::fault_kinds::Fault;
use super::{Kind, Listing, names, scripts};
use crate::code::{Function, Lines, Row};
use crate::format::{RawRow, jitdump, oprofile, perf_map};
use crate::limits;

/// A row this little before a function is for a preamble, and still in force at its start.
const LONGEST_PREAMBLE: i64 = 256;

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

pub fn build(listing: &Listing, function: &Function, mut report: impl FnMut(Fault)) -> Lines {
    let name = listing.raw_name(function);
    if function.lines_at == 0 {
        return of_trace(name).unwrap_or_default();
    }
    let Some(start) = listing.first_start(function) else { return Lines::default() };
    let (base, size) = (start.wrapping_add(listing.bias), i64::from(function.size));
    if listing.bias != 0 {
        report(Fault::Bias);
    }
    let mut files = Files::new(listing, name);
    let mut places = Vec::new();
    let is_whole = each_row(listing, function.lines_at, |row| {
        let offset = row.address.wrapping_sub(base) as i64;
        if !(0..=size).contains(&offset) {
            report(Fault::RowOutside);
        }
        if (-LONGEST_PREAMBLE..size).contains(&offset) {
            let file = files.index_of(&row, &mut report);
            if row.line <= 0 || row.file.is_empty() {
                report(Fault::RowWithoutPlace);
            }
            places.push((offset, file, if file.is_some() { row.line.max(0) as u32 } else { 0 }));
        }
    });
    if !is_whole {
        report(Fault::RowsMissing);
    }
    if !places.is_sorted_by_key(|place| place.0) {
        report(Fault::RowsUnsorted);
        places.sort_by_key(|place| place.0);
    }
    let rows = without_repeats(&places);
    if rows.is_empty() { Lines::default() } else { Lines { files: files.paths, rows } }
}

/// Keeps the last row at each address, and only rows that change the place.
fn without_repeats(places: &[(i64, Option<u32>, u32)]) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::with_capacity(places.len());
    for &(offset, file, line) in places {
        let offset = offset.max(0) as u32;
        rows.pop_if(|last| last.offset == offset);
        if rows.last().map_or(line != 0, |last| (last.file, last.line) != (file, line)) {
            rows.push(Row { offset, file, line });
        }
    }
    rows
}

/// LuaJIT names a trace after the place where it starts.
fn of_trace(name: &[u8]) -> Option<Lines> {
    let (file, line) = perf_map::trace_location(name)?;
    let is_usable = line > 0 && (1..=limits::FILE_NAME_BYTES).contains(&file.len());
    let path = is_usable.then(|| names::path(file, |_| ())).flatten()?;
    Some(Lines {
        files: vec![path],
        rows: vec![Row { offset: 0, file: Some(0), line: line as u32 }],
    })
}

/// The distinct files of one table.
struct Files<'a> {
    listing: &'a Listing,
    function_name: &'a [u8],
    own_script: Option<Option<scripts::Script<'a>>>,
    paths: Vec<Vec<u8>>,
    indexes: HashMap<Cow<'a, [u8]>, Option<u32>>,
    last: (&'a [u8], Option<u32>),
}

impl<'a> Files<'a> {
    fn new(listing: &'a Listing, function_name: &'a [u8]) -> Self {
        let (paths, indexes) = Default::default();
        Self { listing, function_name, own_script: None, paths, indexes, last: (b"", None) }
    }

    fn index_of(&mut self, row: &RawRow<'a>, report: &mut impl FnMut(Fault)) -> Option<u32> {
        if row.file.len() > limits::FILE_NAME_BYTES {
            report(Fault::FileNameOverLimit);
            return None;
        }
        if is_same(row.file, self.last.0) {
            return self.last.1;
        }
        if self.listing.kind == Kind::Jitdump && scripts::starts_oddly(row.file) {
            // Which script an overwritten name stands for can depend on the line.
            let own =
                *self.own_script.get_or_insert_with(|| scripts::script_of(self.function_name));
            let restored = self.listing.scripts.restore(row, own, self.listing.is_v8, &mut *report);
            return self.enter(restored?, report);
        }
        self.last = (row.file, self.enter(Cow::Borrowed(row.file), report));
        self.last.1
    }

    fn enter(&mut self, name: Cow<'a, [u8]>, report: &mut impl FnMut(Fault)) -> Option<u32> {
        *self.indexes.entry(name).or_insert_with_key(|name| {
            self.paths.push(names::path(name, report)?);
            Some(self.paths.len() as u32 - 1)
        })
    }
}
