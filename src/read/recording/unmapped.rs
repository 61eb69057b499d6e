//! What samples tell of a process's memory that its mappings do not.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Recording, SampleContext};
use crate::format::perf_data::Sample;
use crate::model::ImageId;

#[derive(Default)]
pub struct UnmappedSamples {
    pub ran_in_jit_memory: bool,
    /// The sampled addresses that lie in no mapping, in order. The kernel's `mremap` reports none.
    unmapped: Vec<u64>,
}

impl UnmappedSamples {
    pub fn ran_unmapped(&self, range: Range<u64>) -> bool {
        let first = self.unmapped.partition_point(|&address| address < range.start);
        self.unmapped.get(first).is_some_and(|address| range.contains(address))
    }
}

#[derive(Default)]
struct Batch {
    in_jit_memory: FxHashSet<ImageId>,
    unmapped: FxHashSet<(ImageId, u64)>,
}

pub(super) fn find(recording: &Recording) -> FxHashMap<ImageId, UnmappedSamples> {
    let visit = |batch: &mut Batch, _: &Sample, seen: SampleContext| {
        let Some(ip) = seen.user_ip else { return };
        match recording.processes.mapping_at(seen.image, ip, seen.moment) {
            None => batch.unmapped.extend([(seen.image, ip)]),
            Some(mapping) => {
                batch.in_jit_memory.extend(mapping.is_jit_memory().then_some(seen.image))
            }
        }
    };
    let mut all: FxHashMap<ImageId, UnmappedSamples> = FxHashMap::default();
    // Only a recording that has changed fails here, and then the next pass does too, and says so.
    for batch in recording.fold_samples(Batch::default, visit, || ()).unwrap_or_default() {
        for image in batch.in_jit_memory {
            all.entry(image).or_default().ran_in_jit_memory = true;
        }
        for (image, ip) in batch.unmapped {
            all.entry(image).or_default().unmapped.push(ip);
        }
    }
    all.values_mut().for_each(|image| image.unmapped.sort_unstable());
    all
}
