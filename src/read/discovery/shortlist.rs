//! Narrows many files down to those that could be a process's, so that a thousand containers are
//! not each compared with a thousand dumps.

use rustc_hash::FxHashSet;

use crate::model::{DumpTime, ImageId, Time, TimeUnit};
use crate::read::jit_file::{Parsed, sample_of};
use crate::read::recording::Processes;

/// So few files are all worth a look.
pub const FEW: usize = 8;

/// Files are given by the caller's numbers.
pub struct Shortlist {
    /// The starts of a sample of each file's functions, in order.
    by_address: Vec<(u64, usize)>,
    /// When each was begun, in order. `None` unless all count nanoseconds from boot.
    by_time: Option<Vec<(DumpTime, usize)>>,
}

impl Shortlist {
    pub fn new<'a>(files: impl Iterator<Item = (usize, &'a Parsed)>) -> Self {
        let mut by_address = Vec::new();
        let mut by_time = Vec::new();
        let mut have_times = true;
        for (number, Parsed { functions, history, .. }) in files {
            by_address.extend(sample_of(functions).map(|function| (function.start, number)));
            by_time.push((history.first_time, number));
            have_times &= history.unit == TimeUnit::Nanosecond && !history.is_on_wall_clock();
        }
        by_address.sort_unstable();
        by_time.sort_unstable();
        Self { by_address, by_time: have_times.then_some(by_time) }
    }

    /// The files with functions in a process image's JIT memory, some more than once.
    fn hits(&self, processes: &Processes, image: ImageId) -> impl Iterator<Item = usize> {
        let mappings = processes.ancestry(image).flat_map(|image| image.memory.mappings());
        let mut seen = FxHashSet::default();
        let areas =
            mappings.filter(move |mapping| mapping.is_jit_memory() && seen.insert(&mapping.range));
        areas.flat_map(|area| {
            let first = self.by_address.partition_point(|&(start, _)| start < area.range.start);
            let inside =
                self.by_address[first..].iter().take_while(|(start, _)| *start < area.range.end);
            inside.map(|&(_, file)| file)
        })
    }

    /// The files with functions in a process image's JIT memory, in the order of their numbers.
    pub fn in_memory_of(&self, processes: &Processes, image: ImageId) -> Vec<usize> {
        let files: FxHashSet<usize> = self.hits(processes, image).collect();
        let mut files = Vec::from_iter(files);
        files.sort_unstable();
        files
    }

    /// The dumps that a process image could have mapped at `marked`. Without address randomisation every
    /// dump lies in its memory, and then the time alone narrows them.
    pub fn for_marker(
        &self,
        processes: &Processes,
        image: ImageId,
        marked: Option<Time>,
    ) -> Vec<usize> {
        let Some((by_time, marked)) = self.by_time.as_ref().zip(marked) else {
            return self.in_memory_of(processes, image);
        };
        let mut files = FxHashSet::default();
        for file in self.hits(processes, image) {
            if files.insert(file) && files.len() > FEW {
                break;
            }
        }
        let next = by_time.partition_point(|&(begun, _)| begun.0 < marked.0);
        let nearest = by_time[next.saturating_sub(FEW / 2)..].iter().take(FEW);
        files.extend(nearest.map(|&(_, file)| file));
        files.into_iter().collect()
    }
}
