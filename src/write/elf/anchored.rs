//! The layout that both of perf's unwinders accept.
//!
//! perf's `__report_module` has libdw take a file to begin where its offset 0 would be mapped, and
//! stacks are lost where two files overlap. So the start of the extent is mapped with offset 0,
//! although the headers lie there, and the offsets in mappings are only distances. Segments and
//! sections say where the bytes are: each function has its own, at its run-time address, so gaps take
//! no room. `perf annotate` goes by address and is right, but a tool that reads code by offset, as
//! `perf script -F insn` does, gets other bytes.

use std::io;
use std::ops::Range;

use object::elf;
use object::write::elf::ProgramHeader;

use super::builder::Builder;
use super::{Arrangement, Cfi, Member, builder, require, unwinding};
use crate::model::Target;

pub const MOST_ANCHORED_SPAN: u64 = 1 << 30;
pub const MOST_ANCHORED_MEMBERS: usize = 8192;

pub(super) fn lay_out<'a>(
    target: Target,
    members: &'a [Member],
    extent: &Range<u64>,
    neighbours: &[Cfi],
) -> io::Result<(Builder<'a>, Arrangement)> {
    let base = extent.start;
    let span = extent.end - base;
    let last_end = members[members.len() - 1].end();
    require(
        members.len() <= MOST_ANCHORED_MEMBERS && span <= MOST_ANCHORED_SPAN,
        "they are too many or too far apart",
    )?;
    let is_anchored = |member: &Member| member.address.checked_sub(base) == Some(member.offset);
    require(
        members.iter().all(is_anchored) && last_end <= span,
        "their offsets do not follow their addresses",
    )?;

    let target = Target { is_64: target.is_64 || extent.end > u32::MAX.into(), ..target };
    let ends_early = last_end < span;
    let mut file = Builder::new(target, 3 + members.len() + usize::from(ends_early));
    file.add_note(None);
    // perf's `dso__load_sym_internal` turns a symbol's address into an offset by the first segment
    // that holds it. samply's `compute_vma_bias` needs that segment to hold a mapping's offsets
    // too, unless they start at 0. `eu-elflint` objects to that.
    let is_offset = members[members.len() - 1].offset > 0;
    let whole = builder::segment(elf::PT_LOAD, 0, base, span);
    let p_filesz = if is_offset { span } else { 0 };
    file.add_segment(ProgramHeader { p_flags: builder::EXECUTABLE, p_filesz, ..whole });
    let first_section = file.add_text_base(base) + 1;

    let code_name = file.name(builder::CODE);
    let no_code_name = file.name(builder::NO_CODE);
    for member in members {
        let offset = file.end();
        let address = member.address;
        let size = member.size.into();
        let segment = builder::segment(elf::PT_LOAD, offset, address, size);
        if let Some(code) = member.code {
            file.add_header(builder::code(code_name, offset, address, size));
            file.add_segment(ProgramHeader { p_flags: builder::EXECUTABLE, ..segment });
            file.add_code(offset, code);
        } else {
            file.add_header(builder::no_code(no_code_name, offset, address, size));
            file.add_segment(ProgramHeader { p_filesz: 0, ..segment });
        }
    }
    if ends_early {
        // libdw's `__libdwfl_elf_address_range` ends a file where its last segment does.
        file.add_segment(builder::segment(elf::PT_LOAD, 0, extent.end, 0));
    }

    let eh_frame_mapping = unwinding::add(&mut file, members, extent, neighbours);
    let arrangement = Arrangement {
        file_type: elf::ET_EXEC,
        base,
        second_base: None,
        first_section,
        section_starts: Vec::new(),
        is_spread: true,
        eh_frame_mapping,
    };
    Ok((file, arrangement))
}
