//! Debugging information, as compile units of DWARF 4. Units are written apart, so that all cores can
//! work on one file, and the offsets between sections are settled when they are joined.

use std::ops::Range;

use gimli::constants as dw;
use rayon::prelude::*;

use super::builder::Builder;
use super::encoding::{self, Abbreviation, VERSION, close_length, put_string, put_unsigned};
use super::functions::{Entries, Functions, needs_entry};
use super::lines::{LineTable, UNKNOWN_FILE};
use super::{Arrangement, LinesOf, Member, builder};
use crate::model::{Lines, Target};

/// A reader decodes a whole unit to answer for one address, and perf gives addr2line one second.
const MEMBERS_PER_UNIT: usize = 64;
/// Where a unit states the offset of its line program: first in its first entry.
const LINE_PROGRAM_AT: usize = 12;

struct Unit {
    code: Range<u64>,
    entries: Entries,
    has_functions: bool,
    line_program: [Vec<u8>; 2],
}

/// Describes `members`, if there is anything to say of one besides its name.
pub(super) fn add(
    file: &mut Builder,
    members: &[Member],
    lines_of: &LinesOf,
    arrangement: &Arrangement,
) {
    if members.iter().all(|member| !member.has_lines && member.generation == 0) {
        return;
    }
    let target = file.target;
    let mut units = Vec::new();
    for base in std::iter::once(arrangement.base).chain(arrangement.second_base) {
        if let [_] = members {
            units.push(Unit::new(target, members, &[lines_of(0)], base));
            continue;
        }
        let chunks = members.par_chunks(MEMBERS_PER_UNIT).enumerate().with_max_len(4);
        units.par_extend(chunks.map(|(number, members)| {
            let first = number * MEMBERS_PER_UNIT;
            let lines: Vec<_> = (first..first + members.len()).map(lines_of).collect();
            Unit::new(target, members, &lines, base)
        }));
    }
    join(file, &mut units);
}

impl Unit {
    fn new(target: Target, members: &[Member], lines: &[Lines], base: u64) -> Self {
        let (endian, address_size) = (target.endian, target.address_size());
        let code = base + members[0].offset..base + members[members.len() - 1].end();
        let has_functions = members.iter().zip(lines).any(|(it, lines)| needs_entry(it, lines));
        let name = lines.iter().find_map(|lines| lines.files.first()).map_or(UNKNOWN_FILE, |it| it);
        let calls: usize = lines.iter().map(|lines| lines.inlined.len()).sum();
        let mut info = Vec::with_capacity(48 + name.len() + 64 * calls);
        endian.put_u32(&mut info, 0);
        endian.put_u16(&mut info, VERSION);
        // All units share one table of abbreviations.
        endian.put_u32(&mut info, 0);
        info.extend([address_size, Abbreviation::Unit.code(has_functions)]);
        endian.put_u32(&mut info, 0);
        put_string(&mut info, name);
        // GNU addr2line believes an entry's name only in a language that mangles none (`non_mangled`).
        put_unsigned(&mut info, dw::DW_LANG_C.0);
        // LLVM finds no line in a unit that does not state its addresses.
        endian.put_address(&mut info, address_size, code.start);
        put_unsigned(&mut info, code.end - code.start);

        let mut table = LineTable::new(target, lines);
        let mut functions = Functions::new(info, target, code.start);
        for (member, lines) in members.iter().zip(lines) {
            let address = base + member.offset;
            let first = table.add(member, lines, address);
            if needs_entry(member, lines) {
                functions.add(member, lines, address, first, &mut table);
            }
        }
        let mut entries = functions.entries;
        if has_functions {
            entries.info.push(0);
        }
        close_length(&mut entries.info, 0, endian);
        Self { code, entries, has_functions, line_program: table.finish() }
    }
}

/// Appends the sections that `units` make together. The builder refuses a file in which their
/// offsets would wrap.
fn join(file: &mut Builder, units: &mut [Unit]) {
    let target = file.target;
    let endian = target.endian;
    let mut addresses = Vec::with_capacity(48 * units.len());
    let (mut info_len, mut lines_len, mut ranges_len) = (0, 0, 0);
    for Unit { code, entries, line_program, .. } in units.iter_mut() {
        put_addresses(&mut addresses, target, info_len, code);
        endian.set_u32(&mut entries.info, LINE_PROGRAM_AT, lines_len as u32);
        for &at in &entries.range_offsets {
            let own = endian.u32(&entries.info, at).unwrap_or(0);
            endian.set_u32(&mut entries.info, at, own.wrapping_add(ranges_len as u32));
        }
        info_len += entries.info.len();
        lines_len += line_program[0].len() + line_program[1].len();
        ranges_len += entries.ranges.len();
    }
    file.reserve(addresses.len() + info_len + lines_len + ranges_len);
    file.add_section(".debug_aranges", builder::data(1), &addresses);
    let has_functions = units.iter().any(|unit| unit.has_functions);
    file.add_section(".debug_abbrev", builder::data(1), encoding::abbreviations(has_functions));
    let programs = units.iter().flat_map(|unit| &unit.line_program);
    file.add_section_in_pieces(".debug_line", builder::data(1), programs.map(Vec::as_slice));
    if ranges_len > 0 {
        let ranges = units.iter().map(|unit| &unit.entries.ranges[..]);
        file.add_section_in_pieces(".debug_ranges", builder::data(1), ranges);
    }
    file.add_section_in_pieces(
        ".debug_info",
        builder::data(1),
        units.iter().map(|it| &it.entries.info[..]),
    );
}

/// A unit's entry in `.debug_aranges`, without which elfutils does not find it.
fn put_addresses(out: &mut Vec<u8>, target: Target, unit: usize, code: &Range<u64>) {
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
