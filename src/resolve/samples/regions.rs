//! A quick test that rules out most addresses that are far from any function.

use super::cache::spread;
use crate::model::Function;

pub struct Regions(Vec<u64>);

impl Regions {
    const SHIFT: u32 = 20;
    const BITS: u32 = 16;

    pub fn new(functions: &[Function]) -> Self {
        let (mut words, mut last) = (vec![0; 1 << (Self::BITS - 6)], u64::MAX..=u64::MAX);
        for function in functions {
            let regions = function.start >> Self::SHIFT..=function.range().end >> Self::SHIFT;
            if std::mem::replace(&mut last, regions.clone()) != regions {
                regions
                    .map(|region| spread(region, Self::BITS))
                    .for_each(|bit| words[bit / 64] |= 1 << (bit % 64));
            }
        }
        Self(words)
    }

    #[inline]
    pub fn may_hold(&self, address: u64) -> bool {
        let bit = spread(address >> Self::SHIFT, Self::BITS);
        self.0[bit / 64] >> (bit % 64) & 1 == 1
    }
}
