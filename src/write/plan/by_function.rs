//! Files in which all compilations of a source function lie side by side, under one symbol.
//!
//! perf's `hist_entry__cmp` pairs the rows of two runs by symbol and by the last part of the file's
//! path. So a function's file is chosen by its name alone. There are several, to be built at once.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::choice::{Choice, Storage};
use super::request::number_alike;
use super::{Plan, Request};
use crate::model::FunctionId;
use crate::util::limits;
use crate::write::elf::{self, Kind};

/// Each kind of function, with and without code, is spread over this many files.
const SHARES: u64 = 8;
/// Keeps every offset under 4 GiB, even after one more function of the largest size.
const MOST_SPAN: u64 = 1 << 30;

/// One compilation. These are taken in the order of their files, so each has all that is needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    name: usize,
    target: usize,
    id: FunctionId,
    has_code: bool,
    size: u32,
    weight: u32,
}

pub fn add(plan: &mut Plan, request: &Request, choice: &Choice) {
    let targets = number_alike(request.symbols.by_jit_file.iter().map(|it| it.file.target));
    let mut names = indexmap::IndexSet::new();
    let member = |id: FunctionId| {
        let function = &request.jit_code.functions[id];
        Member {
            name: names.insert_full(request.symbols.name(id)).0,
            target: targets[request.jit_code.jit_file_id(id)],
            id,
            has_code: function.has_code,
            size: function.size,
            weight: request.weight(id),
        }
    };
    let mut members: Vec<_> = choice.with_storage(Storage::Pack).map(member).collect();
    members.par_sort_unstable();
    let hashes: Vec<u8> = names.iter().map(|name| blake3::hash(name).as_bytes()[0]).collect();

    // Among compilations with code, one without takes room in the file that its JIT file did not.
    let mut room = limits::missing_code_bytes(request.jit_file_bytes);
    let mut shares: BTreeMap<_, Vec<Member>> = BTreeMap::new();
    for compilations in members.chunk_by_mut(|a, b| (a.name, a.target) == (b.name, b.target)) {
        compilations.sort_by_key(|member| !member.has_code);
        let with_code = compilations.partition_point(|member| member.has_code);
        let gaps: u64 = compilations[with_code..].iter().map(|it| u64::from(it.size)).sum();
        let takes_all = with_code > 0 && gaps <= room;
        if takes_all {
            room -= gaps;
        }
        let Member { name, target, .. } = compilations[0];
        let share = u64::from(hashes[name]) % SHARES;
        for &member in compilations.iter() {
            let number = if member.has_code || takes_all { share } else { SHARES + share };
            shares.entry((number, target)).or_default().push(member);
        }
    }

    // perf's `_sort__sym_cmp` would confuse the symbols of two files with one name.
    let mut spare_numbers = 2 * SHARES..;
    let mut last_number = None;
    for ((number, _), members) in shares {
        let mut free_offset = None;
        let mut has_code = false;
        for member in members {
            let fits = |offset: &u64| {
                offset - elf::first_offset(has_code) <= MOST_SPAN && (has_code || !member.has_code)
            };
            let offset = free_offset.filter(fits).unwrap_or_else(|| {
                let is_taken = last_number.replace(number) == Some(number);
                let spare = if is_taken { spare_numbers.next() } else { None };
                plan.start_file(Kind::ByFunction { number: spare.unwrap_or(number) });
                has_code = member.has_code;
                elf::first_offset(has_code)
            });
            plan.add_member(member.id, offset, member.weight);
            free_offset = Some(elf::next_offset(offset, member.size));
        }
    }
}
