//! Gives each line record to the load at its address.

use std::collections::HashMap;

use super::collector::{Table, is_unbroken};
use super::fault_kinds::Fault;
use super::{Faults, Format, JitFile};
use crate::model::Function;

/// How far past its function a table can reach, as some runtimes write every row too high.
const OVERHANG: u64 = 0x40;

pub fn attach_lines(
    file: &JitFile,
    functions: &mut [Function],
    tables: &[Table],
    damage: &[u64],
    faults: &mut Faults,
) {
    if tables.is_empty() {
        return;
    }
    let mut pairing =
        Pairing { file, functions, tables, damage, is_taken: vec![false; tables.len()] };
    let mut side = pairing.usual_side();
    pairing.pair_by_address(side);
    if !pairing.is_taken.contains(&true) && !faults.has(Fault::Cut) {
        let other = if side == Side::Leads { Side::Trails } else { Side::Leads };
        pairing.pair_by_address(other);
        if pairing.is_taken.contains(&true) {
            side = other;
        }
    }
    for (at, table) in tables.iter().enumerate() {
        if !pairing.is_taken[at] && !pairing.pair_by_rows(at, side) {
            faults.add(Fault::LinesWithoutLoad, table.offset.get());
        } else if file.format == Format::Jitdump && !pairing.is_just_before_its_load(table) {
            faults.add(Fault::LinesOutOfPlace, table.offset.get());
        }
    }
}

/// Where a dump puts its line records. An address can be reused, so this decides whose they are.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Leads,
    Trails,
}

struct Pairing<'a> {
    file: &'a JitFile,
    functions: &'a mut [Function],
    tables: &'a [Table],
    damage: &'a [u64],
    is_taken: Vec<bool>,
}

impl Pairing<'_> {
    /// The load next to `table`, if it is to be that load's.
    fn neighbour(&self, table: &Table, side: Side) -> Option<usize> {
        let at = (table.after as usize).checked_sub(usize::from(side == Side::Trails))?;
        (self.functions.get(at)?.is_load()).then_some(at)
    }

    fn usual_side(&self) -> Side {
        let votes = |side| {
            let matches = |table: &&Table| {
                let address = self.file.code_address(table.address);
                self.neighbour(table, side).is_some_and(|at| self.functions[at].start == address)
            };
            self.tables.iter().filter(matches).count()
        };
        let by_format = usize::from(self.file.format == Format::Oprofile);
        if votes(Side::Trails) + by_format > votes(Side::Leads) {
            Side::Trails
        } else {
            Side::Leads
        }
    }

    /// Walks so that each table is met before its load, which means backwards if tables trail.
    fn pair_by_address(&mut self, side: Side) {
        let nth = |step: usize, len: usize| if side == Side::Leads { step } else { len - 1 - step };
        let mut waiting = HashMap::new();
        let tables = self.tables;
        let mut unmet = (0..tables.len()).map(|step| nth(step, tables.len())).peekable();
        for step in 0..self.functions.len() {
            let at = nth(step, self.functions.len());
            let Function { start, moved_from, .. } = self.functions[at];
            if moved_from.is_some() {
                continue;
            }
            let mut own = if waiting.is_empty() { None } else { waiting.remove(&start) };
            let is_met =
                |&table: &usize| (tables[table].after as usize <= at) == (side == Side::Leads);
            while let Some(table) = unmet.next_if(is_met) {
                match self.file.code_address(tables[table].address) {
                    address if address == start => own = Some(table),
                    address => waiting.extend([(address, table)]),
                }
            }
            if let Some(table) = own {
                self.pair(table, at);
            }
        }
    }

    /// For a record that names another address than its load does, such as a writable alias.
    fn pair_by_rows(&mut self, table: usize, side: Side) -> bool {
        let neighbour = self.neighbour(&self.tables[table], side);
        let Some(at) = neighbour.filter(|&at| self.functions[at].lines_at.is_none()) else {
            return false;
        };
        let range = self.functions[at].range();
        let mut lowest = u64::MAX;
        let mut highest = 0;
        self.file.each_row(self.tables[table].offset, |row| {
            lowest = lowest.min(row.address);
            highest = highest.max(row.address);
        });
        range.contains(&lowest)
            && highest <= range.end.saturating_add(OVERHANG)
            && self.pair(table, at)
    }

    fn pair(&mut self, table: usize, at: usize) -> bool {
        let offset = self.tables[table].offset;
        let function = &mut self.functions[at];
        self.is_taken[table] = is_unbroken(self.damage, offset.get(), function.name_at);
        if self.is_taken[table] {
            function.lines_at = Some(offset);
        }
        self.is_taken[table]
    }

    fn is_just_before_its_load(&self, table: &Table) -> bool {
        let next =
            self.functions[table.after as usize..].iter().take(64).find(|next| next.is_load());
        next.is_some_and(|next| next.lines_at == Some(table.offset))
    }
}
