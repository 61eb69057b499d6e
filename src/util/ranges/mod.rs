//! Address ranges that overlap.

mod index;
mod layers;
mod probe;

use std::ops::Range;

pub use index::RangeIndex;
pub use layers::{Layers, Top};
pub use probe::Probe;

pub fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
