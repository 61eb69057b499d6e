//! Numbers the functions that held one address in turn.
//!
//! A generation depends only on the functions that came earlier in the dump, whether or not they
//! are written. So a file is the same in every mode, and stays the same when its dump grows.

use rangemap::RangeMap;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Request;
use crate::model::FunctionId;
use crate::resolve::ownership::{JitCode, MatchedFile};

/// The generation of each function that is not the first at its addresses.
pub fn of(request: &Request) -> FxHashMap<FunctionId, u16> {
    let jit_code = request.jit_code;
    let mut generations = FxHashMap::default();
    if (request.options.pack || request.options.by_function) && !request.is_unwound {
        return generations;
    }
    for dump in jit_code.matched_files.iter().filter(|matched| !matched.is_fallback()) {
        let mut counts = RangeMap::new();
        for id in overlapping(jit_code, dump) {
            let range = jit_code.functions[id].range();
            let count: u32 = counts.overlapping(&range).map(|(_, count)| *count).max().unwrap_or(0);
            counts.insert(range, count + 1);
            if count > 0 {
                // libdw keeps 16 bits of a column.
                generations.insert(id, ((count - 1) % u32::from(u16::MAX)) as u16 + 1);
            }
        }
    }
    generations
}

/// The functions of `dump` that share an address with another, in order. Most often they are few.
fn overlapping(jit_code: &JitCode, dump: &MatchedFile) -> Vec<FunctionId> {
    let range = |id: FunctionId| jit_code.functions[id].range();
    let mut by_address: Vec<_> = dump.function_ids().map(|id| (range(id).start, id)).collect();
    by_address.par_sort_unstable();
    let mut found = Vec::new();
    let mut reached = 0;
    for (at, &(start, id)) in by_address.iter().enumerate() {
        let end = range(id).end;
        if start < reached || by_address.get(at + 1).is_some_and(|(next, _)| *next < end) {
            found.push(id);
        }
        reached = reached.max(end);
    }
    found.sort_unstable();
    found
}
