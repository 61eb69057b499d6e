//! Remembers recent findings, since samples return to the same code and a search misses the CPU's
//! caches many times.

use std::ops::Range;

use crate::model::ImageId;
use crate::os::prefetch;

/// A finding that needs nothing more done for it.
#[derive(Clone)]
pub struct Cached<Finding> {
    pub image: ImageId,
    pub cell: Range<u64>,
    pub period: Period,
    pub finding: Finding,
}

/// Strictly between two times, or sequences in a recording without times.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub after: u64,
    pub before: u64,
}

impl Period {
    pub const ALWAYS: Self = Self { after: 0, before: u64::MAX };

    #[inline]
    pub fn contains(self, now: u64) -> bool {
        (self.after < now) & (now < self.before)
    }
}

/// Pairs of findings, the newer first, chosen by a hash of the image and a block of addresses.
pub struct Cache<Finding> {
    pairs: Vec<[Cached<Finding>; 2]>,
    bits: u32,
}

impl<Finding: Clone + Default> Cache<Finding> {
    /// Each thread's takes up to 2 MiB, or else all together up to 64 bytes for each function.
    pub fn new(samples: u64, functions: usize) -> Self {
        let functions = functions as u64;
        let most = (functions / 2 / rayon::current_num_threads() as u64).max(1 << 14);
        let bits = samples.min(2 * functions).clamp(1 << 6, most).ilog2();
        let none = Cached {
            image: 0.into(),
            cell: 0..0,
            period: Period::default(),
            finding: Finding::default(),
        };
        Self { pairs: vec![[none.clone(), none]; 1 << bits], bits }
    }

    /// `block` must be the same for many neighbours of `address`.
    #[inline]
    pub fn find(
        &self,
        image: ImageId,
        block: u64,
        address: u64,
        now: u64,
    ) -> Option<&Cached<Finding>> {
        // Which of the two applies is chance, so it is found without a branch.
        let applies = |known: &Cached<Finding>| {
            (known.cell.start <= address)
                & (address < known.cell.end)
                & (known.image == image)
                & known.period.contains(now)
        };
        let pair = &self.pairs[self.slot(image, block)];
        let [in_newer, in_older] = [applies(&pair[0]), applies(&pair[1])];
        (in_newer | in_older).then(|| &pair[usize::from(!in_newer)])
    }

    /// Lets the misses of several lookups in a large cache overlap.
    #[inline]
    pub fn prefetch(&self, image: ImageId, block: u64) {
        prefetch(&self.pairs[self.slot(image, block)], 0, 2);
    }

    pub fn insert(&mut self, block: u64, settled: Cached<Finding>) {
        let slot = self.slot(settled.image, block);
        let [newer, older] = &mut self.pairs[slot];
        *older = std::mem::replace(newer, settled);
    }

    #[inline]
    fn slot(&self, image: ImageId, block: u64) -> usize {
        spread(block ^ u64::from(image.raw()) << 42, self.bits)
    }
}

#[inline]
pub fn spread(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - bits)) as usize
}
