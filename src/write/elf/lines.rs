//! Source lines, as DWARF 4.

use std::io;
use std::num::NonZeroU32;
use std::ops::Range;

use gimli::write::{
    Address, DebugLine, EndianVec, FileId, LineProgram, LineString, LineStringTable, StringTable,
};
use gimli::{Encoding, Format, LineEncoding, RunTimeEndian, constants as dw};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::{Member, builder};
use crate::model::{Row, Target};
use crate::util::Endian;

const VERSION: u16 = 4;
/// A reader decodes a whole unit to answer for one address, and perf gives addr2line one second.
const MEMBERS_PER_UNIT: usize = 64;
const UNKNOWN_FILE: &[u8] = b"[unknown]";

const UNIT_ABBREVIATION: u8 = 1;
const FUNCTION_ABBREVIATION: u8 = 2;
#[rustfmt::skip]
const ABBREVIATIONS: [u8; 29] = [
    UNIT_ABBREVIATION, dw::DW_TAG_compile_unit.0 as u8, dw::DW_CHILDREN_yes.0,
    dw::DW_AT_stmt_list.0 as u8, dw::DW_FORM_sec_offset.0 as u8,
    dw::DW_AT_low_pc.0 as u8, dw::DW_FORM_addr.0 as u8,
    dw::DW_AT_high_pc.0 as u8, dw::DW_FORM_data8.0 as u8,
    dw::DW_AT_name.0 as u8, dw::DW_FORM_string.0 as u8,
    0, 0,
    FUNCTION_ABBREVIATION, dw::DW_TAG_subprogram.0 as u8, dw::DW_CHILDREN_no.0,
    dw::DW_AT_low_pc.0 as u8, dw::DW_FORM_addr.0 as u8,
    dw::DW_AT_high_pc.0 as u8, dw::DW_FORM_data4.0 as u8,
    dw::DW_AT_decl_file.0 as u8, dw::DW_FORM_data4.0 as u8,
    dw::DW_AT_decl_line.0 as u8, dw::DW_FORM_data4.0 as u8,
    dw::DW_AT_name.0 as u8, dw::DW_FORM_string.0 as u8,
    0, 0,
    0,
];

/// Adds the lines of `members`, whose addresses are their offsets plus `base`, if any has lines.
///
/// Then every byte of every member gets a row, with line 0 if need be: after 124 lookups in a row
/// that find nothing, perf stops asking for a file's lines.
pub(super) fn add(file: &mut Builder, members: &[Member], base: u64) -> io::Result<()> {
    if members.iter().all(|member| member.lines.rows.is_empty()) {
        return Ok(());
    }
    let target = file.target;
    let encoding =
        Encoding { format: Format::Dwarf32, version: VERSION, address_size: target.address_size() };
    let endian =
        if target.endian == Endian::Big { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let mut programs = DebugLine(EndianVec::new(endian));
    let mut units = Vec::with_capacity(128);
    let mut ranges = Vec::with_capacity(48);
    for members in members.chunks(MEMBERS_PER_UNIT) {
        let mut functions = Vec::new();
        let program = line_program(encoding, members, base, |member, file, line| {
            if member.code.is_none() {
                put_function(&mut functions, target, member, base, (file, line));
            }
        })
        .write(
            &mut programs,
            encoding,
            &mut LineStringTable::default(),
            &mut StringTable::default(),
        )
        .map_err(io::Error::other)?;
        let code = base + members[0].offset..base + members[members.len() - 1].end();
        let name = members
            .iter()
            .find_map(|member| member.lines.files.first())
            .map_or(UNKNOWN_FILE, Vec::as_slice);
        put_range(&mut ranges, target, units.len(), &code);
        put_unit(&mut units, target, program.0, &code, name, &functions);
    }
    file.add_section(".debug_abbrev", builder::data(1), &ABBREVIATIONS);
    file.add_section(".debug_info", builder::data(1), &units);
    file.add_section(".debug_aranges", builder::data(1), &ranges);
    file.add_section(".debug_line", builder::data(1), programs.slice());
    Ok(())
}

/// Tells `begins` the file number and line of each member's first byte.
fn line_program(
    encoding: Encoding,
    members: &[Member],
    base: u64,
    mut begins: impl FnMut(&Member, u32, u32),
) -> LineProgram {
    let unnamed = || LineString::String(Vec::new());
    let mut program =
        LineProgram::new(encoding, LineEncoding::default(), unnamed(), None, unnamed(), None);
    let mut numbers = FxHashMap::default();
    let mut add_file = |program: &mut LineProgram, name: &[u8]| {
        let id =
            program.add_file(LineString::String(name.to_vec()), program.default_directory(), None);
        let next = numbers.len() as u32 + 1;
        (id, *numbers.entry(id).or_insert(next))
    };
    let mut files: Vec<(FileId, u32)> = Vec::new();
    let mut previous_names: &[Vec<u8>] = &[];
    for member @ Member { offset, size, lines, .. } in members {
        // Neighbours nearly always come from the same files.
        if lines.files != previous_names {
            files.clear();
            files.extend(lines.files.iter().map(|name| add_file(&mut program, name)));
            previous_names = &lines.files;
        }
        let starts_with_row = lines.rows.first().is_some_and(|row| row.offset == 0);
        let only_file = (files.len() == 1 && !lines.rows.is_empty()).then_some(0);
        let prologue = (!starts_with_row).then_some(Row {
            offset: 0,
            file: only_file,
            line: None,
            column: None,
            inlined: None,
        });

        program.begin_sequence(Some(Address::Constant(base + offset)));
        // No reader of ours is told of columns, so rows that differ only in them are one.
        let distinct = lines.rows.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line));
        for row in prologue.iter().chain(distinct.map(|alike| &alike[0])) {
            let line = row.line.map_or(0, NonZeroU32::get);
            let known_file = row.file.and_then(|index| files.get(index as usize).copied());
            let (file, number) = known_file.unwrap_or_else(|| add_file(&mut program, UNKNOWN_FILE));
            if row.offset == 0 {
                begins(member, number, line);
            }
            let next = program.row();
            next.address_offset = row.offset.into();
            next.file = file;
            next.line = line.into();
            program.generate_row();
        }
        program.end_sequence((*size).into());
    }
    program
}

/// A compile unit. LLVM finds no line in one that does not state its addresses.
fn put_unit(
    out: &mut Vec<u8>,
    target: Target,
    program: usize,
    code: &Range<u64>,
    name: &[u8],
    functions: &[u8],
) {
    let endian = target.endian;
    let address_size = target.address_size();
    endian.put_u32(out, 22 + u32::from(address_size) + (name.len() + functions.len()) as u32);
    endian.put_u16(out, VERSION);
    endian.put_u32(out, 0);
    out.extend_from_slice(&[address_size, UNIT_ABBREVIATION]);
    endian.put_u32(out, program as u32);
    endian.put_address(out, address_size, code.start);
    endian.put_u64(out, code.end - code.start);
    out.extend_from_slice(name);
    out.push(0);
    out.extend_from_slice(functions);
    out.push(0);
}

/// Outside an executable section, GNU addr2line takes a symbol's first byte for its declaration,
/// and looks here instead of in the line table.
fn put_function(
    out: &mut Vec<u8>,
    target: Target,
    member: &Member,
    base: u64,
    (file, line): (u32, u32),
) {
    out.push(FUNCTION_ABBREVIATION);
    target.endian.put_address(out, target.address_size(), base + member.offset);
    for value in [member.size, file, line] {
        target.endian.put_u32(out, value);
    }
    out.extend_from_slice(&member.name);
    out.push(0);
}

/// A unit's entry in `.debug_aranges`, without which elfutils does not find it.
fn put_range(out: &mut Vec<u8>, target: Target, unit: usize, code: &Range<u64>) {
    let endian = target.endian;
    let address_size = target.address_size();
    endian.put_u32(out, 12 + 4 * u32::from(address_size));
    endian.put_u16(out, 2);
    endian.put_u32(out, unit as u32);
    out.extend_from_slice(&[address_size, 0, 0, 0, 0, 0]);
    for value in [code.start, code.end - code.start, 0, 0] {
        endian.put_address(out, address_size, value);
    }
}
