//! Steps through x86-64 code.
//!
//! Only the length of an instruction is wanted, and decoding all of it took a fifth of a run. So a
//! table measures the common ones, which have no prefix but REX, and iced takes the others.

use std::hint::select_unpredictable;

use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind};

use super::{Branch, Form, signed, word_of};

/// An entry of the table has the size of the immediate in its low bits, and these flags.
const IMMEDIATE: u8 = 0x0f;
const MODRM: u8 = 0x10;
/// The immediate is the distance to a target.
const RELATIVE: u8 = 0x20;
/// The entry depends on the REX or the ModRM byte.
const VARIES: u8 = 0x40;
const UNCOMMON: u8 = 0x80;

/// By opcode. Those that follow 0x0f are at 0x100.
const TABLE: [u8; 0x200] = {
    let mut table = [0; 0x200];
    let mut opcode = 0;
    while opcode < table.len() {
        table[opcode] = entry(opcode);
        opcode += 1;
    }
    table
};

const fn entry(opcode: usize) -> u8 {
    match opcode {
        0x00..=0x3f => [MODRM, MODRM, MODRM, MODRM, 1, 4, UNCOMMON, UNCOMMON][opcode % 8],
        0x50..=0x5f | 0x90..=0x99 | 0xc3 | 0xc9 | 0xcc => 0,
        0x6a | 0xa8 | 0xb0..=0xb7 => 1,
        0x68 | 0xa9 => 4,
        0x63 | 0x84..=0x8b | 0xd0..=0xd3 => MODRM,
        0x110 | 0x111 | 0x11f | 0x140..=0x14f | 0x190..=0x19f | 0x1af => MODRM,
        0x1b6 | 0x1b7 | 0x1be | 0x1bf => MODRM,
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 => MODRM | 1,
        0x69 | 0x81 => MODRM | 4,
        0x70..=0x7f | 0xeb => RELATIVE | 1,
        0xe8 | 0xe9 | 0x180..=0x18f => RELATIVE | 4,
        0x8d | 0xb8..=0xbf | 0xc7 | 0xf6 | 0xf7 | 0xff => VARIES,
        _ => UNCOMMON,
    }
}

pub fn each_branch(code: &[u8], mut found: impl FnMut(Branch)) {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NO_INVALID_CHECK);
    let mut at = 0;
    while at < code.len() {
        let common = code[at..].first_chunk().and_then(measure);
        let (len, width) = common.unwrap_or_else(|| decode(&mut decoder, at));
        let end = at + len;
        if width > 0 {
            let target = end as i64 + signed(word_of(&code[end - width..end]), 8 * width as u32);
            found(Branch { at, len, target, form: Form::Trailing(width) });
        }
        at = end;
    }
}

/// The length of a common instruction, and how many of its last bytes are a branch's distance.
#[inline(always)]
fn measure(bytes: &[u8; 16]) -> Option<(usize, usize)> {
    // Each length waits for the one before, so the bytes stay in a register.
    let word = u64::from_le_bytes(*bytes.first_chunk()?);
    let has_rex = word & 0xf0 == 0x40;
    let word = if has_rex { word >> 8 } else { word };
    let is_escaped = word & 0xff == 0x0f;
    let [opcode, modrm, sib, ..] = if is_escaped { word >> 8 } else { word }.to_le_bytes();
    let mut entry = TABLE[usize::from(is_escaped) << 8 | usize::from(opcode)];
    if entry == VARIES {
        entry = match (opcode, modrm >> 3 & 7) {
            (0xb8..=0xbf, _) => 4 << u8::from(has_rex && bytes[0] & 8 != 0),
            (0x8d, _) => [MODRM, UNCOMMON][usize::from(modrm >= 0xc0)],
            (0xc7 | 0xf7, 0) => MODRM | 4,
            (0xf6, 0) => MODRM | 1,
            (0xf6 | 0xf7, 2..) | (0xff, 0..=2 | 4 | 6) => MODRM,
            _ => UNCOMMON,
        };
    }
    if entry == UNCOMMON {
        return None;
    }
    let mode = modrm >> 6;
    let has_sib = (mode != 3) & (modrm & 7 == 4);
    let base = if has_sib { sib } else { modrm } & 7;
    let is_long = (mode == 2) | ((mode == 0) & (base == 5));
    let operand = 1 + usize::from(has_sib) + usize::from(mode == 1) + 4 * usize::from(is_long);
    let immediate = usize::from(entry & IMMEDIATE);
    let fixed = usize::from(has_rex) + usize::from(is_escaped) + 1 + immediate;
    let len = fixed + select_unpredictable(entry & MODRM != 0, operand, 0);
    Some((len, if entry & RELATIVE != 0 { immediate } else { 0 }))
}

/// The same for any instruction, or for bytes that are none.
fn decode(decoder: &mut Decoder, at: usize) -> (usize, usize) {
    let mut instruction = Instruction::default();
    if decoder.set_position(at).is_ok() {
        decoder.decode_out(&mut instruction);
    }
    let mut width = 0;
    if instruction.op0_kind() == OpKind::NearBranch64 {
        width = decoder.get_constant_offsets(&instruction).immediate_size();
    }
    (instruction.len().max(1), width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_agrees_with_iced_on_every_opcode_and_operand() {
        let mut measured = 0;
        for prefix in [&[][..], &[0x41], &[0x48], &[0x0f], &[0x4c, 0x0f]] {
            for [opcode, modrm] in (0..=u16::MAX).map(u16::to_be_bytes) {
                let mut bytes = [0x24 + (modrm >> 3 & 1); 16];
                bytes[..prefix.len()].copy_from_slice(prefix);
                bytes[prefix.len()..][..2].copy_from_slice(&[opcode, modrm]);
                if let Some(found) = measure(&bytes) {
                    let mut decoder = Decoder::new(64, &bytes, DecoderOptions::NONE);
                    assert_eq!(found, decode(&mut decoder, 0), "{bytes:02x?}");
                    measured += 1;
                }
            }
        }
        assert!(measured > 100_000, "{measured}");
    }
}
