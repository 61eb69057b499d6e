//! Which loads become mappings. perf pays for each, whether or not a sample lies in it.

use rustc_hash::FxHashMap;

use crate::model::ImageId;
use crate::resolve::naming::{Load, Resolver};
use crate::resolve::samples::Usage;

/// So many mappings cost perf a tenth of a second, even in the order that suits it least.
const AFFORDABLE: u64 = 16_384;
/// How many copies of a mapping cost as much as a new one, which brings a file.
const COPIES_PER_MAPPING: u64 = 8;

/// For a recording that can show any address.
pub fn all(resolver: &Resolver) -> Vec<Load> {
    resolver.loads.iter().filter(|load| !resolver.was_freed(load)).copied().collect()
}

/// Those that samples need, and the other live ones if perf can afford them. In time order.
pub fn choose(resolver: &Resolver, usage: &Usage) -> Vec<Load> {
    let is_lean = cost(resolver) > AFFORDABLE;
    let mut chosen = Vec::new();
    for (id, load) in resolver.loads.iter_enumerated() {
        let is_wanted = match load.function() {
            Some(function) => {
                usage.is_seen(function) || !is_lean && !resolver.was_replaced_early(id)
            }
            // A fix-up unmaps ambiguous addresses, if a sample falls there.
            None => !load.is_ambiguous(),
        };
        if is_wanted && !resolver.was_freed(load) {
            chosen.push(*load);
        }
    }
    if is_lean {
        let early = chosen.partition_point(|load| load.time < resolver.processes.first_time);
        order_by_address(&mut chosen[..early]);
    }
    chosen
}

/// perf's `thread__fork` copies every mapping of the parent.
fn cost(resolver: &Resolver) -> u64 {
    let images = &resolver.processes.images;
    let mut forks: FxHashMap<ImageId, u64> = FxHashMap::default();
    for image in images.iter().filter(|image| image.parent.is_some()) {
        *forks.entry(image.fork_tree).or_default() += 1;
    }
    let copies: u64 =
        resolver.loads.iter().filter_map(|load| forks.get(&images[load.image].fork_tree)).sum();
    resolver.loads.len() as u64 + copies / COPIES_PER_MAPPING
}

/// perf's `__maps__insert_sorted` moves all the mappings above a new one, so it is quick only for
/// rising addresses. Before the recording, the order matters only among loads that overlap.
fn order_by_address(early: &mut [Load]) {
    let Some(time) = early.last().map(|last| last.time) else { return };
    let mut numbered: Vec<(usize, Load)> = early.iter().copied().enumerate().collect();
    numbered.sort_unstable_by_key(|(_, load)| (load.image, load.range().start));
    let mut reached = 0;
    let overlap = |(_, one): &(usize, Load), (_, next): &(usize, Load)| {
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
    for (slot, (_, load)) in early.iter_mut().zip(numbered) {
        *slot = load;
        slot.time = time;
    }
}
