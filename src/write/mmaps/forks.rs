//! Spares perf from copying a process's code into each of its many children.
//!
//! perf's `thread__fork` copies every mapping, and keeps the copies. So just before each fork of
//! such a process its code is unmapped, and fix-ups bring back what later samples need.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::fixups::{Contents, Fixup};
use crate::model::{ImageId, Moment};
use crate::read::recording::{Mapping, Processes, Recording};
use crate::resolve::naming::{Load, Resolution, Resolver};
use crate::util::{Probe, intersection};

const FEW_FORKS: usize = 16;
/// So many copies take perf about 20 MB.
const AFFORDABLE_COPIES: usize = 100_000;

/// The forks before which each image's code is unmapped, in order.
#[derive(Default)]
pub struct ForkUnmaps(FxHashMap<ImageId, Vec<Moment>>);

impl ForkUnmaps {
    pub fn new(recording: &Recording, resolver: &Resolver) -> Self {
        // Aux trace has no samples to bring any code back.
        if recording.has_aux_trace {
            return Self::default();
        }
        let images = &recording.processes.images;
        let mut forks: FxHashMap<ImageId, Vec<Moment>> = FxHashMap::default();
        for (parent, born) in images.iter().filter_map(|image| image.parent.zip(image.born)) {
            if images[parent].exited.is_none_or(|exited| born.time < exited) {
                forks.entry(parent).or_default().push(born);
            }
        }
        let mut functions: FxHashMap<ImageId, usize> = FxHashMap::default();
        for matched in &resolver.jit_code.matched_files {
            *functions.entry(images[matched.image].fork_tree).or_default() +=
                matched.function_ids().count();
        }
        forks.retain(|&image, forks| {
            let functions = functions.get(&images[image].fork_tree).unwrap_or(&0);
            forks.len() > FEW_FORKS && forks.len().saturating_mul(*functions) > AFFORDABLE_COPIES
        });
        Self(forks)
    }

    pub fn images(&self) -> FxHashSet<ImageId> {
        self.0.keys().copied().collect()
    }

    /// Whether the function that was found has been unmapped since its load. Also narrows the valid
    /// interval to the time between two forks.
    #[inline]
    pub fn hides(
        &self,
        processes: &Processes,
        image: ImageId,
        moment: Moment,
        found: &mut Resolution,
    ) -> bool {
        if self.0.is_empty() || found.attribution.function().is_none() {
            return false;
        }
        let mut is_hidden = false;
        for (id, at) in processes.lineage(image, moment) {
            let Some(forks) = self.0.get(&id) else { continue };
            let (past, future) = forks.split_at(forks.partition_point(|&fork| fork <= at));
            if id == image
                && let Some(&next) = future.first()
            {
                found.valid_interval.end = found.valid_interval.end.min(next);
            }
            if let Some(&last) = past.last()
                && last > found.valid_interval.start
            {
                found.valid_interval.start = last;
                is_hidden = true;
            }
        }
        is_hidden
    }

    /// For each fork, an anonymous mapping in each area of JIT memory in which code was mapped since
    /// the fork before.
    pub fn fixups(&self, processes: &Processes, loads: &[Load], others: &[Fixup]) -> Vec<Fixup> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let loaded = loads.iter().map(|load| (load.image, load.moment(), load.range()));
        let of_code = others.iter().filter(|fixup| fixup.contents.function().is_some());
        let fixed = of_code.map(|fixup| (fixup.image, fixup.before, fixup.range.clone()));
        let mut unmapped: FxHashMap<(ImageId, Moment, u64), Range<u64>> = FxHashMap::default();
        for (image, moment, range) in loaded.chain(fixed) {
            let Some(forks) = self.0.get(&image) else { continue };
            let Some(&fork) = forks.get(forks.partition_point(|&fork| fork <= moment)) else {
                continue;
            };
            let probe = Probe::at(range.start);
            if processes.mapping_around(image, &probe, fork).is_some_and(Mapping::is_jit_memory) {
                let area = probe.valid_range();
                let range = intersection(&range, &area);
                let all = unmapped.entry((image, fork, area.start)).or_insert(range.clone());
                *all = all.start.min(range.start)..all.end.max(range.end);
            }
        }
        let mut fixups = Vec::with_capacity(unmapped.len());
        for ((image, before, _), range) in unmapped {
            let tid = processes.images[image].pid;
            fixups.push(Fixup { before, image, tid, range, contents: Contents::BeforeFork });
        }
        fixups
    }
}
