//! Remembers recent answers, since samples return to the same code and a search misses the CPU's
//! caches many times.

use std::ops::Range;

use super::{Resolution, Resolver};
use crate::model::{ImageId, Moment};
use crate::os::prefetch;
use crate::read::recording::Recording;

/// How many low bits the addresses that share a slot differ in, near JIT code and elsewhere.
const JIT_BLOCK_BITS: u32 = 6;
const OTHER_BLOCK_BITS: u32 = 16;

/// One thread's door to the resolver. It keeps whatever `Value` a pass derives from a resolution,
/// for as long as that resolution is valid.
pub struct CachedResolver<'run, Value> {
    resolver: &'run Resolver<'run>,
    have_times: bool,
    /// The newer entry first. A hash of the image and a block of addresses chooses the pair.
    pairs: Vec<[Entry<Value>; 2]>,
    bits: u32,
}

#[derive(Clone)]
struct Entry<Value> {
    image: ImageId,
    range: Range<u64>,
    period: Period,
    value: Value,
}

/// Strictly between two of `CachedResolver::tick`'s numbers.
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

impl<'run, Value: Copy + Default> CachedResolver<'run, Value> {
    /// Each thread's takes up to 2 MiB, or else all together up to 64 bytes for each function.
    pub fn new(resolver: &'run Resolver, recording: &Recording) -> Self {
        let functions = resolver.jit_code.functions.len() as u64;
        let most = (functions / 2 / rayon::current_num_threads() as u64).max(1 << 14);
        let bits = recording.samples.min(2 * functions).clamp(1 << 6, most).ilog2();
        let none = Entry {
            image: 0.into(),
            range: 0..0,
            period: Period::default(),
            value: Value::default(),
        };
        let pairs = vec![[none.clone(), none]; 1 << bits];
        Self { resolver, have_times: recording.events.have_times, pairs, bits }
    }

    /// What `derive` makes of the address's resolution, and when that holds. `derive` runs only if
    /// the answer is not cached, and may narrow the valid range and interval. An address that is
    /// far from all JIT code gets the default value.
    #[inline(always)]
    pub fn get(
        &mut self,
        image: ImageId,
        address: u64,
        moment: Moment,
        derive: impl FnOnce(&mut Resolution) -> Value,
    ) -> (Value, Period) {
        if !self.resolver.may_be_jit_code(address) {
            return (Value::default(), Period::ALWAYS);
        }
        self.get_in(self.slot(image, address >> JIT_BLOCK_BITS), image, address, moment, derive)
    }

    /// As `get`, but it resolves every address.
    #[inline(always)]
    pub fn get_anywhere(
        &mut self,
        image: ImageId,
        address: u64,
        moment: Moment,
        derive: impl FnOnce(&mut Resolution) -> Value,
    ) -> (Value, Period) {
        let is_near_code = self.resolver.may_be_jit_code(address);
        let block = address >> if is_near_code { JIT_BLOCK_BITS } else { OTHER_BLOCK_BITS };
        self.get_in(self.slot(image, block), image, address, moment, derive)
    }

    /// Lets the misses of several lookups in a large cache overlap.
    #[inline]
    pub fn prefetch(&self, image: ImageId, address: u64) {
        prefetch(&self.pairs[self.slot(image, address >> JIT_BLOCK_BITS)], 0, 2);
    }

    /// A moment's time, or its sequence in a recording without times.
    #[inline]
    pub fn tick(&self, moment: Moment) -> u64 {
        if self.have_times { moment.time.0 } else { moment.sequence }
    }

    #[inline(always)]
    fn get_in(
        &mut self,
        slot: usize,
        image: ImageId,
        address: u64,
        moment: Moment,
        derive: impl FnOnce(&mut Resolution) -> Value,
    ) -> (Value, Period) {
        let now = self.tick(moment);
        let pair = &self.pairs[slot];
        // Which of the two applies is chance, so it is found without a branch.
        let in_newer = pair[0].applies(image, address, now);
        let in_older = pair[1].applies(image, address, now);
        if in_newer | in_older {
            let entry = &pair[usize::from(!in_newer)];
            return (entry.value, entry.period);
        }
        self.fill(slot, image, address, moment, derive)
    }

    #[inline(never)]
    fn fill(
        &mut self,
        slot: usize,
        image: ImageId,
        address: u64,
        moment: Moment,
        derive: impl FnOnce(&mut Resolution) -> Value,
    ) -> (Value, Period) {
        let mut found = self.resolver.resolve(image, address, moment);
        let value = derive(&mut found);
        let Range { start, end } = found.valid_interval;
        let period = Period { after: self.tick(start), before: self.tick(end) };
        let [newer, older] = &mut self.pairs[slot];
        *older = std::mem::replace(newer, Entry { image, range: found.valid_range, period, value });
        (value, period)
    }

    #[inline]
    fn slot(&self, image: ImageId, block: u64) -> usize {
        spread(block ^ u64::from(image.raw()) << 42, self.bits)
    }
}

impl<Value> Entry<Value> {
    #[inline(always)]
    fn applies(&self, image: ImageId, address: u64, now: u64) -> bool {
        (self.range.start <= address)
            & (address < self.range.end)
            & (self.image == image)
            & self.period.contains(now)
    }
}

#[inline]
pub(super) fn spread(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - bits)) as usize
}
