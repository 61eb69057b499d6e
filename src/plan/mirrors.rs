//! Packs that DWARF unwinders can use: their members lie as far apart as they did at run time.
//!
//! libdw takes a file to cover everything from its first function to its last, and fails where
//! two files in one stack overlap. So a mirror never reaches across other code that was seen.

use rustc_hash::FxHashMap;

use super::choice::{Choice, Home};
use super::shelves::{Shelf, Shelves};
use super::{Plan, packs};
use crate::code::FunctionId;
use crate::elf::Layout;
use crate::listing::Kind;
use crate::recording::{LifeId, Recording};
use crate::sources::Sources;

const MOST_MEMBERS: usize = 8192;
/// A mirror's file is as long as its span, and some tools fill in the holes when they copy it.
const MOST_SPAN: u64 = 16 << 20;
const MOST_GAP: u64 = 64 << 10;

/// The mirror being filled.
struct Open {
    shelf: Shelf,
    start: u64,
    /// Where the next mapped file begins or ends.
    bound: u64,
}

/// Functions that can have no neighbour in their file are left to the caller, in `singles`.
pub fn add(
    plan: &mut Plan,
    singles: &mut Vec<FunctionId>,
    recording: &Recording,
    sources: &Sources,
    shelves: &Shelves,
    choice: &Choice,
) {
    if choice.with_home(Home::Mirror).next().is_none() {
        return;
    }
    let function = |id: FunctionId| &sources.functions[id as usize];
    let families: Vec<LifeId> =
        sources.sources.iter().map(|source| recording.processes.family(source.life)).collect();
    let mut seen: Vec<_> = choice
        .seen()
        .map(|id| (families[function(id).source as usize], function(id).start, id))
        .collect();
    seen.sort_unstable();
    let bounds = file_bounds(recording, &families);

    for family in seen.chunk_by(|a, b| a.0 == b.0) {
        let bounds = &bounds[&family[0].0];
        let (mut open, mut reached) = (None::<Open>, 0);
        for (at, &(_, start, id)) in family.iter().enumerate() {
            let (function, weight) = (function(id), packs::weight(sources, id));
            let (end, shelf) = (function.range().end, shelves.of(function));
            let overlaps = start < reached || family.get(at + 1).is_some_and(|next| next.1 < end);
            let gap = start.saturating_sub(reached);
            reached = reached.max(end);
            open = open.filter(|open| {
                (choice.home(id) == Home::Mirror && !overlaps && shelf == open.shelf)
                    && (start < open.bound && gap <= MOST_GAP && end - open.start <= MOST_SPAN)
                    && plan.has_room(MOST_MEMBERS, weight)
            });
            if let Some(open) = &open {
                plan.add_member(id, start - open.start, weight);
            } else if choice.home(id) != Home::Mirror {
                continue;
            } else if overlaps && sources.listing(function).kind != Kind::PerfMap {
                singles.push(id);
            } else {
                plan.start_file(Layout::Anchored, None);
                plan.add_member(id, 0, weight);
                let bound = bounds.get(bounds.partition_point(|bound| *bound <= start));
                let bound = bound.copied().unwrap_or(u64::MAX);
                open = (!overlaps).then_some(Open { shelf, start, bound });
            }
        }
    }
}

/// The sorted ends of the file mappings of every process in each of `families`.
fn file_bounds(recording: &Recording, families: &[LifeId]) -> FxHashMap<LifeId, Vec<u64>> {
    let processes = &recording.processes;
    let mut bounds: FxHashMap<_, _> = families.iter().map(|family| (*family, Vec::new())).collect();
    for life in 0..processes.lives.len() as LifeId {
        if let Some(bounds) = bounds.get_mut(&processes.family(life)) {
            bounds.extend_from_slice(processes.file_bounds(life));
        }
    }
    bounds.values_mut().for_each(|bounds| bounds.sort_unstable());
    bounds
}
