//! The ordinary layout: functions one after another, and every address equal to its file offset.

use std::io;

use object::elf;
use object::write::elf::{ProgramHeader, SectionHeader};

use super::builder::Builder;
use super::image::require;
use super::{Arrangement, Member, builder};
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
    members: &'a [Member],
) -> io::Result<(Builder<'a>, Arrangement)> {
    let has_code = members[0].code.is_some();
    let start = members[0].offset;
    let end = members[members.len() - 1].end();
    require(members.iter().all(|member| member.code.is_some() == has_code), "only some have code")?;
    require(start >= first_offset(has_code), "the first lies in the headers")?;
    let has_frames = has_code
        && end < REACH_OF_FRAMES
        && members.iter().any(|member| !member.unwind_entries.is_empty());

    let target = Target { is_64: target.is_64 || end > END_OF_32_BIT_CODE, ..target };
    let mut file = Builder::new(target, 1 + usize::from(has_frames));
    file.add_note(true);
    for member in members {
        if let Some(code) = member.code {
            file.add_code(member.offset, code);
        }
    }
    let name = file.name(builder::section_name(has_code));
    let first_section =
        file.add_header(builder::functions(name, has_code, start, start, end - start));
    if has_frames {
        add_frames(&mut file, members);
    }
    file.add_segment(builder::load(has_code, 0, 0, file.end(), file.end().max(end)));
    Ok((
        file,
        Arrangement { base: 0, first_section, is_spread: false, least_size: 0, window: None },
    ))
}

fn add_frames(file: &mut Builder, members: &[Member]) {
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
    let loaded = |sh_addr, alignment| SectionHeader {
        sh_flags: elf::SHF_ALLOC,
        sh_addr,
        ..builder::data(alignment)
    };
    file.add_section(".eh_frame", loaded(frames_at, address_size.into()), &frames.bytes);

    let table_at = file.align(4);
    let relative = |address: u64| address.wrapping_sub(table_at) as u32;
    let entries: Vec<_> =
        entries.into_iter().map(|(code, fde)| (relative(code), relative(fde))).collect();
    let table = eh_frame::search_table(endian, relative(frames_at), &entries);
    file.add_section(".eh_frame_hdr", loaded(table_at, 4), &table);
    let segment = builder::segment(elf::PT_GNU_EH_FRAME, table_at, table_at, table.len() as u64);
    file.add_segment(ProgramHeader { p_align: 4, ..segment });
}
