//! Which placements become mappings. perf pays for each, whether or not a sample lies in it.

use rustc_hash::FxHashMap;

use crate::model::{FunctionId, ImageId};
use crate::resolve::timeline::{Placement, Timeline};

/// So many mappings cost perf a tenth of a second, even in the order that suits it least.
const AFFORDABLE: u64 = 16_384;
/// How many copies of a mapping cost as much as a new one, which brings a file.
const COPIES_PER_MAPPING: u64 = 8;

/// For a recording that can show any address.
pub fn all(timeline: &Timeline) -> Vec<Placement> {
    timeline
        .placements
        .iter()
        .filter(|placement| !is_overbuilt(timeline, placement))
        .copied()
        .collect()
}

/// Those that samples need, and the other live ones if perf can afford them. In time order.
pub fn choose(timeline: &Timeline, is_seen: impl Fn(FunctionId) -> bool) -> Vec<Placement> {
    let is_lean = cost(timeline) > AFFORDABLE;
    let is_mapped = |(id, placement): &(_, &Placement)| match placement.function() {
        _ if is_overbuilt(timeline, placement) => false,
        Some(function) => is_seen(function) || !is_lean && !timeline.was_replaced_early(*id),
        // A patch blanks out a doubt, if a sample falls in it.
        None => !placement.is_in_doubt(),
    };
    let chosen = timeline.placements.iter_enumerated().filter(is_mapped);
    let mut chosen: Vec<Placement> = chosen.map(|(_, placement)| *placement).collect();
    if is_lean {
        let early =
            chosen.partition_point(|placement| placement.time < timeline.processes.first_time);
        order_by_address(&mut chosen[..early]);
    }
    chosen
}

fn is_overbuilt(timeline: &Timeline, placement: &Placement) -> bool {
    placement.function().is_some_and(|id| timeline.jit_code.overbuilt.contains(&id))
}

/// perf's `thread__fork` copies every mapping of the parent.
fn cost(timeline: &Timeline) -> u64 {
    let images = &timeline.processes.images;
    let mut forks: FxHashMap<ImageId, u64> = FxHashMap::default();
    for image in images.iter().filter(|image| image.parent.is_some()) {
        *forks.entry(image.fork_tree).or_default() += 1;
    }
    let copies: u64 = timeline
        .placements
        .iter()
        .filter_map(|placement| forks.get(&images[placement.image].fork_tree))
        .sum();
    timeline.placements.len() as u64 + copies / COPIES_PER_MAPPING
}

/// perf's `__maps__insert_sorted` moves all the mappings above a new one, so it is quick only for
/// rising addresses. Before the recording, the order matters only among placements that overlap.
fn order_by_address(early: &mut [Placement]) {
    let Some(time) = early.last().map(|last| last.time) else { return };
    let mut numbered: Vec<(usize, Placement)> = early.iter().copied().enumerate().collect();
    numbered.sort_unstable_by_key(|(_, placement)| (placement.image, placement.range().start));
    let mut reached = 0;
    let overlap = |(_, one): &(usize, Placement), (_, next): &(usize, Placement)| {
        reached = reached.max(one.range().end);
        let overlaps = one.image == next.image && next.range().start < reached;
        if !overlaps {
            reached = 0;
        }
        overlaps
    };
    numbered
        .chunk_by_mut(overlap)
        .for_each(|group| group.sort_unstable_by_key(|(number, _)| *number));
    for (slot, (_, placement)) in early.iter_mut().zip(numbered) {
        *slot = placement;
        slot.time = time;
    }
}
