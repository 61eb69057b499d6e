//! Counts the stacks that miss their outermost frames, by cause.

use std::collections::BTreeMap;

use super::{End, Stacks, Unwinder};
use crate::api::Result;
use crate::format::perf_data::Sample;
use crate::model::MappedFileId;
use crate::read::recording::{Recording, SampleContext};

#[derive(Default)]
pub struct StackCounts {
    /// The samples that have a stack.
    pub total: u64,
    /// Those whose stack goes on beyond its copy, and the size of the largest such copy.
    pub beyond_copy: u64,
    pub copy_size: usize,
    /// Those whose stack ends in a binary that this machine lacks.
    pub without_binary: BTreeMap<MappedFileId, u64>,
    /// Those whose stack ends because nothing tells the next caller.
    pub lost: u64,
    /// How many stacks have each number of frames, the kernel's included.
    pub by_depth: BTreeMap<usize, u64>,
}

impl StackCounts {
    pub fn new(recording: &Recording, stacks: Option<&Stacks>) -> Result<Self> {
        let workers = recording.fold_samples(
            || (Self::default(), stacks.map(Stacks::unwinder)),
            |(counts, unwinder), sample, seen| counts.count(unwinder.as_mut(), sample, seen),
            || (),
        )?;
        let mut all = Self::default();
        for (counts, _) in workers {
            all.absorb(counts);
        }
        Ok(all)
    }

    fn count(&mut self, unwinder: Option<&mut Unwinder>, sample: &Sample, seen: SampleContext) {
        let mut depth = sample.call_chain().count();
        if let Some(stack) = unwinder.and_then(|unwinder| unwinder.unwind(sample, seen)) {
            depth += stack.frames.len();
            match stack.end {
                End::Root => {}
                End::Cut => {
                    self.beyond_copy += 1;
                    let size = sample.user_stack().map_or(0, |copy| copy.bytes.len());
                    self.copy_size = self.copy_size.max(size);
                }
                End::NoBinary(file) => *self.without_binary.entry(file).or_default() += 1,
                End::Lost => self.lost += 1,
            }
        }
        if depth > 0 {
            self.total += 1;
            *self.by_depth.entry(depth).or_default() += 1;
        }
    }

    fn absorb(&mut self, other: Self) {
        self.total += other.total;
        self.beyond_copy += other.beyond_copy;
        self.copy_size = self.copy_size.max(other.copy_size);
        self.lost += other.lost;
        for (file, count) in other.without_binary {
            *self.without_binary.entry(file).or_default() += count;
        }
        for (depth, count) in other.by_depth {
            *self.by_depth.entry(depth).or_default() += count;
        }
    }
}
