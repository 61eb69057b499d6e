//! What every kind of dump and map is read into.

use std::num::{NonZeroU32, NonZeroU64};
use std::ops::Range;

use super::{DumpTime, EARLIEST_WALL_TIME, Pid};
use crate::format::eh_frame::Fde;

/// One piece of compiled code at one address. Its bytes stay in the source's mapped file, and it
/// holds only offsets, because there can be millions.
#[derive(Clone, Copy, Default)]
pub struct Function {
    pub start: u64,
    /// Never 0, and `start + size` does not wrap.
    pub size: u32,
    /// The runtime's number for it, which need not be unique.
    pub index: u64,
    /// When it was loaded or moved here.
    pub time: DumpTime,
    /// The process that the record names.
    pub pid: Option<Pid>,
    /// The thread that the record names.
    pub tid: Option<NonZeroU32>,
    pub name_len: u32,
    /// The code, if there is any, follows the name and its NUL.
    pub name_at: u64,
    /// The offset of its line record.
    pub lines_at: Option<NonZeroU64>,
    /// Its part of the source's list of unwinding entries.
    pub first_unwind_entry: u32,
    pub unwind_entries: u16,
    /// For the result of a move, how many functions earlier its load is.
    pub moved_from: Option<NonZeroU32>,
    pub has_code: bool,
    pub is_thumb: bool,
}

impl Function {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start + u64::from(self.size)
    }

    pub fn is_load(&self) -> bool {
        self.moved_from.is_none()
    }

    /// How many functions earlier its load is.
    pub fn distance_to_load(&self) -> usize {
        self.moved_from.map_or(0, |distance| distance.get() as usize)
    }
}

/// How to unwind `size` bytes from `offset` in a function.
pub struct UnwindEntry<'data> {
    pub offset: u32,
    pub size: u32,
    pub fde: Fde<'data>,
}

/// When the things in a dump or map happened, apart from its loads and moves.
#[derive(Default)]
pub struct History {
    pub unit: TimeUnit,
    /// The header's time, if it is on the records' clock.
    pub opened: Option<DumpTime>,
    /// When the file was begun, as far as it tells, and the highest time of any record.
    pub first_time: DumpTime,
    pub last_time: DumpTime,
    pub unloads: Vec<Unload>,
    /// How many functions come before the first lost record, if any come after it.
    pub functions_before_damage: Option<usize>,
    /// If the file was made by watching a map, when each function was last known to be absent.
    pub absent_at: Vec<DumpTime>,
}

impl History {
    pub fn is_on_wall_clock(&self) -> bool {
        self.first_time.0 >= EARLIEST_WALL_TIME && self.unit != TimeUnit::CounterTick
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TimeUnit {
    #[default]
    Nanosecond,
    CounterTick,
    /// Whole seconds of wall-clock time.
    Second,
    None,
}

pub struct Unload {
    pub range: Range<u64>,
    pub time: DumpTime,
    /// How many functions come before it.
    pub after: usize,
}
