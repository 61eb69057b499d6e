//! Looks once at every function, to settle what holds for the whole dump and to count
//! faults. It keeps no rows, since most are never asked for again or only one function at a time.

use rayon::prelude::*;

use super::bias::{BIAS, Votes};
use super::fault_kinds::Fault;
use super::scripts::{self, Scripts};
use super::{Faults, Kind, Listing, lines, names};
use crate::code::{Function, Row};

const FUNCTIONS_PER_TASK: usize = 1024;

pub fn audit(listing: &mut Listing, functions: &mut [Function], faults: &mut Faults) {
    if listing.kind == Kind::Jitdump && listing.counts.line_tables > 0 {
        let (votes, has_odd_file) = functions
            .par_iter()
            .with_min_len(FUNCTIONS_PER_TASK)
            .filter(|function| function.lines_at != 0)
            .map(|function| survey(listing, function))
            .reduce(Default::default, |one, other| (one.0.plus(other.0), one.1 || other.1));
        if votes.show_bias(listing.is_v8) {
            listing.bias = BIAS;
        }
        if has_odd_file {
            listing.scripts =
                Scripts::named_in(loads(functions).map(|load| listing.raw_name(load)));
        }
    }
    let found = functions
        .par_chunks_mut(FUNCTIONS_PER_TASK)
        .map(|chunk| {
            let (mut found, mut rows) = (Faults::default(), Vec::new());
            for function in chunk.iter_mut().filter(|function| function.moved_from == 0) {
                if listing.code(function).is_some_and(|code| code.iter().all(|&byte| byte == 0)) {
                    found.add(Fault::ZeroCode, listing.offset_of(function));
                }
                function.has_lines = check(listing, function, &mut rows, &mut found);
            }
            found
        })
        .reduce(Faults::default, Faults::followed_by);
    *faults = std::mem::take(faults).followed_by(found);
}

fn loads(functions: &[Function]) -> impl Iterator<Item = &Function> {
    functions.iter().filter(|function| function.moved_from == 0)
}

/// A table's vote on the bias, and whether any of its file names may need restoring.
fn survey(listing: &Listing, function: &Function) -> (Votes, bool) {
    let (mut lowest, mut highest, mut has_odd_file) = (i64::MAX, i64::MIN, false);
    let mut last_file: &[u8] = b"";
    lines::each_row(listing, function.lines_at, |row| {
        let offset = row.address.wrapping_sub(function.start) as i64;
        (lowest, highest) = (lowest.min(offset), highest.max(offset));
        if !has_odd_file && !lines::is_same(row.file, last_file) {
            has_odd_file = scripts::is_odd(row.file);
        }
        last_file = row.file;
    });
    let votes = if lowest <= highest {
        Votes::of_table(lowest, highest, function.size)
    } else {
        Votes::default()
    };
    (votes, has_odd_file)
}

/// Counts each kind of fault once for a function, and tells whether it has lines.
fn check(listing: &Listing, function: &Function, rows: &mut Vec<Row>, faults: &mut Faults) -> bool {
    let (name, offset) = (listing.raw_name(function), listing.offset_of(function));
    if name.is_empty() {
        faults.add(Fault::EmptyName, offset);
    }
    names::mend(name, |fault| faults.add_once(fault, offset));
    let offset = if function.lines_at == 0 { offset } else { function.lines_at };
    lines::read(listing, function, rows, |fault| faults.add_once(fault, offset));
    rows.iter().any(|row| row.line != 0)
}
