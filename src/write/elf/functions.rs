//! The entries of a compile unit that describe functions, and those inlined in them.

use gimli::constants as dw;
use gimli::write::{
    Address, AttributeValue, DebuggingInformationEntry, Range, RangeList, Unit, UnitEntryId,
};
use rustc_hash::FxHashMap;

use super::Member;
use super::inlining::{self, InlinedCall};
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

        if lines.inlined.is_empty() {
            return;
        }
        // A call that has no code gets no entry, and neither does any call inside it.
        let mut entries: Vec<Option<UnitEntryId>> = Vec::with_capacity(lines.inlined.len());
        for (inlined, call) in lines.inlined.iter().zip(inlining::calls(lines, member.size)) {
            if call.ranges.is_empty() {
                entries.push(None);
                continue;
            }
            let origin = self.origin(inlined, table);
            let site = match (call.site.file, call.parent) {
                (Some(file), _) => table.position(Some(file), call.site.line),
                (None, Some(parent)) => table.position(lines.inlined[parent].file, None),
                (None, None) => Position { line: 0, ..declared },
            };
            let caller = call.parent.and_then(|parent| entries[parent]).unwrap_or(function);
            let id = self.add_call(caller, origin, &call, address);
            let entry = self.unit.get_mut(id);
            entry.set(dw::DW_AT_call_file, AttributeValue::FileIndex(Some(site.file)));
            entry.set(dw::DW_AT_call_line, AttributeValue::Udata(site.line.into()));
            if let Some(column) = call.site.column {
                entry.set(dw::DW_AT_call_column, AttributeValue::Udata(column.get().into()));
            }
            set_generation(entry, dw::DW_AT_call_column, member);
            set_generation(entry, dw::DW_AT_decl_column, member);
            entries.push(Some(id));
        }
    }

    /// Adds the entry of a call that has code, in a compiled function at `address`.
    fn add_call(
        &mut self,
        caller: UnitEntryId,
        origin: UnitEntryId,
        call: &InlinedCall,
        address: u64,
    ) -> UnitEntryId {
        let offset = address - self.start;
        let ranges = call.ranges.iter().map(|range| Range::OffsetPair {
            begin: offset + u64::from(range.start),
            end: offset + u64::from(range.end),
        });
        let ranges = self.unit.ranges.add(RangeList(ranges.collect()));
        let id = self.unit.add(caller, dw::DW_TAG_inlined_subroutine);
        let entry = self.unit.get_mut(id);
        entry.set(dw::DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
        entry.set(dw::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
        // hotspot tells the copies of a function apart by this address.
        let entered = address + u64::from(call.first_own_byte.unwrap_or(call.ranges[0].start));
        entry.set(dw::DW_AT_entry_pc, AttributeValue::Address(Address::Constant(entered)));
        id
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
