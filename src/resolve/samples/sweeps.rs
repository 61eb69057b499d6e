//! Spares perf from copying a process's code into each of its many children.
//!
//! perf's `thread__fork` copies every mapping, and keeps the copies. So just before each fork of
//! such a process its code is blanked out, and patches bring back what later samples need.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Filling, Patch};
use crate::model::{ImageId, Moment};
use crate::read::recording::{Mapping, Processes, Recording};
use crate::resolve::naming::{Load, Resolution, Resolver};
use crate::util::{EVERYWHERE, intersection};

const FEW_FORKS: usize = 16;
/// So many copies take perf about 20 MB.
const AFFORDABLE_COPIES: usize = 100_000;

/// The forks of each image that is swept, in order.
pub struct Sweeps(FxHashMap<ImageId, Vec<Moment>>);

impl Sweeps {
    pub fn new(recording: &Recording, resolver: &Resolver) -> Self {
        let mut forks: FxHashMap<ImageId, Vec<Moment>> = FxHashMap::default();
        // Unwinders need whole functions mapped, and aux trace has no samples to bring any back.
        if recording.events.have_stack_copies() || recording.has_aux_trace {
            return Self(forks);
        }
        let images = &recording.processes.images;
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

    /// Makes a resolution tell of the sweeps that hide its name from perf.
    #[inline]
    pub fn apply(
        &self,
        processes: &Processes,
        image: ImageId,
        moment: Moment,
        found: &mut Resolution,
    ) {
        if self.0.is_empty() || found.attribution.function().is_none() {
            return;
        }
        for (id, at) in processes.lineage(image, moment) {
            let Some(sweeps) = self.0.get(&id) else { continue };
            let (past, future) = sweeps.split_at(sweeps.partition_point(|&sweep| sweep <= at));
            if let Some(&next) = future.first().filter(|_| id == image) {
                found.valid_interval.end = found.valid_interval.end.min(next);
            }
            if let Some(&last) = past.last().filter(|&&last| last > found.valid_interval.start) {
                found.valid_interval.start = last;
                found.needs_patch = true;
            }
        }
    }

    /// For each sweep, a blank for each area of JIT memory in which code was mapped since the last.
    pub fn blanks(&self, processes: &Processes, loads: &[Load], patches: &[Patch]) -> Vec<Patch> {
        let placed = loads.iter().map(|load| (load.image, load.moment(), load.range()));
        let of_code = patches.iter().filter(|patch| patch.filling.function().is_some());
        let patched = of_code.map(|patch| (patch.image, patch.before, patch.range.clone()));
        let mut blanks: FxHashMap<(ImageId, Moment, u64), Range<u64>> = FxHashMap::default();
        for (image, moment, range) in placed.chain(patched) {
            let Some(sweeps) = self.0.get(&image) else { continue };
            let Some(&sweep) = sweeps.get(sweeps.partition_point(|&sweep| sweep <= moment)) else {
                continue;
            };
            let mut area = EVERYWHERE;
            if processes
                .mapping_around(image, range.start, sweep, &mut area)
                .is_some_and(Mapping::is_jit_memory)
            {
                let range = intersection(&range, &area);
                let blank = blanks.entry((image, sweep, area.start)).or_insert(range.clone());
                *blank = blank.start.min(range.start)..blank.end.max(range.end);
            }
        }
        let patch = |((image, before, _), range): ((ImageId, _, _), _)| Patch {
            before,
            image,
            tid: processes.images[image].pid,
            range,
            filling: Filling::Blank,
        };
        blanks.into_iter().map(patch).collect()
    }
}
