//! Finds the entries of a captured map that a fork may have written.
//!
//! A fork that keeps its parent's perf map open, as LuaJIT's do, adds its own code to it. An entry
//! does not say who wrote it, and `capture` puts them all in the parent's dump.

use rustc_hash::{FxHashMap, FxHashSet};

use super::JitCode;
use crate::model::{FunctionId, ImageId, Moment, Time};
use crate::read::recording::Processes;

/// The thread in a captured load if a fork had the map open, which the recording may not show.
pub const ANY_FORK: u32 = u32::MAX;

/// The times at which some fork of one process was running.
#[derive(Default)]
struct Forks {
    /// When each began, in order, and when the last of those so far ended.
    spans: Vec<(Time, Time)>,
}

impl Forks {
    fn add(&mut self, born: Time, ended: Time) {
        let latest = self.spans.last().map_or(ended, |&(_, latest)| latest.max(ended));
        self.spans.push((born, latest));
    }

    fn ran_between(&self, from: Time, to: Time) -> bool {
        let begun = &self.spans[..self.spans.partition_point(|&(born, _)| born <= to)];
        begun.last().is_some_and(|&(_, ended)| ended >= from)
    }
}

pub fn unattributed(jit_code: &JitCode, processes: &Processes) -> FxHashSet<FunctionId> {
    let mut unattributed = FxHashSet::default();
    let mut captured = jit_code.matched_files.iter().filter(|dump| dump.is_captured()).peekable();
    if captured.peek().is_none() {
        return unattributed;
    }
    let forks = forks_by_writer(jit_code, processes);
    for dump in captured {
        let functions = dump.function_ids().zip(jit_code.functions_of(dump));
        for ((id, function), &absent) in functions.zip(&dump.history.absent_at) {
            let (absent, seen) = (dump.clock.convert(absent), dump.clock.convert(function.time));
            let has_fork = function.tid.is_some_and(|tid| tid.get() == ANY_FORK)
                || forks.get(&dump.image).is_some_and(|forks| forks.ran_between(absent, seen));
            // Code in shared memory is everyone's, whoever wrote it.
            let mapping = processes.mapping_at(dump.image, function.start, Moment::end_of(seen));
            if has_fork && mapping.is_none_or(|mapping| mapping.shared.is_none()) {
                unattributed.insert(id);
            }
        }
    }
    unattributed
}

/// The forks that have no dump or map of their own, by their nearest ancestor that has.
fn forks_by_writer(jit_code: &JitCode, processes: &Processes) -> FxHashMap<ImageId, Forks> {
    let mut writers: FxHashMap<ImageId, ImageId> =
        jit_code.matched_files.iter().map(|matched| (matched.image, matched.image)).collect();
    let mut forks: FxHashMap<ImageId, Forks> = FxHashMap::default();
    for (id, image) in processes.images.iter_enumerated() {
        if let Some((parent, born)) = image.parent.zip(image.born)
            && !writers.contains_key(&id)
            && let Some(&writer) = writers.get(&parent)
        {
            writers.insert(id, writer);
            let ended = image.exited.or(image.replaced).unwrap_or(Time::END);
            forks.entry(writer).or_default().add(born.time, ended);
        }
    }
    forks
}
