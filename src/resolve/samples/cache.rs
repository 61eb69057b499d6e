//! Remembers recent attributions, since samples return to the same code and a search misses the CPU's
//! caches many times.

use std::ops::Range;

use crate::model::LifeId;
use crate::resolve::timeline::Attribution;

/// An attribution that needs nothing more done for it.
#[derive(Clone)]
pub struct Cached {
    pub life: LifeId,
    pub cell: Range<u64>,
    pub period: Period,
    pub attribution: Attribution,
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

/// Pairs of attributions, the newer first, chosen by a hash of the life and a block of addresses.
pub struct Cache {
    pairs: Vec<[Cached; 2]>,
    bits: u32,
}

impl Cache {
    /// It takes 1.5 MiB at most, and less if `expected` attributions would not fill that.
    pub fn new(expected: u64) -> Self {
        let bits = expected.max(1).ilog2().clamp(6, 14);
        let none = Cached {
            life: 0.into(),
            cell: 0..0,
            period: Period::default(),
            attribution: Attribution::NotJit,
        };
        Self { pairs: vec![[none.clone(), none]; 1 << bits], bits }
    }

    /// `block` must be the same for many neighbours of `address`.
    #[inline]
    pub fn find(&self, life: LifeId, block: u64, address: u64, now: u64) -> Option<&Cached> {
        // Which of the two applies is chance, so it is found without a branch.
        let applies = |known: &Cached| {
            (known.cell.start <= address)
                & (address < known.cell.end)
                & (known.life == life)
                & known.period.contains(now)
        };
        let pair = &self.pairs[self.slot(life, block)];
        let [in_newer, in_older] = [applies(&pair[0]), applies(&pair[1])];
        (in_newer | in_older).then(|| &pair[usize::from(!in_newer)])
    }

    pub fn insert(&mut self, block: u64, settled: Cached) {
        let slot = self.slot(settled.life, block);
        let [newer, older] = &mut self.pairs[slot];
        *older = std::mem::replace(newer, settled);
    }

    #[inline]
    fn slot(&self, life: LifeId, block: u64) -> usize {
        spread(block ^ u64::from(life.raw()) << 42, self.bits)
    }
}

#[inline]
pub fn spread(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - bits)) as usize
}
