//! Gives each return address the position of its call.
//!
//! perf looks up a caller at the return address, where V8 often starts the next position. V8 itself
//! looks one byte earlier.

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use object::elf;

use crate::model::Target;
use crate::resolve::symbols::positions::Span;

/// Starts each span one byte later if it follows a call.
pub fn give_to_calls(spans: &mut [Span], code: &[u8], target: Target) {
    let mut start = 0;
    for alike in spans.chunk_by_mut(|one, next| one.row.offset == next.row.offset) {
        let end = alike[0].row.offset as usize;
        if code.get(start..end).is_some_and(|before| ends_in_call(before, target)) {
            for span in alike {
                span.row.offset += 1;
            }
        }
        start = start.max(end);
    }
}

/// `code` starts with an instruction.
fn ends_in_call(code: &[u8], target: Target) -> bool {
    let last_word = code.last_chunk().map_or(0, |&word| u32::from_le_bytes(word));
    match elf::Machine(target.machine) {
        elf::EM_X86_64 => {
            let last = Decoder::new(64, code, DecoderOptions::NONE).into_iter().last();
            last.is_some_and(|instruction| instruction.mnemonic() == Mnemonic::Call)
        }
        // `bl` and `blr`.
        elf::EM_AARCH64 => last_word >> 26 == 0x25 || last_word & 0xffff_fc1f == 0xd63f_0000,
        // `jal ra` and `jalr ra`.
        elf::EM_RISCV => matches!(last_word & 0xfff, 0x0ef | 0x0e7),
        _ => false,
    }
}
