//! Packs that hold their functions back to back.

use super::choice::{Choice, Storage};
use super::spacing::Spacing;
use super::{Plan, Request};
use crate::model::FunctionId;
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
        add_group(plan, request, alike.iter().map(|&(_, id)| id));
    }
}

fn add_group(plan: &mut Plan, request: &Request, ids: impl Iterator<Item = FunctionId>) {
    let mut offset = 0;
    let mut spacing = Spacing::new(request, MOST_WEIGHT.into());
    for (index, id) in ids.enumerate() {
        let function = &request.jit_code.functions[id];
        let weight = request.weight(id);
        let first = elf::first_offset(function.has_code);
        let is_in_span = offset + u64::from(function.size) <= first + MOST_SPAN;
        if index == 0 || !is_in_span || !plan.has_room(MOST_MEMBERS, weight) {
            plan.start_file(Kind::Pack);
            offset = first;
            spacing.clear();
        }
        offset = spacing.place(id, offset);
        plan.add_member(id, offset, weight);
        offset = elf::next_offset(offset, function.size);
    }
}
