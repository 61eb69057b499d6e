//! A quick test that rules out most addresses that are far from any function.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::cache::spread;
use crate::model::Function;
use crate::read::recording::Processes;

pub struct Regions(Vec<u64>);

impl Regions {
    const SHIFT: u32 = 20;
    const BITS: u32 = 16;

    pub fn new(functions: &[Function], processes: &Processes) -> Self {
        let mut regions = Self(vec![0; 1 << (Self::BITS - 6)]);
        let numbers =
            |range: Range<u64>| range.start >> Self::SHIFT..(range.end >> Self::SHIFT) + 1;
        let mut last = 0..0;
        for function in functions {
            let own = numbers(function.range());
            if own != last {
                own.clone().for_each(|number| regions.add(number));
                last = own;
            }
        }
        // Shared memory can show a function at another address than its own.
        let mappings = processes.images.iter().flat_map(|image| image.memory.mappings());
        let shared = mappings.filter(|mapping| mapping.is_executable && mapping.shared.is_some());
        let areas: FxHashSet<_> = shared.map(|mapping| numbers(mapping.range.clone())).collect();
        let mut all = areas.into_iter().flatten();
        all.by_ref().take(1 << 20).for_each(|number| regions.add(number));
        if all.next().is_some() {
            regions.0.fill(u64::MAX);
        }
        regions
    }

    fn add(&mut self, number: u64) {
        let bit = spread(number, Self::BITS);
        self.0[bit / 64] |= 1 << (bit % 64);
    }

    #[inline]
    pub fn may_hold(&self, address: u64) -> bool {
        let bit = spread(address >> Self::SHIFT, Self::BITS);
        self.0[bit / 64] >> (bit % 64) & 1 == 1
    }
}
