//! What one pass over a file collects, before records are paired with their functions.

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroU64};

use super::fault_kinds::Fault;
use super::padding::Paddings;
use super::repeats::WithoutRepeats;
use super::{Faults, Format};
use crate::api::Counts;
use crate::format::jitdump::Move;
use crate::model::{
    DumpTime, EARLIEST_WALL_TIME, Function, History, Pid, SECOND, TimeUnit, Unload,
};
use crate::util::{Endian, limits};

/// A line record that has no function yet.
pub struct Table {
    pub offset: NonZeroU64,
    pub address: u64,
    /// How many functions come before it.
    pub after: u32,
}

#[derive(Default)]
pub struct Collector {
    pub endian: Option<Endian>,
    pub machine: Option<u32>,
    pub bfd_name: Option<Vec<u8>>,
    pub pid: Option<Pid>,
    pub header_mark: Option<u32>,
    pub header_time: DumpTime,
    pub history: History,
    pub functions: Vec<Function>,
    pub paddings: Paddings,
    pub tables: Vec<Table>,
    pub has_inline_trees: bool,
    /// The offset and true size of each line record that states a false one.
    pub table_sizes: Vec<(u64, usize)>,
    /// The offsets of the unwinding records that hold frames.
    pub unwinds: Vec<u64>,
    /// The offsets at which records were lost.
    pub damage: Vec<u64>,
    pub without_repeats: Option<WithoutRepeats>,
    pub counts: Counts,
    pub faults: Faults,
    holders: Holders,
}

/// Who was last at an address. Filled only once a move or an unload asks.
#[derive(Default)]
struct Holders {
    by_start: HashMap<u64, u32>,
    by_start_and_index: HashMap<(u64, u64), u32>,
    entered: usize,
}

impl Collector {
    pub fn new(unit: TimeUnit) -> Self {
        Self { history: History { unit, ..History::default() }, ..Self::default() }
    }

    pub fn of_empty_dump(format: Format) -> Self {
        let mut collector = Self::new(if format == Format::Oprofile {
            TimeUnit::Second
        } else {
            TimeUnit::Nanosecond
        });
        collector.faults.add(Fault::Empty, 0);
        collector
    }

    /// Completes the history, after the last record.
    pub fn finish(&mut self) {
        self.functions.shrink_to_fit();
        let history = &mut self.history;
        history.functions_before_damage.take_if(|before| *before == self.functions.len());
        let mut times = self.functions.iter().map(|function| function.time);
        let first = times.find(|&time| time != DumpTime(0)).unwrap_or(history.last_time);
        // Some runtimes put wall-clock microseconds in the header.
        let header = self.header_time.0;
        let is_microseconds =
            (EARLIEST_WALL_TIME / 1000..EARLIEST_WALL_TIME / 400).contains(&header);
        let leeway = if is_microseconds { 10 * SECOND } else { 3600 * SECOND };
        history.opened =
            (header != 0 && header.abs_diff(first.0) < leeway).then_some(self.header_time);
        history.first_time = first.min(history.opened.unwrap_or(first));
    }

    /// Adds `function` with this size and name length, unless they are out of bounds.
    pub fn load(&mut self, offset: usize, function: Function, size: u64, name_len: usize) -> bool {
        self.counts.functions += 1;
        let too_long = (name_len > limits::NAME_BYTES).then_some(Fault::NameOverLimit);
        if let Some(fault) = too_long.or_else(|| self.obstacle(function.start, size)) {
            self.faults.add(fault, offset as u64);
            // Its lines must not pass to the next function at this address.
            let after = self.functions.len() as u32;
            self.tables.pop_if(|table| table.address == function.start && table.after == after);
            return false;
        }
        self.functions.push(Function { size: size as u32, name_len: name_len as u32, ..function });
        true
    }

    fn obstacle(&self, start: u64, size: u64) -> Option<Fault> {
        match size {
            0 => Some(Fault::ZeroSize),
            _ if size > limits::CODE_BYTES => Some(Fault::CodeOverLimit),
            _ if start.checked_add(size).is_none() => Some(Fault::Wraps),
            _ if self.functions.len() >= limits::FUNCTIONS => Some(Fault::FunctionsOverLimit),
            _ => None,
        }
    }

    pub fn relocate(&mut self, offset: usize, time: DumpTime, moved: &Move) {
        let &Move { pid, tid, from, to, size, index } = moved;
        self.counts.moves += 1;
        self.enter_holders();
        let by_start = self.holders.by_start.get(&from);
        let same_size = by_start.filter(|&&at| u64::from(self.functions[at as usize].size) == size);
        let Some(&at) = self.holders.by_start_and_index.get(&(from, index)).or(same_size) else {
            return self.faults.add(Fault::MoveWithoutLoad, offset as u64);
        };
        let function = self.functions[at as usize];
        if let Some(fault) = self.obstacle(to, function.size.into()) {
            return self.faults.add(fault, offset as u64);
        }
        if self.holders.by_start.get(&from) == Some(&at) {
            self.holders.by_start.remove(&from);
        }
        let moved_from =
            NonZeroU32::new((self.functions.len() + function.distance_to_load()) as u32 - at);
        let pid = Some(Pid(pid));
        let tid = NonZeroU32::new(tid);
        self.functions.push(Function { start: to, time, pid, tid, moved_from, ..function });
    }

    pub fn unload(&mut self, offset: usize, time: DumpTime, address: u64) {
        self.counts.unloads += 1;
        self.enter_holders();
        match self.holders.by_start.remove(&address) {
            Some(at) => {
                let range = self.functions[at as usize].range();
                self.history.unloads.push(Unload { range, time, after: self.functions.len() });
            }
            None => self.faults.add(Fault::UnloadWithoutLoad, offset as u64),
        }
    }

    fn enter_holders(&mut self) {
        let holders = &mut self.holders;
        for (function, at) in self.functions[holders.entered..].iter().zip(holders.entered as u32..)
        {
            holders.by_start.insert(function.start, at);
            holders.by_start_and_index.insert((function.start, function.index), at);
        }
        holders.entered = self.functions.len();
    }

    pub fn table(&mut self, offset: usize, address: u64, rows: u64) {
        self.counts.line_tables += 1;
        if rows > limits::ROWS_PER_FUNCTION {
            self.faults.add(Fault::RowsOverLimit, offset as u64);
        } else if let Some(offset) = NonZeroU64::new(offset as u64).filter(|_| rows > 0) {
            self.tables.push(Table { offset, address, after: self.functions.len() as u32 });
        }
    }

    pub fn damaged(&mut self, offset: usize, len: usize) {
        self.faults.add_lost_bytes(Fault::Damage, offset as u64, len as u64);
        self.damage.push(offset as u64);
        self.history.functions_before_damage.get_or_insert(self.functions.len());
    }

    pub fn cut(&mut self, offset: usize, len: usize) {
        self.faults.add_lost_bytes(Fault::Cut, offset as u64, len as u64);
    }
}

/// Whether no records were lost between two offsets.
pub fn is_unbroken(damage: &[u64], one: u64, other: u64) -> bool {
    damage.partition_point(|&at| at < one) == damage.partition_point(|&at| at < other)
}
