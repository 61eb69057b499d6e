//! Debugging information, as compile units of DWARF 4.

use std::io;
use std::ops::Range;

use gimli::write::{Address, AttributeValue, DwarfUnit, EndianVec, Sections};
use gimli::{Encoding, Format, RunTimeEndian, constants as dw};

use super::builder::Builder;
use super::functions::{Functions, needs_entry};
use super::lines::{LineTable, UNKNOWN_FILE};
use super::{Arrangement, Member, builder};
use crate::model::Target;
use crate::util::Endian;

/// A reader decodes a whole unit to answer for one address, and perf gives addr2line one second.
const MEMBERS_PER_UNIT: usize = 64;

/// Describes `members`, if there is anything to say of one besides its name.
pub(super) fn add(
    file: &mut Builder,
    members: &[Member],
    arrangement: &Arrangement,
) -> io::Result<()> {
    if members.iter().all(|member| member.lines.rows.is_empty() && member.generation == 0) {
        return Ok(());
    }
    let target = file.target;
    let encoding =
        Encoding { format: Format::Dwarf32, version: 4, address_size: target.address_size() };
    let endian =
        if target.endian == Endian::Big { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let mut sections = Sections::new(EndianVec::new(endian));
    let mut ranges = Vec::with_capacity(48);
    for base in std::iter::once(arrangement.base).chain(arrangement.second_base) {
        for members in members.chunks(MEMBERS_PER_UNIT) {
            let code = base + members[0].offset..base + members[members.len() - 1].end();
            put_range(&mut ranges, target, sections.debug_info.offset().0, &code);
            unit(encoding, members, base, &code).write(&mut sections).map_err(io::Error::other)?;
        }
    }
    file.add_section(".debug_aranges", builder::data(1), &ranges);
    sections.for_each(|id, contents| {
        if !contents.slice().is_empty() {
            file.add_section(id.name(), builder::data(1), contents.slice());
        }
        Ok(())
    })
}

fn unit(encoding: Encoding, members: &[Member], base: u64, code: &Range<u64>) -> DwarfUnit {
    let mut dwarf = DwarfUnit::new(encoding);
    let name = members.iter().find_map(|member| member.lines.files.first());
    let root = dwarf.unit.get_mut(dwarf.unit.root());
    root.set(dw::DW_AT_name, AttributeValue::String(name.map_or(UNKNOWN_FILE, |it| it).to_vec()));
    // GNU addr2line believes an entry's name only in a language that mangles none (`non_mangled`).
    root.set(dw::DW_AT_language, AttributeValue::Language(dw::DW_LANG_C));
    // LLVM finds no line in a unit that does not state its addresses.
    root.set(dw::DW_AT_low_pc, AttributeValue::Address(Address::Constant(code.start)));
    root.set(dw::DW_AT_high_pc, AttributeValue::Udata(code.end - code.start));

    let mut table = LineTable::new(encoding);
    let mut functions = Functions::new(&mut dwarf.unit, code.start);
    for member in members {
        let address = base + member.offset;
        let first = table.add(member, address);
        if needs_entry(member) {
            functions.add(member, address, first, &mut table);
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
