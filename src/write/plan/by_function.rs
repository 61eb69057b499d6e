//! Files in which all compilations of a source function lie side by side, under one symbol.
//!
//! perf's `hist_entry__cmp` pairs the rows of two runs by symbol and by the last part of the file's
//! path. So a function's file is chosen by its name alone. There are several, to be built at once.

use std::collections::BTreeMap;

use index_vec::IndexVec;

use super::choice::{Choice, Storage};
use super::{Plan, Request};
use crate::model::{FunctionId, SourceId};
use crate::resolve::symbols::StableNames;
use crate::write::elf::{self, Layout};

/// Each kind of function, with and without code, is spread over this many files.
const SHARES: u64 = 8;
/// Keeps every offset under 4 GiB, even after one more function of the largest size.
const MOST_SPAN: u64 = 1 << 30;

/// What `--by-function` adds to a request.
pub struct Merging<'run> {
    pub names: &'run StableNames,
    /// Equal for sources of one machine.
    pub targets: IndexVec<SourceId, usize>,
}

pub fn add(plan: &mut Plan, request: &Request, merging: &Merging, choice: &Choice) {
    let functions = &request.sources.functions;
    let name_of = |id: FunctionId| merging.names.of_load[id - functions[id].distance_to_load()];
    let target_of = |id| merging.targets[request.sources.source_id(id)];
    let mut members: Vec<_> = choice
        .with_storage(Storage::Pack)
        .filter_map(|id| Some((name_of(id)?, target_of(id), id)))
        .collect();
    members.sort_unstable();

    // Among compilations with code, one without takes room in the file that its source did not.
    let mut room = request.copy_budget;
    let mut shares: BTreeMap<_, Vec<Vec<FunctionId>>> = BTreeMap::new();
    for compilations in members.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (name, target, _) = compilations[0];
        let ids = compilations.iter().map(|(.., id)| *id);
        let (mut with_code, mut without): (Vec<_>, Vec<_>) =
            ids.partition(|&id| functions[id].has_code);
        let gaps: u64 = without.iter().map(|&id| u64::from(functions[id].size)).sum();
        if !with_code.is_empty() && gaps <= room {
            room -= gaps;
            with_code.append(&mut without);
        }
        let share =
            u64::from(blake3::hash(merging.names.functions[name].name.as_bytes()).as_bytes()[0])
                % SHARES;
        for (number, ids) in [(share, with_code), (SHARES + share, without)] {
            if !ids.is_empty() {
                shares.entry((number, target)).or_default().push(ids);
            }
        }
    }

    // perf's `_sort__sym_cmp` would confuse the symbols of two files with one name.
    let mut spare_numbers = 2 * SHARES..;
    let mut last_number = None;
    for ((number, _), symbols) in shares {
        let mut free_offset = None;
        let mut has_code = false;
        for &id in symbols.iter().flatten() {
            let fits = |offset: &u64| {
                offset - elf::first_offset(has_code) <= MOST_SPAN
                    && (has_code || !functions[id].has_code)
            };
            let offset = free_offset.filter(fits).unwrap_or_else(|| {
                let is_taken = last_number.replace(number) == Some(number);
                plan.start_file(
                    Layout::ByFunction,
                    if is_taken { spare_numbers.next() } else { Some(number) },
                );
                has_code = functions[id].has_code;
                elf::first_offset(has_code)
            });
            plan.add_member(id, offset, request.weight(id));
            free_offset = Some(elf::next_offset(offset, functions[id].size));
        }
    }
}
