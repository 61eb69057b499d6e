//! The N of `jitted-PID-N.so`: the runtime's code index, unless the process ID has had it before.
//!
//! A number depends only on the functions that came earlier, whether or not they are written. So
//! it is the same in every mode, and stays the same when a dump grows.

use std::collections::HashMap;

use crate::code::{Function, FunctionId};
use crate::listing::Kind;
use crate::sources::Sources;

/// A repeated index goes up in steps that leave it readable in the last nine digits.
const STEP: u64 = 1_000_000_000;

pub struct Numbers {
    /// Sorted. Only functions whose index was taken.
    changed: Vec<(FunctionId, u64)>,
}

impl Numbers {
    pub fn new(sources: &Sources, moves_have_files: bool) -> Self {
        let mut runs = Vec::new();
        let mut first = 0;
        for run in sources.functions.chunk_by(|a, b| a.source == b.source) {
            let source = &sources.sources[run[0].source as usize];
            if source.listing.kind != Kind::PerfMap {
                runs.push((source.pid, first, run));
            }
            first += run.len() as FunctionId;
        }
        runs.sort_by_key(|(pid, first, _)| (*pid, *first));

        let is_numbered = |function: &Function| moves_have_files || function.moved_from == 0;
        let mut changed = Vec::new();
        for runs in runs.chunk_by(|a, b| a.0 == b.0) {
            let all = runs.iter().flat_map(|(.., run)| *run);
            if all.filter(|function| is_numbered(function)).is_sorted_by(|a, b| a.index < b.index) {
                continue;
            }
            let mut by_time = Vec::new();
            for &(_, first, run) in runs {
                // Threads write records slightly out of order. Within a source, file order counts.
                let mut latest = 0;
                for (id, function) in (first..).zip(run).filter(|(_, f)| is_numbered(f)) {
                    latest = function.time.max(latest);
                    by_time.push((latest, id));
                }
            }
            by_time.sort_unstable();
            let mut taken = Taken(HashMap::with_capacity(by_time.len()));
            for (_, id) in by_time {
                let index = sources.functions[id as usize].index;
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
        let (mut passed, after) = (index, free.wrapping_add(STEP));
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
        let (mut taken, mut slow) = (Taken(HashMap::new()), std::collections::HashSet::new());
        for turn in 0..600_u64 {
            let index = (turn % 3).wrapping_sub(1).wrapping_add(turn * turn % 41 * STEP);
            let mut steps = (0..).map(|step| index.wrapping_add(step * STEP));
            assert_eq!(Some(taken.claim(index)), steps.find(|number| slow.insert(*number)));
        }
    }
}
