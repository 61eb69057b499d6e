//! Gives each line record to the load at its address.

use std::collections::HashMap;

use super::draft::{Table, is_unbroken};
use super::fault_kinds::Fault;
use super::{Faults, Kind, Listing, bias, lines};
use crate::code::Function;

pub fn attach_lines(
    listing: &Listing,
    functions: &mut [Function],
    tables: &[Table],
    damage: &[u64],
    faults: &mut Faults,
) {
    if tables.is_empty() {
        return;
    }
    let mut pairing =
        Pairing { listing, functions, tables, damage, is_taken: vec![false; tables.len()] };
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
            faults.add(Fault::LinesWithoutLoad, table.offset);
        } else if listing.kind == Kind::Jitdump && !pairing.is_just_before_its_load(table) {
            faults.add(Fault::LinesOutOfPlace, table.offset);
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
    listing: &'a Listing,
    functions: &'a mut [Function],
    tables: &'a [Table],
    damage: &'a [u64],
    is_taken: Vec<bool>,
}

impl Pairing<'_> {
    /// The load next to `table`, if it is to be that load's.
    fn neighbour(&self, table: &Table, side: Side) -> Option<usize> {
        let at = (table.after as usize).checked_sub(usize::from(side == Side::Trails))?;
        (self.functions.get(at)?.moved_from == 0).then_some(at)
    }

    fn usual_side(&self) -> Side {
        let votes = |side| {
            let matches = |table: &&Table| {
                let address = self.listing.code_address(table.address);
                self.neighbour(table, side).is_some_and(|at| self.functions[at].start == address)
            };
            self.tables.iter().filter(matches).count()
        };
        let by_format = usize::from(self.listing.kind == Kind::Oprofile);
        if votes(Side::Trails) + by_format > votes(Side::Leads) {
            Side::Trails
        } else {
            Side::Leads
        }
    }

    /// Walks so that each table is met before its load, which means backwards if tables trail.
    fn pair_by_address(&mut self, side: Side) {
        let nth = |step: usize, len: usize| if side == Side::Leads { step } else { len - 1 - step };
        let (mut waiting, tables) = (HashMap::new(), self.tables);
        let mut unmet = (0..tables.len()).map(|step| nth(step, tables.len())).peekable();
        for step in 0..self.functions.len() {
            let at = nth(step, self.functions.len());
            let Function { start, moved_from, .. } = self.functions[at];
            if moved_from != 0 {
                continue;
            }
            let mut own = if waiting.is_empty() { None } else { waiting.remove(&start) };
            let is_met =
                |&table: &usize| (tables[table].after as usize <= at) == (side == Side::Leads);
            while let Some(table) = unmet.next_if(is_met) {
                match self.listing.code_address(tables[table].address) {
                    address if address == start => own = Some(table),
                    address => drop(waiting.insert(address, table)),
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
        let Some(at) = neighbour.filter(|&at| self.functions[at].lines_at == 0) else {
            return false;
        };
        let range = self.functions[at].range();
        let (mut lowest, mut highest) = (u64::MAX, 0);
        lines::each_row(self.listing, self.tables[table].offset, |row| {
            (lowest, highest) = (lowest.min(row.address), highest.max(row.address));
        });
        range.contains(&lowest)
            && highest <= range.end.saturating_add(bias::BIAS)
            && self.pair(table, at)
    }

    fn pair(&mut self, table: usize, at: usize) -> bool {
        let (offset, function) = (self.tables[table].offset, &mut self.functions[at]);
        self.is_taken[table] = is_unbroken(self.damage, offset, function.name_at);
        if self.is_taken[table] {
            function.lines_at = offset;
        }
        self.is_taken[table]
    }

    fn is_just_before_its_load(&self, table: &Table) -> bool {
        let next = self.functions[table.after as usize..]
            .iter()
            .take(64)
            .find(|next| next.moved_from == 0);
        next.is_some_and(|next| next.lines_at == table.offset)
    }
}
