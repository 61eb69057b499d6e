//! Packs that hold their functions back to back.

use super::Plan;
use super::choice::{Choice, Home};
use super::shelves::Shelves;
use crate::code::FunctionId;
use crate::elf::{self, Layout};
use crate::sources::Sources;

const MOST_MEMBERS: usize = 32_768;
/// Bounds the memory needed to build a pack, and the time that addr2line needs to open it.
pub const MOST_WEIGHT: u32 = 8 << 20;
/// Functions without code weigh little, but still take up offsets.
const MOST_SPAN: u64 = 512 << 20;

pub fn add(plan: &mut Plan, sources: &Sources, shelves: &Shelves, choice: &Choice) {
    let shelf = |id: &FunctionId| shelves.of(&sources.functions[*id as usize]);
    let mut packed: Vec<_> = choice.with_home(Home::Pack).map(|id| (shelf(&id), id)).collect();
    packed.sort_by_key(|(shelf, _)| *shelf);
    for alike in packed.chunk_by(|a, b| a.0 == b.0) {
        let mut free_offset = None;
        for &(_, id) in alike {
            let (function, weight) = (&sources.functions[id as usize], weight(sources, id));
            let first = elf::first_offset(function.has_code);
            let fits = |offset: &u64| {
                offset - first + u64::from(function.size) <= MOST_SPAN
                    && plan.has_room(MOST_MEMBERS, weight)
            };
            let offset = free_offset.filter(fits).unwrap_or_else(|| {
                plan.start_file(Layout::Plain, None);
                first
            });
            plan.add_member(id, offset, weight);
            free_offset = Some(elf::next_offset(offset, function.size));
        }
    }
}

/// Roughly how many bytes of its source describe a function, found without reading them.
pub fn weight(sources: &Sources, id: FunctionId) -> u32 {
    let function = &sources.functions[id as usize];
    let code = if function.has_code { function.size } else { 0 };
    let mut lines = 0;
    if function.has_lines {
        // A line record nearly always lies between its load and the load before.
        let previous = id.checked_sub(1).map(|id| &sources.functions[id as usize]);
        let previous = previous.filter(|previous| previous.source == function.source);
        let earliest = function.lines_at.max(previous.map_or(0, |previous| previous.name_at));
        lines = u32::try_from(function.name_at.saturating_sub(earliest)).unwrap_or(u32::MAX);
    }
    code.saturating_add(function.name_len).saturating_add(lines)
}
