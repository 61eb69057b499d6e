//! Samples, and every code address in them.

use super::event::{Layout, field};
use super::{Events, Record, kind};
use crate::util::{Cursor, Endian};

/// How surely an address in a sample is that of code that ran.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// From a call chain or a branch stack.
    Recorded,
    /// A saved register or stack word, which an unwinder may take for a return address.
    Possible,
}

pub struct Sample<'data> {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub time: Option<u64>,
    pub ip: Option<u64>,
    pub(super) endian: Endian,
    pub(super) layout: &'data Layout,
    /// The layout of the record, if this is the off-CPU sample within its raw field.
    pub(super) off_cpu_carrier: Option<&'data Layout>,
    /// The fields whose size varies.
    rest: &'data [u8],
}

/// The fields whose size varies, without their counts.
#[derive(Clone, Copy, Default)]
pub(super) struct Parts<'data> {
    pub chain: &'data [u8],
    pub raw: &'data [u8],
    branches: &'data [u8],
    registers: Registers<'data>,
    /// The bytes of the copy that are in use.
    pub stack: &'data [u8],
    is_stack_full: bool,
    /// The registers and the stack together, with their counts.
    pub user_state: &'data [u8],
}

/// What a sample holds of its thread's state in user space.
pub struct UserStack<'data> {
    /// The memory from the stack pointer up.
    pub bytes: &'data [u8],
    /// Whether the copy filled its room, so that the stack may go on beyond it.
    pub is_full: bool,
    pub is_32_bit: bool,
    registers: &'data [u8],
    saved: u64,
    endian: Endian,
}

impl UserStack<'_> {
    /// The value of the register that perf gives this number, if it was saved.
    #[inline]
    pub fn register(&self, number: u32) -> Option<u64> {
        let bit = 1u64.checked_shl(number)?;
        if self.saved & bit == 0 {
            return None;
        }
        self.endian.u64(self.registers, 8 * (self.saved & (bit - 1)).count_ones() as usize)
    }
}

#[derive(Clone, Copy, Default)]
struct Registers<'data> {
    /// The ordinary ones.
    values: &'data [u8],
    is_32_bit: bool,
}

impl<'data> Registers<'data> {
    /// Reads a block of `count` registers, and any vector registers that follow them.
    #[inline]
    fn read(at: &mut Cursor<'data>, count: u32) -> Option<Self> {
        const ABI_32: u64 = 1 << 0;
        const ABI_SIMD: u64 = 1 << 2;
        let abi = at.u64()?;
        let values = at.items(if abi == 0 { 0 } else { count.into() }, 8)?;
        if abi & ABI_SIMD != 0 {
            let vector_words = at.u64()?.checked_mul(at.u64()?)?;
            let predicate_words = at.u64()?.checked_mul(at.u64()?)?;
            at.items(vector_words.checked_add(predicate_words)?, 8)?;
        }
        Some(Self { values, is_32_bit: abi & ABI_32 != 0 })
    }
}

/// The words of a call chain that say whose addresses follow.
pub mod context {
    pub const USER: u64 = -512i64 as u64;
    /// The next word is no address, but the key of a chain that a later record brings.
    pub const USER_DEFERRED: u64 = -640i64 as u64;

    #[inline]
    pub fn is_marker(word: u64) -> bool {
        word >= -4095i64 as u64
    }
}

const BRANCH_SIZE: usize = 24;

impl<'data> Sample<'data> {
    /// Reads a sample, or a call chain that the kernel wrote after its sample.
    #[inline]
    pub fn parse(record: &Record<'data>, events: &'data Events) -> Option<Self> {
        let endian = events.endian;
        if record.kind == kind::CALLCHAIN_DEFERRED {
            let (body, trailer) = events.split(record)?;
            let pid = trailer.pid;
            let tid = trailer.tid;
            let time = trailer.time;
            return Some(Self {
                pid,
                tid,
                time,
                ip: None,
                endian,
                layout: &Layout::CHAIN_ONLY,
                off_cpu_carrier: None,
                rest: body.get(8..)?,
            });
        }
        let layout = events.layout_of(record);
        let sample = Self::parse_as(record, layout, endian)?;
        if layout.is_off_cpu { sample.off_cpu() } else { Some(sample) }
    }

    #[inline]
    pub(super) fn parse_as(
        record: &Record<'data>,
        layout: &'data Layout,
        endian: Endian,
    ) -> Option<Self> {
        let has = |field| layout.fields & field != 0;
        let mut at =
            Cursor::new(record.bytes.get(8 + layout.size_of(field::IDENTIFIER)..)?, endian);
        let ip = if has(field::IP) { Some(at.u64()?) } else { None };
        let ids = at.take(layout.size_of(field::TID))?;
        let pid = endian.u32(ids, 0);
        let tid = endian.u32(ids, 4);
        let time = if has(field::TIME) { Some(at.u64()?) } else { None };
        at.take(
            layout.size_of(field::ADDR | field::ID | field::STREAM_ID | field::CPU | field::PERIOD),
        )?;
        Some(Self { pid, tid, time, ip, endian, layout, off_cpu_carrier: None, rest: at.rest() })
    }

    /// The sample that an off-CPU sample's raw field holds. perf's `__set_offcpu_sample` puts it
    /// in the place of the outer one, which may name no process.
    #[cold]
    fn off_cpu(self) -> Option<Self> {
        const PERIOD_SIZE: usize = 8;
        let mut found = Parts::default();
        self.split(&mut found)?;
        let mut raw = Cursor::new(found.raw, self.endian);
        let pid = raw.u32()?;
        let tid = raw.u32()?;
        raw.take(PERIOD_SIZE)?;
        // The chain's count and its context marker come first.
        let ip = self.endian.u64(raw.rest(), 16);
        Some(Self {
            pid: Some(pid),
            tid: Some(tid),
            ip,
            layout: &Layout::CHAIN_ONLY,
            off_cpu_carrier: Some(self.layout),
            rest: raw.rest(),
            ..self
        })
    }

    /// Whether the fields fit in the record. One with a layout newer than we know is believed.
    #[inline]
    pub fn is_whole(&self) -> bool {
        !self.layout.is_known()
            || self.split(&mut Parts::default()).and_then(|at| self.skip_last_fields(at)).is_some()
    }

    /// Goes through the fields that hold no address that perf would show.
    #[inline]
    fn skip_last_fields(&self, mut at: Cursor) -> Option<()> {
        let layout = self.layout;
        at.take(layout.size_of(field::WEIGHT).min(8) + layout.size_of(field::BEFORE_REGS_INTR))?;
        if layout.fields & field::REGS_INTR != 0 {
            Registers::read(&mut at, layout.interrupt_registers)?;
        }
        at.take(layout.size_of(field::AFTER_REGS_INTR))?;
        if layout.fields & field::AUX != 0 {
            let size = at.u64()?;
            at.items(size, 1)?;
        }
        Some(())
    }

    /// Returns the fields that follow those with addresses.
    #[inline]
    fn split(&self, found: &mut Parts<'data>) -> Option<Cursor<'data>> {
        const READ_GROUP: u64 = 1 << 3;
        const BRANCH_CALL_STACK: u64 = 1 << 11;
        const BRANCH_HARDWARE_INDEX: u64 = 1 << 17;
        const BRANCH_COUNTERS: u64 = 1 << 19;
        let layout = self.layout;
        let mut at = Cursor::new(self.rest, self.endian);
        let has = |field| layout.fields & field != 0;
        if has(field::READ) {
            let words = |bits: u64| (layout.read_format & bits).count_ones();
            let values = if layout.read_format & READ_GROUP != 0 { at.u64()? } else { 1 };
            at.items(words(0b00011).into(), 8)?;
            at.items(values, 8 + 8 * words(0b10100) as usize)?;
        }
        if has(field::CALLCHAIN) {
            let count = at.u64()?;
            found.chain = at.items(count, 8)?;
        }
        if has(field::RAW) {
            let size = at.u32()?;
            found.raw = at.take(size as usize)?;
        }
        // A chain that goes on in the branch stack is not whole without one.
        if has(field::CALLCHAIN)
            && layout.branch_type & BRANCH_CALL_STACK != 0
            && !has(field::BRANCH_STACK)
        {
            return None;
        }
        if has(field::BRANCH_STACK) {
            let count = at.u64()?;
            at.items((layout.branch_type & BRANCH_HARDWARE_INDEX != 0).into(), 8)?;
            found.branches = at.items(count, BRANCH_SIZE)?;
            at.items(if layout.branch_type & BRANCH_COUNTERS != 0 { count } else { 0 }, 8)?;
        }
        let user_state = at.rest();
        if has(field::REGS_USER) {
            found.registers = Registers::read(&mut at, layout.user_registers.count_ones())?;
        }
        if has(field::STACK_USER) {
            let size = at.u64()?;
            let stack = at.items(size, 1)?;
            let used = if size == 0 { 0 } else { at.u64()? };
            found.stack = stack.get(..usize::try_from(used).ok()?)?;
            found.is_stack_full = used == size;
        }
        found.user_state = &user_state[..user_state.len() - at.rest().len()];
        Some(at)
    }

    #[inline]
    pub(super) fn parts(&self) -> Option<Parts<'data>> {
        let mut found = Parts::default();
        self.split(&mut found)?;
        Some(found)
    }

    /// `None` unless the sample has registers of user space and room for a copy of its stack.
    #[inline]
    pub fn user_stack(&self) -> Option<UserStack<'data>> {
        if self.layout.fields & field::STACK_USER == 0 {
            return None;
        }
        let Parts { registers, stack, is_stack_full, .. } = self.parts()?;
        (!registers.values.is_empty()).then_some(UserStack {
            bytes: stack,
            is_full: is_stack_full,
            is_32_bit: registers.is_32_bit,
            registers: registers.values,
            saved: self.layout.user_registers,
            endian: self.endian,
        })
    }

    /// The words of the recorded call chain: its addresses and context markers.
    #[inline]
    pub fn chain_words(&self) -> impl Iterator<Item = u64> {
        self.raw_chain().iter().filter_map(|word| self.endian.u64(word, 0))
    }

    /// The recorded call chain, which starts with `ip`.
    #[inline]
    pub fn call_chain(&self) -> impl Iterator<Item = u64> {
        self.addresses_in(self.raw_chain())
    }

    /// Visits every address besides `ip` that perf could show for this sample.
    #[inline]
    pub fn each_other_address(&self, mut visit: impl FnMut(u64, Evidence)) {
        self.call_chain().for_each(|address| visit(address, Evidence::Recorded));
        self.each_address_beyond_chain(visit);
    }

    /// The call chain as it was recorded, with its context markers.
    #[inline]
    pub fn raw_chain(&self) -> &'data [[u8; 8]] {
        let mut found = Parts::default();
        let _ = self.split(&mut found);
        found.chain.as_chunks().0
    }

    /// The addresses in a part of [`Self::raw_chain`].
    #[inline]
    pub fn addresses_in(&self, chain: &[[u8; 8]]) -> impl Iterator<Item = u64> {
        let words = chain.iter().filter_map(|word| self.endian.u64(word, 0));
        words.filter(|&address| !context::is_marker(address))
    }

    /// Visits the addresses in its branch stack, registers and copy of the stack.
    #[inline]
    pub fn each_address_beyond_chain(&self, mut visit: impl FnMut(u64, Evidence)) {
        if self.layout.fields & (field::BRANCH_STACK | field::REGS_USER | field::STACK_USER) == 0 {
            return;
        }
        let mut found = Parts::default();
        let _ = self.split(&mut found);
        let endian = self.endian;
        let words =
            |bytes: &'data [u8]| bytes.chunks_exact(8).filter_map(move |word| endian.u64(word, 0));
        for address in
            found.branches.chunks_exact(BRANCH_SIZE).flat_map(|branch| words(branch).take(2))
        {
            visit(address, Evidence::Recorded);
        }
        let mut possible = |address: u64| {
            // Unwinders look up the byte before a return address, since a call can end a function.
            visit(address, Evidence::Possible);
            visit(address.wrapping_sub(1), Evidence::Possible);
        };
        words(found.registers.values).for_each(&mut possible);
        if found.registers.is_32_bit {
            found
                .stack
                .chunks_exact(4)
                .filter_map(|word| endian.u32(word, 0))
                .for_each(|word| possible(word.into()));
        } else {
            words(found.stack).for_each(possible);
        }
    }
}
