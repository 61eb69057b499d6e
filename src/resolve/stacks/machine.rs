//! What differs between the machines whose stacks can be unwound.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use crate::format::perf_data::Header;
use crate::util::Endian;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    Aarch64,
}

impl Machine {
    pub fn of(header: &Header) -> Option<Self> {
        match (header.arch()?, header.endian) {
            (b"x86_64", Endian::Little) => Some(Self::X86_64),
            (b"aarch64" | b"arm64", Endian::Little) => Some(Self::Aarch64),
            _ => None,
        }
    }

    pub fn stack_pointer(self) -> u16 {
        match self {
            Self::X86_64 => gimli::X86_64::RSP.0,
            Self::Aarch64 => gimli::AArch64::SP.0,
        }
    }

    pub fn frame_pointer(self) -> u16 {
        match self {
            Self::X86_64 => gimli::X86_64::RBP.0,
            Self::Aarch64 => gimli::AArch64::X29.0,
        }
    }

    pub fn vendor(self) -> gimli::Vendor {
        match self {
            Self::X86_64 => gimli::Vendor::Default,
            Self::Aarch64 => gimli::Vendor::AArch64,
        }
    }

    /// Its number in the kernel's `perf_regs.h`.
    pub fn sampled_instruction_pointer(self) -> u32 {
        match self {
            Self::X86_64 => 8,
            Self::Aarch64 => 32,
        }
    }

    /// The number in the kernel's `perf_regs.h` of a general register that DWARF numbers so.
    pub fn sampled_register(self, register: u16) -> Option<u32> {
        const X86_64: [u32; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];
        match self {
            Self::X86_64 => X86_64.get(usize::from(register)).copied(),
            Self::Aarch64 => Some(register.into()),
        }
    }

    pub fn ends_with_call(self, code: &[u8]) -> bool {
        match self {
            Self::X86_64 => ends_with_x86_call(code),
            Self::Aarch64 => code.last_chunk().copied().is_some_and(is_aarch64_call),
        }
    }

    /// Whether a function's prologue shows that it uses the frame pointer as any other register: it
    /// saves it, and does not then point it at the frame. HotSpot's compilers do so by default.
    pub fn gives_up_frame_pointer(self, code: &[u8]) -> bool {
        const PROLOGUE_INSTRUCTIONS: usize = 24;
        if self != Self::X86_64 {
            return false;
        }
        let mut instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
        instructions.by_ref().take(PROLOGUE_INSTRUCTIONS).any(|it| saves_rbp(&it))
            && !instructions.take(PROLOGUE_INSTRUCTIONS).any(|it| points_rbp_at_stack(&it))
    }
}

/// A call without its prefixes is still one, of 2 to 7 bytes.
fn ends_with_x86_call(code: &[u8]) -> bool {
    let endings = (2..=code.len().min(7)).map(|len| &code[code.len() - len..]);
    endings.filter(|bytes| matches!(bytes[0], 0xe8 | 0xff)).any(|bytes| {
        let instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
        instruction.mnemonic() == Mnemonic::Call && instruction.len() == bytes.len()
    })
}

/// `bl`, or `blr` with or without pointer authentication.
fn is_aarch64_call(bytes: [u8; 4]) -> bool {
    let word = u32::from_le_bytes(bytes);
    word & 0xfc00_0000 == 0x9400_0000 || word & 0xfeff_f000 == 0xd63f_0000
}

fn saves_rbp(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Push => instruction.op0_register() == Register::RBP,
        Mnemonic::Mov => {
            instruction.op0_kind() == OpKind::Memory
                && instruction.memory_base() == Register::RSP
                && instruction.op1_register() == Register::RBP
        }
        _ => false,
    }
}

fn points_rbp_at_stack(instruction: &Instruction) -> bool {
    let source = match instruction.mnemonic() {
        Mnemonic::Mov => instruction.op1_register(),
        Mnemonic::Lea => instruction.memory_base(),
        _ => return false,
    };
    instruction.op0_register() == Register::RBP && source == Register::RSP
}
