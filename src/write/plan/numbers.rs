//! The N of `jitted-PID-N.so`: the runtime's code index, unless the process ID has had it before.
//!
//! A number depends only on the functions that came earlier, whether or not they are written. So
//! it is the same in every mode, and stays the same when a dump grows.

use std::collections::HashMap;

use crate::model::{DumpTime, Function, FunctionId};
use crate::resolve::ownership::{JitCode, MatchedFile};

/// A repeated index goes up in steps that leave it readable in the last nine digits.
const STEP: u64 = 1_000_000_000;

pub struct Numbers {
    /// Sorted. Only functions whose index was taken.
    changed: Vec<(FunctionId, u64)>,
}

impl Numbers {
    pub fn new(jit_code: &JitCode, moves_have_files: bool) -> Self {
        let mut dumps: Vec<_> =
            jit_code.matched_files.iter().filter(|matched| !matched.is_fallback()).collect();
        dumps.sort_by_key(|dump| dump.pid);
        let numbered = |dump: &MatchedFile| {
            dump.function_ids()
                .filter(move |&id| moves_have_files || jit_code.functions[id].is_load())
        };
        let mut changed = Vec::new();
        for dumps in dumps.chunk_by(|a, b| a.pid == b.pid) {
            let indexes =
                dumps.iter().flat_map(|dump| numbered(dump)).map(|id| jit_code.functions[id].index);
            if indexes.is_sorted_by(|a, b| a < b) {
                continue;
            }
            let mut by_time = Vec::new();
            for dump in dumps {
                // Threads write records slightly out of order. Within a JIT file, file order counts.
                let mut latest = DumpTime(0);
                for id in numbered(dump) {
                    latest = jit_code.functions[id].time.max(latest);
                    by_time.push((latest, id));
                }
            }
            by_time.sort_unstable();
            let mut taken = Taken(HashMap::with_capacity(by_time.len()));
            for (_, id) in by_time {
                let index = jit_code.functions[id].index;
                let number = taken.claim(index);
                if number != index {
                    changed.push((id, number));
                }
            }
        }
        changed.sort_unstable();
        Self { changed }
    }

    pub fn of(&self, id: FunctionId, function: &Function) -> u64 {
        let found = self.changed.binary_search_by_key(&id, |(id, _)| *id);
        found.map_or(function.index, |at| self.changed[at].1)
    }
}

/// Leads from each taken number to a later step, with only taken ones in between.
struct Taken(HashMap<u64, u64>);

impl Taken {
    /// Takes the first free one of `index`, `index + STEP` and so on.
    fn claim(&mut self, index: u64) -> u64 {
        let mut free = index;
        while let Some(&next) = self.0.get(&free) {
            free = next;
        }
        // Shortening the path keeps the total work linear.
        let mut passed = index;
        let after = free.wrapping_add(STEP);
        while let Some(next) = self.0.insert(passed, after) {
            passed = next;
        }
        free
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_agree_with_stepping_one_by_one() {
        let mut taken = Taken(HashMap::new());
        let mut slow = std::collections::HashSet::new();
        for turn in 0..600_u64 {
            let index = (turn % 3).wrapping_sub(1).wrapping_add(turn * turn % 41 * STEP);
            let mut steps = (0..).map(|step| index.wrapping_add(step * STEP));
            assert_eq!(Some(taken.claim(index)), steps.find(|number| slow.insert(*number)));
        }
    }
}
