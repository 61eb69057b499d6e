//! The symbols that name the targets of calls and jumps in `perf annotate`.
//!
//! perf shows what objdump prints, and objdump names a target after the nearest symbol at or below
//! it (`find_symbol_for_address`). So each target gets a label at the address that its branch gives
//! in this file. Labels are hidden and absolute, so perf loads none, and its rows stay as they are.
//! The next byte gets a label too, or every higher address would take the name.
//!
//! The members of a pack do not lie as they did at run time, and their bytes are never changed:
//!
//! - Calls from several members can meet at one address, or at a member's start. Among the symbols
//!   of one address objdump prefers one of the section that it is reading. So those callers get a
//!   section each, and their labels belong to it.
//! - A label can fall inside a member, whose own jumps would then be named after it. So those get
//!   labels too.
//! - Where both happen at once, the address gets no name. A label of any `.text` would make objdump
//!   start a new function there (`is_valid_next_sym`), and LNT reads sections of no other name.
//!   The plan spaces the members so that this is rare.

use super::Member;
use crate::format::instructions::InstructionSet;
use crate::model::Target;

pub struct Label<'a> {
    /// Counted as the members' offsets are.
    pub offset: i64,
    /// The member for whose branches it is meant.
    pub caller: u32,
    /// `None` if the target is not known.
    pub name: Option<&'a [u8]>,
    /// How far into that function the target lay.
    pub distance: u32,
    /// Whether it belongs to its caller's section, as another symbol has the same address.
    pub is_contested: bool,
}

/// In order of their offsets. Callers that agree on an address share one label.
pub fn of<'a>(members: &'a [Member], target: Target) -> Vec<Label<'a>> {
    let mut labels = of_calls(members);
    if members.len() == 1 {
        return labels;
    }
    labels.sort_unstable_by_key(|label| (label.offset, label.caller));
    if protect_members(&mut labels, members, target) {
        labels.sort_by_key(|label| label.offset);
    }
    for meeting in labels.chunk_by_mut(|a, b| a.offset == b.offset) {
        let Label { offset, name, distance, .. } = meeting[0];
        let do_agree = meeting[1..].iter().all(|it| (it.name, it.distance) == (name, distance));
        let host_start = member_at(members, offset).map(|host| host.offset as i64);
        if host_start == Some(offset) || host_start.is_none() && !do_agree {
            meeting.iter_mut().for_each(|label| label.is_contested = true);
        } else if !do_agree {
            meeting[0].name = None;
        }
    }
    labels.dedup_by(|next, kept| next.offset == kept.offset && !next.is_contested);
    labels
}

/// The member whose code holds `offset`.
pub fn member_at<'list, 'a>(
    members: &'list [Member<'a>],
    offset: i64,
) -> Option<&'list Member<'a>> {
    let offset = u64::try_from(offset).ok()?;
    if offset >= members.last()?.end() {
        return None;
    }
    let member = &members[members.partition_point(|member| member.end() <= offset)];
    (member.offset <= offset).then_some(member)
}

fn of_calls<'a>(members: &'a [Member]) -> Vec<Label<'a>> {
    let count = members.iter().flat_map(|member| &member.calls).map(Vec::len).sum();
    let mut labels = Vec::with_capacity(count);
    for (caller, member) in (0..).zip(members) {
        labels.extend(member.calls.iter().flatten().map(|call| Label {
            offset: member.offset as i64 + call.target,
            caller,
            name: call.name.as_deref(),
            distance: call.offset,
            is_contested: false,
        }));
    }
    labels
}

/// Drops the sorted labels that a member's own symbol makes needless, and adds those for the jumps
/// that other labels would misname. Returns whether it added any.
fn protect_members<'a>(labels: &mut Vec<Label<'a>>, members: &'a [Member], target: Target) -> bool {
    let mut needless = vec![false; labels.len()];
    let mut added = Vec::new();
    let mut next = 0;
    for (index, member) in (0..).zip(members) {
        let start = member.offset as i64;
        let count_below = |end| labels[next..].iter().take_while(|it| it.offset < end).count();
        let inside = next + count_below(start)..next + count_below(member.end() as i64);
        next = inside.end;
        let is_foreign = |label: &&Label| {
            label.name != Some(&member.name) || i64::from(label.distance) != label.offset - start
        };
        let foreign = labels[inside.clone()].iter().find(is_foreign);
        let first_foreign = foreign.map_or(i64::MAX, |label| label.offset);
        for at in inside {
            needless[at] = labels[at].offset < first_foreign;
        }
        if foreign.is_some() {
            added.extend(own_targets(member, target, first_foreign - start).into_iter().map(
                |it| Label {
                    offset: start + it,
                    caller: index,
                    name: Some(&member.name),
                    distance: it as u32,
                    is_contested: false,
                },
            ));
        }
    }
    let mut needless = needless.into_iter();
    labels.retain(|_| needless.next() == Some(false));
    let has_added = !added.is_empty();
    labels.append(&mut added);
    has_added
}

/// Where a member that can be annotated jumps to in itself, from `lowest` up and past its start.
fn own_targets(member: &Member, target: Target, lowest: i64) -> Vec<i64> {
    let instructions = InstructionSet::of(target.machine, target.is_64);
    let (Some(instructions), Some(code), Some(_)) = (instructions, member.code, &member.calls)
    else {
        return Vec::new();
    };
    let wanted = lowest.max(1)..i64::from(member.size);
    instructions.targets(code, |it| wanted.contains(&it))
}
