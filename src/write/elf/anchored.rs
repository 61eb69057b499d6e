//! The layout that both of perf's unwinders accept.
//!
//! libdw takes a file to begin where its offset 0 would be mapped, and loses a stack in which two
//! files overlap. So the first function is mapped with offset 0, although the headers lie there,
//! and the offsets in mappings are only distances. Segments and sections say where the bytes are.

use std::io;

use object::elf;
use object::write::elf::SectionHeader;

use super::builder::Builder;
use super::image::require;
use super::{Arrangement, Member, Window, builder};
use crate::format::eh_frame;
use crate::format::eh_frame::SectionKind;
use crate::model::Target;

/// The address of the first member.
///
/// It is not 0, which perf sends to addr2line to mark the end of an answer. It is a multiple of
/// every page size, since perf rounds it down to one. And it exceeds every function's size: on ARM,
/// libunwind looks for an offset within a function in `.debug_frame`, and must not find another's.
const BASE: u64 = 1 << 30;
const MOST_SPAN: u64 = 1 << 30;
const MOST_MEMBERS: usize = 8192;
/// Windows lie from here up: above any process's addresses, and below the kernel's.
const WINDOW_SPACE: u64 = 1 << 60;
/// libunwind reads whole aligned words.
const WORD: u64 = 8;
/// libunwind trusts a frame pointer only if it can read this far from the instruction's address.
/// It reads at the offset that the mapping states, so the file must be that long. Any bytes will do.
const READ_AHEAD: u64 = 2 * WORD;

pub(super) fn lay_out<'a>(
    target: Target,
    members: &'a [Member],
) -> io::Result<(Builder<'a>, Arrangement)> {
    let anchor = members[0].address;
    let span = members[members.len() - 1].end();
    require(
        members.len() <= MOST_MEMBERS && span <= MOST_SPAN,
        "they are too many or too far apart",
    )?;
    let is_anchored = |member: &Member| member.address.checked_sub(anchor) == Some(member.offset);
    require(members.iter().all(is_anchored), "their offsets do not follow their addresses")?;

    let mut file = Builder::new(target, 3 + members.len());
    file.add_note(false);
    // perf turns a symbol's address into an offset by the first segment that holds it, and an
    // offset into an address by the first section named .text. These two exist only to give it BASE.
    file.add_segment(builder::load(true, 0, BASE, 0, span));
    let [code_name, no_code_name] = [true, false].map(|it| file.name(builder::section_name(it)));
    let first_section = file.add_header(builder::functions(code_name, true, 0, BASE, 0)) + 1;

    for member in members {
        let offset = file.end();
        let address = BASE + member.offset;
        let size = member.size.into();
        let name = if member.code.is_some() { code_name } else { no_code_name };
        file.add_header(builder::functions(name, member.code.is_some(), offset, address, size));
        let code = member.code.unwrap_or_default();
        file.add_segment(builder::load(
            member.code.is_some(),
            offset,
            address,
            code.len() as u64,
            size,
        ));
        file.add_code(offset, code);
    }

    let has_frames = members.iter().any(|member| !member.unwind_entries.is_empty());
    let window = if has_frames && target.is_64 {
        Some(add_window(&mut file, members))
    } else {
        // Finding nothing in a table, libunwind tries the frame pointer. Finding no table, it stops.
        let size = eh_frame::search_table_size(0);
        let mut table = eh_frame::search_table(target.endian, size as u32, &[]);
        table.resize(size + WORD as usize, 0);
        add_table(&mut file, 0, &table);
        None
    };
    if has_frames {
        let (frames, _) = write_frames(target, SectionKind::Debug, members, BASE);
        file.add_section(".debug_frame", builder::data(target.address_size().into()), &frames);
    }
    Ok((
        file,
        Arrangement {
            base: BASE,
            first_section,
            is_spread: true,
            least_size: span + READ_AHEAD,
            window,
        },
    ))
}

/// Adds what libunwind reads: a search table, and after it frames that hold run-time addresses.
///
/// They are mapped where no process has memory, so they hide no function and no mapping cuts them.
/// The table's offsets cannot reach the code from there, but libunwind compares only their low 32
/// bits, and the window shares those with the anchor. A hash in the high bits keeps neighbours apart.
fn add_window(file: &mut Builder, members: &[Member]) -> Window {
    let target = file.target;
    let anchor = members[0].address;
    let (frames, entries) = write_frames(target, SectionKind::Absolute, members, anchor);
    let low_half = (anchor - anchor % WORD) as u32;
    let frames_at = eh_frame::search_table_size(entries.len()).next_multiple_of(WORD as usize);
    let relative = |(code, fde): (u64, usize)| {
        ((code as u32).wrapping_sub(low_half), (frames_at + fde) as u32)
    };
    let entries: Vec<_> = entries.into_iter().map(relative).collect();

    let mut contents = eh_frame::search_table(target.endian, frames_at as u32, &entries);
    contents.resize(frames_at, 0);
    contents.extend_from_slice(&frames);
    contents.extend_from_slice(&[0; WORD as usize]);

    let [a, b, c, d, ..] = *blake3::hash(&contents).as_bytes();
    let address = WINDOW_SPACE
        + (u64::from(u32::from_le_bytes([a, b, c, d]) >> 2) << 32)
        + u64::from(low_half);
    let offset = add_table(file, address.wrapping_sub(anchor).wrapping_add(BASE), &contents);
    Window { address, offset, len: contents.len() as u64 }
}

/// Adds `.eh_frame_hdr` with the segments that it must have, and returns its offset.
///
/// libdw finds no entry for any address in it, and goes on to `.debug_frame`. It takes the file's
/// extent from the first and the last segment, so this one lies between them.
fn add_table(file: &mut Builder, sh_addr: u64, contents: &[u8]) -> u64 {
    let offset = file.align(WORD);
    let size = contents.len() as u64;
    let header = SectionHeader { sh_addr, sh_flags: elf::SHF_ALLOC, ..builder::data(1) };
    file.add_section(".eh_frame_hdr", header, contents);
    file.insert_segment(builder::segment(elf::PT_LOAD, offset, sh_addr, size));
    file.add_segment(builder::segment(elf::PT_GNU_EH_FRAME, offset, sh_addr, size));
    offset
}

/// All frames as if the first member lay at `base`, and in order each one's address and offset.
fn write_frames(
    target: Target,
    kind: SectionKind,
    members: &[Member],
    base: u64,
) -> (Vec<u8>, Vec<(u64, usize)>) {
    let mut frames = eh_frame::Writer::new(kind, target.endian, target.address_size());
    let mut entries = Vec::new();
    for member in members {
        for entry in &member.unwind_entries {
            let start = (base + member.offset).wrapping_add(entry.offset.into());
            entries.push((start, frames.add(&entry.fde, start, entry.size.into())));
        }
    }
    entries.sort_unstable();
    (frames.bytes, entries)
}
