//! An event's attributes, and the layout that they give its samples and record trailers.

use super::{Bytes, Endian};

/// The bits of `sample_type`.
pub mod field {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const CGROUP: u64 = 1 << 21;
    pub const DATA_PAGE_SIZE: u64 = 1 << 22;
    pub const CODE_PAGE_SIZE: u64 = 1 << 23;

    /// What `perf record -g` asks for.
    pub const USUAL: u64 = IP | TID | TIME | CALLCHAIN | PERIOD;
}

const CONTEXT_USER: u64 = -512_i64 as u64;
const FORMAT_TIME_ENABLED: u64 = 1;
const FORMAT_TIME_RUNNING: u64 = 2;
const FORMAT_ID: u64 = 4;
const FORMAT_GROUP: u64 = 8;
const FORMAT_LOST: u64 = 16;
const BRANCH_ANY: u64 = 1 << 3;
const BRANCH_HW_INDEX: u64 = 1 << 17;

#[derive(Clone, Debug)]
pub struct Event {
    /// Bits of [`field`]. Among several events, each needs `IDENTIFIER`, or all `ID` in one place.
    pub sample_type: u64,
    pub read_format: u64,
    pub sample_id_all: bool,
    /// The mask of both `REGS_USER` and `REGS_INTR`.
    pub registers: u64,
    pub has_branch_index: bool,
    /// `type` and `config`; the default is cpu-clock.
    pub source: (u32, u64),
}

impl Default for Event {
    fn default() -> Self {
        Self::new(field::USUAL)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// An index into the layout's events.
    pub event: usize,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub ip: u64,
    pub callers: Vec<u64>,
    /// From and to.
    pub branches: Vec<(u64, u64)>,
    /// In the order of the event's mask; missing ones are 0.
    pub registers: Vec<u64>,
    pub stack: Vec<u8>,
    pub raw: Vec<u8>,
}

impl Sample {
    pub fn new(pid: u32, time: u64, ip: u64) -> Self {
        Self { pid, tid: pid, time, ip, ..Self::default() }
    }
}

impl Event {
    pub fn new(sample_type: u64) -> Self {
        Self {
            sample_type,
            read_format: FORMAT_ID,
            sample_id_all: true,
            // x86-64's frame pointer, stack pointer and instruction pointer.
            registers: 0b111 << 6,
            has_branch_index: false,
            source: (1, 0),
        }
    }

    /// The sample id of the event at `index`.
    pub fn id(index: usize) -> u64 {
        100 + index as u64
    }

    fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    pub fn attributes(&self, endian: Endian, clock: Option<u32>, size: usize) -> Vec<u8> {
        let (mmap, comm, task, sample_id_all, mmap2, comm_exec, use_clockid) =
            (8, 9, 13, 18, 23, 24, 25);
        let mut flags = [mmap, comm, task, mmap2, comm_exec].iter().map(|bit| 1 << bit).sum();
        flags |= u64::from(self.sample_id_all) << sample_id_all;
        flags |= u64::from(clock.is_some()) << use_clockid;
        // Big-endian compilers fill a bit field from its top.
        let flags: u64 = if endian == Endian::Big { u64::reverse_bits(flags) } else { flags };
        let when = |field, value: u64| if self.has(field) { value } else { 0 };
        let branch_type = BRANCH_ANY | if self.has_branch_index { BRANCH_HW_INDEX } else { 0 };

        let mut out = Bytes::new(endian);
        out.u32(self.source.0).u32(size as u32).u64(self.source.1).u64(1);
        out.u64s(&[self.sample_type, self.read_format, flags, 0, 0, 0]);
        out.u64(when(field::BRANCH_STACK, branch_type)).u64(when(field::REGS_USER, self.registers));
        out.u32(when(field::STACK_USER, 8192) as u32).u32(clock.unwrap_or(0));
        let mut bytes = out.u64(when(field::REGS_INTR, self.registers)).done();
        bytes.resize(size, 0);
        bytes
    }

    /// Appends those of `fields`, each eight bytes wide, that this event has.
    fn plain_fields(&self, out: &mut Bytes, sample: &Sample, fields: &[u64]) {
        for &field in fields.iter().filter(|field| self.has(**field)) {
            match field {
                field::IP => out.u64(sample.ip),
                field::TID => out.u32(sample.pid).u32(sample.tid),
                field::TIME => out.u64(sample.time),
                field::ID | field::STREAM_ID | field::IDENTIFIER => out.u64(Self::id(sample.event)),
                field::PERIOD => out.u64(1),
                _ => out.u64(0),
            };
        }
    }

    pub(super) fn trailer(&self, endian: Endian, origin: &Sample) -> Vec<u8> {
        use field::*;
        let mut out = Bytes::new(endian);
        if self.sample_id_all {
            self.plain_fields(&mut out, origin, &[TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER]);
        }
        out.done()
    }

    /// `count` is the counter's value; perf drops a `READ` sample unless it has risen.
    pub(super) fn sample(&self, endian: Endian, sample: &Sample, count: u64) -> Vec<u8> {
        use field::*;
        let mut out = Bytes::new(endian);
        let leading = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD];
        self.plain_fields(&mut out, sample, &leading);
        if self.has(READ) {
            self.counter(&mut out, Self::id(sample.event), count);
        }
        if self.has(CALLCHAIN) {
            out.u64(2 + sample.callers.len() as u64).u64(CONTEXT_USER);
            out.u64(sample.ip).u64s(&sample.callers);
        }
        if self.has(RAW) {
            let size = (sample.raw.len() + 4).next_multiple_of(8) - 4;
            out.u32(size as u32).raw(&sample.raw).pad(8);
        }
        if self.has(BRANCH_STACK) {
            out.u64(sample.branches.len() as u64);
            if self.has_branch_index {
                out.u64(0);
            }
            for &(from, to) in &sample.branches {
                out.u64s(&[from, to, 0]);
            }
        }
        if self.has(REGS_USER) {
            self.saved_registers(&mut out, sample);
        }
        if self.has(STACK_USER) {
            let size = sample.stack.len().next_multiple_of(8) as u64;
            out.u64(size).raw(&sample.stack).pad(8);
            if size > 0 {
                out.u64(size);
            }
        }
        self.plain_fields(&mut out, sample, &[WEIGHT, DATA_SRC, TRANSACTION]);
        if self.has(REGS_INTR) {
            self.saved_registers(&mut out, sample);
        }
        self.plain_fields(&mut out, sample, &[PHYS_ADDR, CGROUP, DATA_PAGE_SIZE, CODE_PAGE_SIZE]);
        out.done()
    }

    fn counter(&self, out: &mut Bytes, id: u64, count: u64) {
        let is_group = self.read_format & FORMAT_GROUP != 0;
        out.u64(if is_group { 1 } else { count });
        for (bit, value) in [
            (FORMAT_TIME_ENABLED, count),
            (FORMAT_TIME_RUNNING, count),
            (FORMAT_GROUP, count),
            (FORMAT_ID, id),
            (FORMAT_LOST, 0),
        ] {
            if self.read_format & bit != 0 {
                out.u64(value);
            }
        }
    }

    fn saved_registers(&self, out: &mut Bytes, sample: &Sample) {
        const ABI_64: u64 = 2;
        let mut values = sample.registers.clone();
        values.resize(self.registers.count_ones() as usize, 0);
        out.u64(ABI_64).u64s(&values);
    }
}
