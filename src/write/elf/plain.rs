//! The ordinary layout: functions one after another, at the offsets that their mappings state.
//!
//! A function that is alone in its file is linked at its run-time address, which hotspot needs. One
//! that moves keeps its one file, and so one row in `perf report`. hotspot can place a file at a
//! second address only if it is a shared object, so that file is one.

use std::io;

use object::elf;
use object::write::elf::{ProgramHeader, SectionHeader};

use super::builder::Builder;
use super::labels::Label;
use super::{Arrangement, Kind, Member, builder, require};
use crate::format::eh_frame;
use crate::format::eh_frame::SectionKind;
use crate::model::Target;

const ALIGNMENT: u64 = 16;
/// Leaves room for the ELF header, three program headers and the note.
const CODE_OFFSET: u64 = 0x110;
/// Lies beyond the end of the file, so that no reader takes other bytes for the missing code.
const MISSING_CODE_OFFSET: u64 = 1 << 30;
/// `.eh_frame` reaches its code by signed 32-bit offsets. This leaves room for the section itself.
const REACH_OF_FRAMES: u64 = 3 << 29;
/// Leaves a 32-bit file 1 GiB for names and lines.
const END_OF_32_BIT_CODE: u64 = 3 << 30;
/// How far above its own addresses libdw's `dwfl_report_offline` loads a shared object. perf's
/// `libdw__addr2line` does not allow for that when it picks the module, so all else is an executable.
const OFFLINE_SHIFT: u64 = 0x1_0000;
/// Where a 64-bit pack of code is linked: above the memory of any process. perf also tries a call's
/// target in the file as an address of the process (`symbol__parse_objdump_line`).
const PACK_BASE: u64 = 1 << 57;

/// The offset of the first member.
pub fn first_offset(has_code: bool) -> u64 {
    if has_code { CODE_OFFSET } else { MISSING_CODE_OFFSET }
}

/// The offset of the member after the one at `offset`.
pub fn next_offset(offset: u64, size: u32) -> u64 {
    (offset + u64::from(size)).next_multiple_of(ALIGNMENT)
}

pub(super) fn lay_out<'a>(
    target: Target,
    kind: &Kind,
    members: &'a [Member],
    labels: &[Label],
) -> io::Result<(Builder<'a>, Arrangement)> {
    let has_code = members[0].code.is_some();
    let start = members[0].offset;
    let end = members[members.len() - 1].end();
    let are_alike = members.iter().all(|member| member.code.is_some() == has_code);
    require(are_alike, "only some have code")?;
    require(start >= first_offset(has_code), "the first lies in the headers")?;
    let has_frames = has_code
        && end < REACH_OF_FRAMES
        && members.iter().any(|member| !member.unwind_entries.is_empty());

    let target = Target { is_64: target.is_64 || end > END_OF_32_BIT_CODE, ..target };
    let mut file = Builder::new(target, 1 + usize::from(has_frames));
    // Readers that place the file by its mapping use the ordinary addresses. perf gets a second
    // set, which the shifted module covers. A longer function would overlap its own copy.
    let placed = if matches!(kind, Kind::SourceView) { &members[..1] } else { members };
    let run_time_base = run_time_base(target, placed);
    let is_movable = matches!(kind, Kind::Movable { .. }) && end - start <= OFFLINE_SHIFT;
    let second_base =
        if is_movable { run_time_base.map(|base| base + OFFLINE_SHIFT) } else { None };
    let is_high = matches!(kind, Kind::Pack) && has_code && target.is_64;
    let base = run_time_base.unwrap_or(if is_high { PACK_BASE } else { 0 });
    file.add_note(Some(base));
    for member in members {
        if let Some(code) = member.code {
            file.add_code(member.offset, code);
        }
    }
    if has_code {
        file.add_code(end, &[]);
    }
    let base_for_perf = second_base.unwrap_or(base);
    let has_text_base = !has_code && base_for_perf != 0;
    if has_text_base {
        file.add_text_base(base_for_perf);
    }
    let name = file.name(if has_code { builder::CODE } else { builder::NO_CODE });
    let section = if has_code { builder::code } else { builder::no_code };
    if let Some(second_base) = second_base {
        file.add_header(section(name, start, second_base + start, end - start));
    }
    let section_starts = section_starts(labels, members.len());
    let first_section = file.next_section();
    let mut from = start;
    for to in section_starts.iter().map(|&index| members[index as usize].offset).chain([end]) {
        file.add_header(section(name, from, base + from, to - from));
        from = to;
    }
    if has_frames {
        add_frames(&mut file, members, base);
    }
    file.add_segment(ProgramHeader {
        p_flags: if has_code || has_text_base { builder::EXECUTABLE } else { elf::PF_R },
        p_memsz: file.end().max(end),
        ..builder::segment(elf::PT_LOAD, 0, base, file.end())
    });
    let arrangement = Arrangement {
        file_type: if second_base.is_some() { elf::ET_DYN } else { elf::ET_EXEC },
        base,
        second_base,
        first_section,
        section_starts,
        is_spread: false,
        eh_frame_mapping: None,
    };
    Ok((file, arrangement))
}

/// Gives a section of its own to each member whose labels need one.
fn section_starts(labels: &[Label], members: usize) -> Vec<u32> {
    let contested = labels.iter().filter(|label| label.is_contested);
    let mut starts: Vec<_> = contested.flat_map(|label| [label.caller, label.caller + 1]).collect();
    starts.retain(|&index| (1..members).contains(&(index as usize)));
    starts.sort_unstable();
    starts.dedup();
    starts
}

/// The address for the start of the file that puts a lone member where it ran, if there is one.
fn run_time_base(target: Target, members: &[Member]) -> Option<u64> {
    let [member] = members else { return None };
    let frames = member.unwind_entries.iter().map(|entry| eh_frame::most_bytes(&entry.fde));
    let room = u64::from(member.size) + frames.sum::<usize>() as u64 + OFFLINE_SHIFT;
    let end = member.address.checked_add(room)?;
    let highest = if target.is_64 { u64::MAX } else { u32::MAX.into() };
    if end > highest {
        return None;
    }
    member.address.checked_sub(member.offset)
}

fn add_frames(file: &mut Builder, members: &[Member], base: u64) {
    let endian = file.target.endian;
    let address_size = file.target.address_size();
    let frames_at = file.align(address_size.into());
    let mut frames = eh_frame::Writer::new(SectionKind::Relative(frames_at), endian, address_size);
    let mut entries = Vec::new();
    for member in members {
        for entry in &member.unwind_entries {
            let start = member.offset + u64::from(entry.offset);
            entries
                .push((start, frames_at + frames.add(&entry.fde, start, entry.size.into()) as u64));
        }
    }
    entries.sort_unstable();
    endian.put_u32(&mut frames.bytes, 0);
    let loaded = |offset, alignment| SectionHeader {
        sh_flags: elf::SHF_ALLOC,
        sh_addr: base + offset,
        ..builder::data(alignment)
    };
    file.add_section(".eh_frame", loaded(frames_at, address_size.into()), &frames.bytes);

    let table_at = file.align(4);
    let relative = |address: u64| address.wrapping_sub(table_at) as u32;
    let entries: Vec<_> =
        entries.into_iter().map(|(code, fde)| (relative(code), relative(fde))).collect();
    let table = eh_frame::search_table(endian, relative(frames_at), &entries);
    file.add_section(".eh_frame_hdr", loaded(table_at, 4), &table);
    let segment =
        builder::segment(elf::PT_GNU_EH_FRAME, table_at, base + table_at, table.len() as u64);
    file.add_segment(ProgramHeader { p_align: 4, ..segment });
}
