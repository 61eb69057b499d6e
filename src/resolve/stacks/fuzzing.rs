//! Lets the fuzzer reach a binary's CFI without an ELF file and a recording around it.

use gimli::BaseAddresses;

use super::binary_cfi::BinaryCfi;
use super::frame::{Frame, Memory};
use super::machine::Machine;
use super::row::Context;

const STACK: u64 = 0x7ffc_0000_0000;

/// Takes the sizes of `.eh_frame_hdr` and `.eh_frame` as a byte each, those sections, and then
/// `.debug_frame`. The same bytes serve as the stack. Returns how many frames could be left.
pub fn cfi(bytes: &[u8]) -> usize {
    let [header_len, eh_frame_len, file @ ..] = bytes else { return 0 };
    let header_end = usize::from(*header_len);
    let eh_frame_end = header_end + usize::from(*eh_frame_len);
    let mut context = Context::new();
    let mut left = 0;
    for machine in [Machine::X86_64, Machine::Aarch64] {
        let bases = BaseAddresses::default().set_eh_frame_hdr(0).set_eh_frame(header_end as u64);
        let sections = [0..header_end, header_end..eh_frame_end, eh_frame_end..file.len()];
        let Some(cfi) = BinaryCfi::of_sections(machine, file, bases, sections) else { continue };
        let Some(frame) = Frame::sampled(machine, |_| Some(STACK)) else { continue };
        let Some(memory) = Memory::new(&frame, file, true) else { continue };
        for address in [0, 1, 0x10, 0x100, 0x1000, u64::MAX] {
            if let Ok(Some(row)) = cfi.row(file, address, &mut context) {
                left += usize::from(row.leave(&mut frame.clone(), &memory).is_ok());
            }
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A header that lists one entry, and an entry that covers the first 32 addresses.
    const SOUND: &[u8] = b"\x14\x30\
        \x01\x03\x03\x03\x14\0\0\0\x01\0\0\0\0\0\0\0\x2c\0\0\0\
        \x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x03\x0c\x07\x08\x90\x01\0\0\
        \x14\0\0\0\x1c\0\0\0\0\0\0\0\x20\0\0\0\0\x44\x0f\x02\x77\x10\0\0";

    #[test]
    fn no_change_to_one_byte_of_cfi_causes_a_panic() {
        assert_eq!(cfi(SOUND), 6);
        for at in 0..SOUND.len() {
            for byte in 0..=u8::MAX {
                let mut changed = SOUND.to_vec();
                changed[at] = byte;
                cfi(&changed);
            }
        }
    }
}
