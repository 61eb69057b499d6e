//! The entries of a compile unit that describe functions, and those inlined in them.

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::Member;
use super::encoding::{Abbreviation, put_string, put_unsigned};
use super::inlining::InlineTree;
use super::lines::{LineTable, Position};
use crate::model::{Inlined, Lines, Target};

/// Whether a symbol and a line table do not tell every reader enough about `member`.
///
/// Outside an executable section, GNU addr2line takes a symbol's first byte for its declaration,
/// and looks for an entry instead of a row (`_bfd_dwarf2_find_nearest_line`).
pub fn needs_entry(member: &Member, lines: &Lines) -> bool {
    member.code.is_none() || member.generation > 0 || !lines.inlined.is_empty()
}

/// A unit's share of `.debug_info` and `.debug_ranges`.
#[derive(Default)]
pub struct Entries {
    pub info: Vec<u8>,
    pub ranges: Vec<u8>,
    /// Where `info` holds an offset into `ranges`.
    pub range_offsets: Vec<usize>,
}

pub struct Functions<'a> {
    pub entries: Entries,
    target: Target,
    /// The unit's first address, from which its ranges count.
    start: u64,
    /// The offset of the entry that all inlined copies of a function refer to, by its name.
    origins: FxHashMap<&'a [u8], u32>,
    /// These two are of the member that was added last, and are kept for their memory.
    tree: InlineTree,
    origin_of_call: Vec<u32>,
}

/// The compiled function whose inlined calls are being written.
struct Root<'a> {
    lines: &'a Lines,
    address: u64,
    declared: Position,
    generation: u16,
}

impl<'a> Functions<'a> {
    /// `info` holds the unit's header and its own entry.
    pub fn new(info: Vec<u8>, target: Target, start: u64) -> Self {
        Self {
            entries: Entries { info, ..Entries::default() },
            target,
            start,
            origins: FxHashMap::default(),
            tree: InlineTree::default(),
            origin_of_call: Vec::new(),
        }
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
        self.tree.fill(lines, member.size);
        self.origin_of_call.clear();
        for (index, inlined) in lines.inlined.iter().enumerate() {
            let origin = if self.tree.has_code(index) { self.origin(inlined, table) } else { 0 };
            self.origin_of_call.push(origin);
        }
        let declared = if member.code.is_none() { first } else { first_own_line(lines, table) };
        let first_call = self.tree.first_call;
        let info = &mut self.entries.info;
        info.push(Abbreviation::Function.code(first_call.is_some()));
        put_string(info, &member.name);
        put_position(info, declared);
        put_unsigned(info, member.generation);
        self.target.endian.put_address(info, self.target.address_size(), address);
        put_unsigned(info, member.size);
        if let Some(first_call) = first_call {
            let root = Root { lines, address, declared, generation: member.generation };
            self.add_calls(first_call, &root, table);
        }
    }

    /// Adds the call at `first` and its later siblings, each with the calls inside it.
    fn add_calls(&mut self, first: usize, root: &Root, table: &mut LineTable) {
        let mut next = Some(first);
        while let Some(index) = next {
            self.add_call(index, root, table);
            if let Some(child) = self.tree.calls[index].first_child {
                self.add_calls(child, root, table);
            }
            next = self.tree.calls[index].next_sibling;
        }
        self.entries.info.push(0);
    }

    fn add_call(&mut self, index: usize, root: &Root, table: &mut LineTable) {
        let call = &self.tree.calls[index];
        let Entries { info, ranges, range_offsets } = &mut self.entries;
        let (endian, address_size) = (self.target.endian, self.target.address_size());
        info.push(Abbreviation::InlinedCall.code(call.first_child.is_some()));
        endian.put_u32(info, self.origin_of_call[index]);
        range_offsets.push(info.len());
        endian.put_u32(info, ranges.len() as u32);
        // hotspot tells the copies of a function apart by this address.
        endian.put_address(info, address_size, root.address + u64::from(self.tree.entry(index)));
        let site = match (call.site.file, call.parent) {
            (Some(file), _) => table.position(Some(file), call.site.line),
            (None, Some(parent)) => table.position(root.lines.inlined[parent].file, None),
            (None, None) => Position { line: 0, ..root.declared },
        };
        put_position(info, site);
        let column = call.site.column.map_or(0, u32::from);
        put_unsigned(info, if root.generation > 0 { root.generation.into() } else { column });
        put_unsigned(info, root.generation);

        let offset = root.address - self.start;
        for range in self.tree.ranges(index) {
            endian.put_address(ranges, address_size, offset + u64::from(range.start));
            endian.put_address(ranges, address_size, offset + u64::from(range.end));
        }
        ranges.resize(ranges.len() + 2 * usize::from(address_size), 0);
    }

    fn origin(&mut self, inlined: &'a Inlined, table: &mut LineTable) -> u32 {
        let info = &mut self.entries.info;
        *self.origins.entry(&inlined.name).or_insert_with(|| {
            let offset = info.len() as u32;
            info.push(Abbreviation::Origin.code(false));
            put_string(info, &inlined.name);
            put_position(info, table.position(inlined.file, inlined.line));
            put_unsigned(info, dw::DW_INL_inlined.0);
            offset
        })
    }
}

fn first_own_line(lines: &Lines, table: &mut LineTable) -> Position {
    match lines.rows.iter().find(|row| row.inlined.is_none() && row.line.is_some()) {
        Some(row) => table.position(row.file, row.line),
        None => table.position(None, None),
    }
}

fn put_position(out: &mut Vec<u8>, position: Position) {
    put_unsigned(out, position.file);
    put_unsigned(out, position.line);
}
