//! The entries of a compile unit that describe functions, and those inlined in them.

use gimli::constants as dw;
use gimli::write::{
    Address, AttributeValue, DebuggingInformationEntry, Range, RangeList, Unit, UnitEntryId,
};
use rustc_hash::FxHashMap;

use super::Member;
use super::lines::{LineTable, Position};
use crate::model::{Inlined, Lines};

/// Whether a symbol and a line table do not tell every reader enough about `member`.
///
/// Outside an executable section, GNU addr2line takes a symbol's first byte for its declaration,
/// and looks for an entry instead of a row (`_bfd_dwarf2_find_nearest_line`).
pub fn needs_entry(member: &Member, lines: &Lines) -> bool {
    member.code.is_none() || member.generation > 0 || !lines.inlined.is_empty()
}

pub struct Functions<'unit, 'a> {
    unit: &'unit mut Unit,
    /// The unit's first address, from which its ranges count.
    start: u64,
    /// The entry that all inlined copies of a function refer to, by its name.
    origins: FxHashMap<&'a [u8], UnitEntryId>,
}

impl<'unit, 'a> Functions<'unit, 'a> {
    pub fn new(unit: &'unit mut Unit, start: u64) -> Self {
        Self { unit, start, origins: FxHashMap::default() }
    }

    /// Describes the member that `table` was given last, whose first byte is at `first`.
    pub fn add(
        &mut self,
        member: &Member,
        lines: &'a Lines,
        address: u64,
        first: Position,
        table: &mut LineTable,
    ) {
        let own_row = lines.rows.iter().find(|row| row.inlined.is_none() && row.line.is_some());
        let declared = match own_row {
            _ if member.code.is_none() => first,
            Some(row) => table.position(row.file, row.line),
            None => table.position(None, None),
        };
        let function = self.add_declaration(&member.name, declared);
        let entry = self.unit.get_mut(function);
        entry.set(dw::DW_AT_low_pc, AttributeValue::Address(Address::Constant(address)));
        entry.set(dw::DW_AT_high_pc, AttributeValue::Udata(member.size.into()));
        set_generation(entry, dw::DW_AT_decl_column, member);

        let all_ranges = inlined_ranges(member, lines, address - self.start);
        for (inlined, ranges) in lines.inlined.iter().zip(all_ranges) {
            let Some(&Range::OffsetPair { begin, .. }) = ranges.first() else { continue };
            let origin = self.origin(inlined, table);
            let ranges = self.unit.ranges.add(RangeList(ranges));
            let copy = self.unit.add(function, dw::DW_TAG_inlined_subroutine);
            let entry = self.unit.get_mut(copy);
            entry.set(dw::DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
            entry.set(dw::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
            // hotspot tells the copies of a function apart by this address.
            let first_byte = Address::Constant(self.start + begin);
            entry.set(dw::DW_AT_entry_pc, AttributeValue::Address(first_byte));
            // No runtime tells the line of the call, and 0 says so.
            entry.set(dw::DW_AT_call_file, AttributeValue::FileIndex(Some(declared.file)));
            entry.set(dw::DW_AT_call_line, AttributeValue::Udata(0));
            set_generation(entry, dw::DW_AT_call_column, member);
            set_generation(entry, dw::DW_AT_decl_column, member);
        }
    }

    fn origin(&mut self, inlined: &'a Inlined, table: &mut LineTable) -> UnitEntryId {
        if let Some(&known) = self.origins.get(&inlined.name[..]) {
            return known;
        }
        let origin =
            self.add_declaration(&inlined.name, table.position(inlined.file, inlined.line));
        self.unit.get_mut(origin).set(dw::DW_AT_inline, AttributeValue::Inline(dw::DW_INL_inlined));
        self.origins.insert(&inlined.name, origin);
        origin
    }

    fn add_declaration(&mut self, name: &[u8], position: Position) -> UnitEntryId {
        let id = self.unit.add(self.unit.root(), dw::DW_TAG_subprogram);
        let entry = self.unit.get_mut(id);
        entry.set(dw::DW_AT_name, AttributeValue::String(name.to_vec()));
        entry.set(dw::DW_AT_decl_file, AttributeValue::FileIndex(Some(position.file)));
        entry.set(dw::DW_AT_decl_line, AttributeValue::Udata(position.line.into()));
        id
    }
}

fn set_generation(entry: &mut DebuggingInformationEntry, column: dw::DwAt, member: &Member) {
    if member.generation > 0 {
        entry.set(column, AttributeValue::Udata(member.generation.into()));
    }
}

/// The code of each inlined function, for a member that lies at `offset` in its unit.
fn inlined_ranges(member: &Member, lines: &Lines, offset: u64) -> Vec<Vec<Range>> {
    let mut ranges = vec![Vec::new(); lines.inlined.len()];
    let mut runs = lines.rows.chunk_by(|a, b| a.inlined == b.inlined).peekable();
    while let Some(run) = runs.next() {
        let end = runs.peek().map_or(member.size, |next| next[0].offset);
        if let Some(ranges) = run[0].inlined.and_then(|index| ranges.get_mut(index as usize)) {
            let begin = offset + u64::from(run[0].offset);
            ranges.push(Range::OffsetPair { begin, end: offset + u64::from(end) });
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::num::NonZeroU32;

    use super::*;
    use crate::model::{Row, Target};
    use crate::util::Endian;
    use crate::write::elf::{Contents, ElfFile, Kind, first_offset};

    const ADDRESS: u64 = 0x7f00_0000_1234;

    #[test]
    fn an_independent_reader_finds_each_inlined_function_inside_the_compiled_one() {
        let row = |offset, file, line, inlined| Row {
            offset,
            file: Some(file),
            line: NonZeroU32::new(line),
            column: None,
            inlined,
        };
        let inlined = |name: &str| Inlined {
            name: name.into(),
            file: Some(1),
            line: None,
            parent: None,
            call: Default::default(),
        };
        let lines = Lines {
            files: vec![b"/main.js".into(), b"/lib.js".into()],
            rows: vec![
                row(0, 0, 3, None),
                row(4, 1, 20, Some(1)),
                row(8, 1, 20, Some(2)),
                row(12, 0, 4, None),
                row(16, 1, 21, Some(1)),
            ],
            inlined: vec![inlined("unused"), inlined("first"), inlined("second")],
        };
        let members = [Member {
            offset: first_offset(true),
            address: ADDRESS,
            size: 20,
            name: b"outer".into(),
            code: Some(&[0x90; 20]),
            is_thumb: false,
            generation: 0,
            has_lines: true,
            unwind_entries: Vec::new(),
        }];
        let target = Target { machine: 62, is_64: true, endian: Endian::Little };
        let lines_of = &|_| lines.clone();
        let contents = Contents { target, members: &members, lines_of, neighbours: &[] };
        let built = ElfFile::build(&Kind::Single { number: 0 }, &contents).unwrap();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(built.as_bytes().unwrap()).unwrap();

        let reader = addr2line::Loader::new(file.path()).unwrap();
        let frames_at = |offset: u64| {
            let mut frames = reader.find_frames(ADDRESS + offset).unwrap();
            let mut found = Vec::new();
            while let Some(frame) = frames.next().unwrap() {
                let position = frame.location.unwrap();
                let name = frame.function.unwrap().raw_name().unwrap().into_owned();
                let line = position.line.unwrap_or(0);
                found.push(format!("{name} {}:{line}", position.file.unwrap()));
            }
            found
        };
        assert_eq!(frames_at(3), ["outer /main.js:3"]);
        assert_eq!(frames_at(4), ["first /lib.js:20", "outer /main.js:0"]);
        assert_eq!(frames_at(11), ["second /lib.js:20", "outer /main.js:0"]);
        assert_eq!(frames_at(12), ["outer /main.js:4"]);
        assert_eq!(frames_at(19), ["first /lib.js:21", "outer /main.js:0"]);
    }
}
