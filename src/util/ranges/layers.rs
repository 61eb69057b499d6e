//! Ranges without times, laid over each other in order, and seen from above.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::Probe;

pub struct Layers<Id> {
    /// Where each piece begins. It ends where the next does.
    starts: Vec<u64>,
    tops: Vec<Option<Top<Id>>>,
}

/// The last range to cover a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Top<Id> {
    pub id: Id,
    /// Whether a range under it has another appearance.
    pub is_contested: bool,
}

impl<Id: Copy + Ord> Layers<Id> {
    /// Higher ids lie on top. `appearance` is a well-mixed hash of how a range would be shown.
    pub fn new(
        mut ids: Vec<Id>,
        range: impl Fn(Id) -> Range<u64>,
        appearance: impl Fn(Id) -> u64,
    ) -> Self {
        ids.sort_unstable_by_key(|&id| range(id).start);
        let mut by_end = ids.clone();
        by_end.sort_unstable_by_key(|&id| range(id).end);
        let mut starting = ids.into_iter().peekable();
        let mut ending = by_end.into_iter().peekable();
        let mut layers = Self { starts: Vec::new(), tops: Vec::new() };
        let mut begun = BinaryHeap::new();
        let mut open = 0u64;
        // The open ranges all look alike just when their hashes add up to a multiple of one of them.
        let mut sum = 0u64;
        while let Some(&next_to_end) = ending.peek() {
            let at =
                starting.peek().map_or(u64::MAX, |&id| range(id).start).min(range(next_to_end).end);
            while let Some(id) = ending.next_if(|&id| range(id).end == at) {
                open -= 1;
                sum = sum.wrapping_sub(appearance(id));
            }
            while let Some(id) = starting.next_if(|&id| range(id).start == at) {
                let hash = appearance(id);
                open += 1;
                sum = sum.wrapping_add(hash);
                begun.push((id, hash));
            }
            while begun.peek().is_some_and(|&(id, _)| range(id).end <= at) {
                begun.pop();
            }
            let top = begun
                .peek()
                .map(|&(id, hash)| Top { id, is_contested: sum != hash.wrapping_mul(open) });
            if layers.tops.last() != Some(&top) {
                layers.starts.push(at);
                layers.tops.push(top);
            }
        }
        layers.starts.shrink_to_fit();
        layers.tops.shrink_to_fit();
        layers
    }

    pub fn at(&self, probe: &Probe) -> Option<Top<Id>> {
        let above = self.starts.partition_point(|&start| start <= probe.address());
        let piece = above.checked_sub(1);
        let start = piece.map_or(0, |piece| self.starts[piece]);
        probe.narrow(start..self.starts.get(above).copied().unwrap_or(u64::MAX));
        self.tops[piece?]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]
        #[test]
        fn agrees_with_a_linear_search(ranges in prop::collection::vec((0..60u64, 1..30u64, 0..3usize), 0..12)) {
            const APPEARANCES: [u64; 3] = [0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb];
            let range = |id: u32| ranges[id as usize].0..ranges[id as usize].0 + ranges[id as usize].1;
            let appearance = |id: u32| APPEARANCES[ranges[id as usize].2];
            let layers = Layers::new((0..ranges.len() as u32).collect(), range, appearance);
            for address in 0..91 {
                let covering = (0..ranges.len() as u32).filter(|&id| range(id).contains(&address));
                let top = |id| Top { id, is_contested: covering.clone().any(|other| appearance(other) != appearance(id)) };
                let probe = Probe::at(address);
                prop_assert_eq!(layers.at(&probe), covering.clone().max().map(top));
                prop_assert!(probe.valid_range().contains(&address));
            }
        }
    }
}
