//! Address ranges that overlap.

mod index;
mod layers;
mod map;

use std::ops::Range;

pub use index::RangeIndex;
pub use layers::{Layers, Top};
pub use map::RangeMap;

pub const EVERYWHERE: Range<u64> = 0..u64::MAX;

pub fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
