//! Debugging information, as compile units of DWARF 4.

use std::ops::Range;

use gimli::write::{Address, AttributeValue, DwarfUnit, Sections, Writer};
use gimli::{Encoding, Format, RunTimeEndian, constants as dw};
use rayon::prelude::*;

use super::builder::Builder;
use super::fragment::{self, Fragment};
use super::functions::{Functions, needs_entry};
use super::lines::{LineTable, UNKNOWN_FILE};
use super::{Arrangement, LinesOf, Member, builder};
use crate::model::{Lines, Target};
use crate::util::Endian;

/// A reader decodes a whole unit to answer for one address, and perf gives addr2line one second.
const MEMBERS_PER_UNIT: usize = 64;

/// Describes `members`, if there is anything to say of one besides its name.
pub(super) fn add(
    file: &mut Builder,
    members: &[Member],
    lines_of: &LinesOf,
    arrangement: &Arrangement,
) -> gimli::write::Result<()> {
    if members.iter().all(|member| !member.has_lines && member.generation == 0) {
        return Ok(());
    }
    let target = file.target;
    let encoding =
        Encoding { format: Format::Dwarf32, version: 4, address_size: target.address_size() };
    let endian =
        if target.endian == Endian::Big { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let mut all = Vec::new();
    let mut ranges = Vec::with_capacity(48);
    let mut unit_offset = 0;
    for base in std::iter::once(arrangement.base).chain(arrangement.second_base) {
        let write = |(number, members): (usize, &[Member])| {
            let first = number * MEMBERS_PER_UNIT;
            let lines: Vec<_> = (first..first + members.len()).map(lines_of).collect();
            let mut sections = Sections::new(Fragment::new(endian));
            unit(encoding, members, &lines, base).write(&mut sections).map(|()| sections)
        };
        let units: Vec<_> =
            members.par_chunks(MEMBERS_PER_UNIT).enumerate().with_max_len(4).map(write).collect();
        for (members, sections) in members.chunks(MEMBERS_PER_UNIT).zip(units) {
            let sections = sections?;
            put_range(&mut ranges, target, unit_offset, &code_of(members, base));
            unit_offset += sections.debug_info.len();
            all.push(sections);
        }
    }
    file.add_section(".debug_aranges", builder::data(1), &ranges);
    fragment::join(file, all)
}

fn code_of(members: &[Member], base: u64) -> Range<u64> {
    base + members[0].offset..base + members[members.len() - 1].end()
}

fn unit(encoding: Encoding, members: &[Member], lines: &[Lines], base: u64) -> DwarfUnit {
    let code = code_of(members, base);
    let mut dwarf = DwarfUnit::new(encoding);
    let name = lines.iter().find_map(|lines| lines.files.first());
    let root = dwarf.unit.get_mut(dwarf.unit.root());
    root.set(dw::DW_AT_name, AttributeValue::String(name.map_or(UNKNOWN_FILE, |it| it).to_vec()));
    // GNU addr2line believes an entry's name only in a language that mangles none (`non_mangled`).
    root.set(dw::DW_AT_language, AttributeValue::Language(dw::DW_LANG_C));
    // LLVM finds no line in a unit that does not state its addresses.
    root.set(dw::DW_AT_low_pc, AttributeValue::Address(Address::Constant(code.start)));
    root.set(dw::DW_AT_high_pc, AttributeValue::Udata(code.end - code.start));

    let mut table = LineTable::new(encoding);
    let mut functions = Functions::new(&mut dwarf.unit, code.start);
    for (member, lines) in members.iter().zip(lines) {
        let address = base + member.offset;
        let first = table.add(member, lines, address);
        if needs_entry(member, lines) {
            functions.add(member, lines, address, first, &mut table);
        }
    }
    dwarf.unit.line_program = table.program;
    dwarf
}

/// A unit's entry in `.debug_aranges`, without which elfutils does not find it. gimli writes none.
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
