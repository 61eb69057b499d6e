//! Disjoint ranges, where a new one takes its place from whatever was there.

use std::collections::BTreeMap;
use std::ops::Range;

pub struct RangeMap<V> {
    /// From start to end and value.
    pieces: BTreeMap<u64, (u64, V)>,
}

impl<V: Copy> RangeMap<V> {
    pub fn new() -> Self {
        Self { pieces: BTreeMap::new() }
    }

    /// Gives `range` to `value`, and tells `displaced` of each piece that it took, highest first.
    pub fn insert(
        &mut self,
        range: Range<u64>,
        value: V,
        mut displaced: impl FnMut(Range<u64>, V),
    ) {
        while let Some((&start, &(end, old))) = self.pieces.range(..range.end).next_back() {
            if end <= range.start {
                break;
            }
            if start < range.start {
                self.pieces.insert(start, (range.start, old));
            } else {
                self.pieces.remove(&start);
            }
            if end > range.end {
                self.pieces.insert(range.end, (end, old));
            }
            displaced(start.max(range.start)..end.min(range.end), old);
        }
        self.pieces.insert(range.start, (range.end, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_takes_only_what_it_covers() {
        let mut map = RangeMap::new();
        let mut taken = Vec::new();
        for (range, value) in [(0..10, 'a'), (10..20, 'b'), (5..15, 'c')] {
            map.insert(range, value, |piece, old| taken.push((piece, old)));
        }
        assert_eq!(taken, [(10..15, 'b'), (5..10, 'a')]);
        assert_eq!(Vec::from_iter(map.pieces), [(0, (5, 'a')), (5, (15, 'c')), (15, (20, 'b'))]);
    }
}
