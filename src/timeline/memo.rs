//! Remembers recent findings, since samples return to the same code and a search misses the CPU's
//! caches many times.

use std::ops::Range;

use super::resolve::Finding;
use crate::recording::LifeId;

/// A finding that needs nothing more done for it.
#[derive(Clone)]
pub struct Settled {
    pub life: LifeId,
    pub cell: Range<u64>,
    /// It holds strictly between these two times, or positions in a recording without times.
    pub after: u64,
    pub before: u64,
    pub finding: Finding,
}

/// Pairs of findings, the newer first, chosen by a hash of the life and a block of addresses.
pub struct Memo {
    pairs: Vec<[Settled; 2]>,
    bits: u32,
}

impl Memo {
    /// It takes 1.5 MiB at most, and less if `expected` findings would not fill that.
    pub fn new(expected: u64) -> Self {
        let bits = expected.max(1).ilog2().clamp(6, 14);
        let none = Settled { life: 0, cell: 0..0, after: 0, before: 0, finding: Finding::NotJit };
        Self { pairs: vec![[none.clone(), none]; 1 << bits], bits }
    }

    /// `block` must be the same for many neighbours of `address`.
    #[inline]
    pub fn find(&self, life: LifeId, block: u64, address: u64, now: u64) -> Option<Finding> {
        let applies = |known: &&Settled| {
            known.cell.contains(&address)
                && known.life == life
                && (known.after < now && now < known.before)
        };
        self.pairs[self.place(life, block)].iter().find(applies).map(|known| known.finding)
    }

    pub fn insert(&mut self, block: u64, settled: Settled) {
        let place = self.place(settled.life, block);
        let [newer, older] = &mut self.pairs[place];
        *older = std::mem::replace(newer, settled);
    }

    #[inline]
    fn place(&self, life: LifeId, block: u64) -> usize {
        spread(block ^ u64::from(life) << 42, self.bits)
    }
}

#[inline]
pub fn spread(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - bits)) as usize
}
