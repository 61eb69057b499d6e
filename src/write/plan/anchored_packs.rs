//! Packs that DWARF unwinders can use: their members lie as far apart as they did at run time.
//!
//! libdw takes a file to cover everything from its first function to its last, and fails where
//! two files in one stack overlap. So a pack never reaches across other code that was seen.

use rustc_hash::FxHashMap;

use super::choice::{Choice, Storage};
use super::{Group, Plan, Request};
use crate::model::{FunctionId, LifeId};
use crate::read::recording::Processes;
use crate::write::elf::Layout;

const MOST_MEMBERS: usize = 8192;
/// A pack's file is as long as its span, and some tools fill in the holes when they copy it.
const MOST_SPAN: u64 = 16 << 20;
const MOST_GAP: u64 = 64 << 10;

/// The pack being filled.
struct Open {
    group: Group,
    start: u64,
    /// Where the next mapped file begins or ends.
    bound: u64,
}

/// Returns the functions that can have no neighbour in their file.
pub fn add(plan: &mut Plan, request: &Request, choice: &Choice) -> Vec<FunctionId> {
    let Request { processes, sources, .. } = *request;
    let mut singles = Vec::new();
    if choice.with_storage(Storage::AnchoredPack).next().is_none() {
        return singles;
    }
    let family = |id| processes.lives[sources.source_of(id).life].family;
    let seen = sources
        .functions
        .indices()
        .filter(|&id| choice.storages[id].is_some() && (request.is_seen)(id));
    let mut seen: Vec<_> = seen.map(|id| (family(id), sources.functions[id].start, id)).collect();
    seen.sort_unstable();
    let bounds = file_bounds(processes);

    for family in seen.chunk_by(|a, b| a.0 == b.0) {
        let bounds = &bounds[&family[0].0];
        let mut open = None::<Open>;
        let mut reached = 0;
        for (at, &(_, start, id)) in family.iter().enumerate() {
            let end = sources.functions[id].range().end;
            let weight = request.weight(id);
            let group = request.group(id);
            let is_packed = choice.storages[id] == Some(Storage::AnchoredPack);
            let overlaps = start < reached || family.get(at + 1).is_some_and(|next| next.1 < end);
            let gap = start.saturating_sub(reached);
            reached = reached.max(end);
            open = open.filter(|open| {
                (is_packed && !overlaps && group == open.group)
                    && (start < open.bound && gap <= MOST_GAP && end - open.start <= MOST_SPAN)
                    && plan.has_room(MOST_MEMBERS, weight)
            });
            if let Some(open) = &open {
                plan.add_member(id, start - open.start, weight);
            } else if !is_packed {
                continue;
            } else if overlaps && !sources.source_of(id).is_fallback() {
                singles.push(id);
            } else {
                plan.start_file(Layout::Anchored, None);
                plan.add_member(id, 0, weight);
                let bound = bounds.get(bounds.partition_point(|bound| *bound <= start));
                let bound = bound.copied().unwrap_or(u64::MAX);
                open = (!overlaps).then_some(Open { group, start, bound });
            }
        }
    }
    singles
}

/// The sorted ends of the file mappings of every process in each family.
fn file_bounds(processes: &Processes) -> FxHashMap<LifeId, Vec<u64>> {
    let mut bounds: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for life in &processes.lives {
        bounds.entry(life.family).or_default().extend_from_slice(life.memory.file_bounds());
    }
    bounds.values_mut().for_each(|bounds| bounds.sort_unstable());
    bounds
}
