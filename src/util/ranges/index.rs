//! Finds which of a sequence of ranges covered an address just before and after a point in time.

use std::ops::Range;

use super::Probe;

/// A segment tree over the gaps between the ranges' ends. Each range is listed in the few nodes
/// that make it up, so neither heavy reuse nor deep nesting is quadratic.
pub struct RangeIndex<Id> {
    bounds: Vec<u64>,
    /// Node `n` lists `ids[starts[n]..starts[n + 1]]`, in the order given.
    starts: Vec<u32>,
    ids: Vec<Id>,
    /// How many levels, from the leaves up, list anything.
    levels: u32,
}

pub struct Neighbours<Id> {
    /// The last covering range that has happened.
    pub before: Option<Id>,
    /// The first covering range that has not.
    pub after: Option<Id>,
}

impl<Id: Copy + Ord> RangeIndex<Id> {
    /// `items` are in time order, and their ids rise.
    pub fn new(items: impl DoubleEndedIterator<Item = (Id, Range<u64>)> + Clone) -> Self {
        let mut bounds = Vec::with_capacity(items.size_hint().0 * 2);
        bounds.extend(items.clone().flat_map(|(_, range)| [range.start, range.end]));
        let Some((any_id, _)) = items.clone().next() else {
            return Self { bounds, starts: Vec::new(), ids: Vec::new(), levels: 0 };
        };
        bounds.sort_unstable();
        bounds.dedup();
        bounds.shrink_to_fit();

        let mut starts = vec![0u32; 2 * bounds.len()];
        let mut levels = 0;
        let mut near = 0;
        for (_, range) in items.clone() {
            levels = levels.max(each_node(&bounds, &range, &mut near, |node| starts[node] += 1));
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut ids = vec![any_id; total as usize];
        for (id, range) in items.rev() {
            each_node(&bounds, &range, &mut near, |node| {
                starts[node] -= 1;
                ids[starts[node] as usize] = id;
            });
        }
        Self { bounds, starts, ids, levels }
    }

    /// `happened` must hold for the earlier ids and not for the later ones.
    #[inline]
    pub fn around(&self, probe: &Probe, happened: impl Fn(Id) -> bool) -> Neighbours<Id> {
        let mut found = Neighbours { before: None, after: None };
        let Some(mut node) = self.leaf(probe) else { return found };
        for _ in 0..self.levels {
            let ids = self.listed(node);
            let (past, future) = ids.split_at(ids.partition_point(|&id| happened(id)));
            found.before = found.before.max(past.last().copied());
            found.after = found.after.into_iter().chain(future.first().copied()).min();
            node /= 2;
        }
        found
    }

    /// Every range that covers the address, in no order.
    pub fn covering(&self, probe: &Probe) -> impl Iterator<Item = Id> {
        let nodes = std::iter::successors(self.leaf(probe), |node| Some(node / 2));
        nodes.take(self.levels as usize).flat_map(|node| self.listed(node)).copied()
    }

    #[inline]
    fn leaf(&self, probe: &Probe) -> Option<usize> {
        let above = self.bounds.partition_point(|&bound| bound <= probe.address());
        let start = above.checked_sub(1).map_or(0, |below| self.bounds[below]);
        probe.narrow(start..self.bounds.get(above).copied().unwrap_or(u64::MAX));
        let is_within = above != 0 && above != self.bounds.len();
        is_within.then(|| self.bounds.len() - 1 + above - 1)
    }

    #[inline]
    fn listed(&self, node: usize) -> &[Id] {
        &self.ids[self.starts[node] as usize..self.starts[node + 1] as usize]
    }

    /// The last range to cover the address.
    pub fn last(&self, probe: &Probe) -> Option<Id> {
        self.around(probe, |_| true).before
    }

    /// The first range to cover the address.
    pub fn first(&self, probe: &Probe) -> Option<Id> {
        self.around(probe, |_| false).after
    }

    /// Every address at which a range starts or ends, in order.
    pub fn bounds(&self) -> &[u64] {
        &self.bounds
    }
}

/// The index of `bound`. Most ranges follow the one before and overlap none, so it is often `near`.
#[inline]
fn index_of(bounds: &[u64], bound: u64, near: usize) -> usize {
    let mut nearby = near.saturating_sub(2)..bounds.len().min(near + 3);
    let found = nearby.find(|&index| bounds[index] == bound);
    found.unwrap_or_else(|| bounds.partition_point(|&other| other < bound))
}

/// Visits the nodes that make up `range`, and returns how many levels that took. `near` is where
/// the last range began among the bounds.
fn each_node(
    bounds: &[u64],
    range: &Range<u64>,
    near: &mut usize,
    mut visit: impl FnMut(usize),
) -> u32 {
    let first = index_of(bounds, range.start, *near);
    let end = index_of(bounds, range.end, first);
    *near = first;
    let leaves = bounds.len() - 1;
    let mut low = leaves + first;
    let mut high = leaves + end;
    let mut levels = 0;
    while low < high {
        if low % 2 == 1 {
            visit(low);
            low += 1;
        }
        if high % 2 == 1 {
            high -= 1;
            visit(high);
        }
        low /= 2;
        high /= 2;
        levels += 1;
    }
    levels
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn agrees_with_a_linear_search(
            ranges in prop::collection::vec((0..60u64, 1..40u64), 0..30),
            now in 0..31u32,
        ) {
            let items = ranges.iter().enumerate().map(|(id, &(at, len))| (id as u32, at..at + len));
            let index = RangeIndex::new(items.clone());
            for address in 0..101 {
                let covering = items.clone().filter(|item| item.1.contains(&address)).map(|item| item.0);
                let probe = Probe::at(address);
                let found = index.around(&probe, |id| id < now);
                let mut listed: Vec<u32> = index.covering(&probe).collect();
                listed.sort_unstable();
                prop_assert_eq!(listed, covering.clone().collect::<Vec<_>>());
                prop_assert_eq!(found.before, covering.clone().filter(|&id| id < now).max());
                prop_assert_eq!(found.after, covering.filter(|&id| id >= now).min());
                prop_assert!(probe.valid_range().contains(&address));
            }
        }
    }
}
