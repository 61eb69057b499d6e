//! Packs that hold their functions back to back.

use super::choice::{Choice, Storage};
use super::{Plan, Request};
use crate::write::elf;
use crate::write::elf::Kind;

const MOST_MEMBERS: usize = 32_768;
/// Bounds the memory needed to build a pack, and the time that addr2line needs to open it.
pub const MOST_WEIGHT: u32 = 8 << 20;
/// Functions without code weigh little, but still take up offsets.
const MOST_SPAN: u64 = 512 << 20;

pub fn add(plan: &mut Plan, request: &Request, choice: &Choice) {
    let mut packed: Vec<_> =
        choice.with_storage(Storage::Pack).map(|id| (request.group(id), id)).collect();
    packed.sort_by_key(|(group, _)| *group);
    for alike in packed.chunk_by(|a, b| a.0 == b.0) {
        let mut free_offset = None;
        for &(_, id) in alike {
            let function = &request.jit_code.functions[id];
            let weight = request.weight(id);
            let first = elf::first_offset(function.has_code);
            let fits = |offset: &u64| {
                offset - first + u64::from(function.size) <= MOST_SPAN
                    && plan.has_room(MOST_MEMBERS, weight)
            };
            let offset = free_offset.filter(fits).unwrap_or_else(|| {
                plan.start_file(Kind::Pack);
                first
            });
            plan.add_member(id, offset, weight);
            free_offset = Some(elf::next_offset(offset, function.size));
        }
    }
}
