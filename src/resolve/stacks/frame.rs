//! The registers of one frame, and the copy of the stack that its callers' are read from.

use super::End;
use super::machine::Machine;
use crate::util::Endian;

/// The general registers of both machines have lower DWARF numbers than this.
pub const REGISTERS: u16 = 32;
const WORD: u64 = 8;

#[derive(Clone)]
pub struct Frame {
    pub machine: Machine,
    /// Where the frame's code goes on.
    pub address: u64,
    /// Whether it was stopped by the sample or a signal, so that it may have nothing on the stack.
    pub is_interrupted: bool,
    /// Its stack pointer, or where that is not known, an address below it.
    pub bottom: u64,
    values: [u64; REGISTERS as usize],
    known: u32,
}

impl Frame {
    /// `sampled` gives a register by perf's number for it.
    pub fn sampled(machine: Machine, sampled: impl Fn(u32) -> Option<u64>) -> Option<Self> {
        let address = sampled(machine.sampled_instruction_pointer())?;
        let values = [0; REGISTERS as usize];
        let mut frame =
            Self { machine, address, is_interrupted: true, bottom: 0, values, known: 0 };
        for register in 0..REGISTERS {
            let number = machine.sampled_register(register);
            frame.set(register, number.and_then(&sampled));
        }
        frame.bottom = frame.get(machine.stack_pointer()).unwrap_or(0);
        Some(frame)
    }

    #[inline]
    pub fn get(&self, register: u16) -> Option<u64> {
        let value = *self.values.get(usize::from(register))?;
        (self.known >> register & 1 == 1).then_some(value)
    }

    #[inline]
    pub fn set(&mut self, register: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        }
    }

    /// Becomes the caller's frame, by the pair of its frame pointer and return address.
    pub fn leave_by_frame_pointer(&mut self, memory: &Memory) -> Result<(), End> {
        let register = self.machine.frame_pointer();
        let pair = self.get(register).ok_or(End::Lost)?;
        // The ABI has a thread's first function clear the register.
        if pair == 0 {
            return Err(End::Root);
        }
        if pair < self.bottom || pair % WORD != 0 {
            return Err(End::Lost);
        }
        let saved = memory.read(pair)?;
        let return_address = memory.read(pair + WORD)?;
        let above = pair + 2 * WORD;
        self.known = 0;
        self.set(register, Some(saved));
        // On aarch64 the pair can lie anywhere in the frame.
        if self.machine == Machine::X86_64 {
            self.set(self.machine.stack_pointer(), Some(above));
        }
        self.return_to(return_address, above, memory)
    }

    pub fn return_to(&mut self, address: u64, bottom: u64, memory: &Memory) -> Result<(), End> {
        if bottom < self.bottom || bottom == self.bottom && !self.is_interrupted {
            return Err(End::Lost);
        }
        self.address = address & memory.address_mask;
        self.bottom = bottom;
        self.is_interrupted = false;
        if self.address == 0 { Err(End::Root) } else { Ok(()) }
    }
}

pub struct Memory<'data> {
    pub start: u64,
    bytes: &'data [u8],
    is_full: bool,
    /// Takes aarch64's pointer authentication code off a return address.
    address_mask: u64,
}

impl<'data> Memory<'data> {
    /// `None` if the stack pointer was not sampled or is no user's.
    pub fn new(frame: &Frame, bytes: &'data [u8], is_full: bool) -> Option<Self> {
        let start = frame.get(frame.machine.stack_pointer())?;
        if start > u64::MAX / 2 {
            return None;
        }
        let address_mask = match frame.machine {
            Machine::X86_64 => u64::MAX,
            // The kernel puts stacks and libraries in the upper half of a process's addresses.
            Machine::Aarch64 => u64::MAX >> (start | frame.address | 1).leading_zeros(),
        };
        Some(Self { start, bytes, is_full, address_mask })
    }

    /// Every caller's return address takes a word, but for one in a link register.
    pub fn most_callers(&self) -> usize {
        self.bytes.len() / WORD as usize + 1
    }

    #[inline]
    pub fn read(&self, address: u64) -> Result<u64, End> {
        /// An address that is further above the copy is taken for one outside the stack.
        const LARGEST_FRAME: u64 = 8 << 20;
        let offset = address.wrapping_sub(self.start);
        if offset > LARGEST_FRAME {
            return Err(End::Lost);
        }
        let beyond = if self.is_full { End::Cut } else { End::Lost };
        Endian::Little.u64(self.bytes, offset as usize).ok_or(beyond)
    }
}
