//! x86-64 functions that keep no frame pointer, so that only their unwinding data finds a caller.

use super::{Bytes, Dump, Endian};

pub const SIZE: u64 = 40;

/// `sub $frame, %rsp` and `nop`s.
pub fn code(frame: u8) -> Vec<u8> {
    let mut code = vec![0x48, 0x83, 0xec, frame];
    code.resize(SIZE as usize, 0x90);
    code
}

/// Adds the unwinding data of `code(frame)`, for the next load. `frame` is under 120.
pub fn describe(dump: &mut Dump, time: u64, frame: u8) {
    const RSP: u8 = 7;
    const RETURN_ADDRESS: u8 = 16;
    const ADVANCE: u8 = 0x40;
    const SAVED_AT: u8 = 0x80;
    const DEFINE_FRAME: u8 = 0x0c;
    const FRAME_SIZE: u8 = 0x0e;
    const MINUS_8: u8 = 0x78;
    const RELATIVE_I32: u8 = 0x1b;
    // Runtimes write as if the data followed the code.
    let back_to_code = |offset: u32| (SIZE as u32 + offset).wrapping_neg();

    let mut frames = Bytes::new(Endian::Little);
    frames.u32(20).u32(0).raw([1]).text("zR").raw([1, MINUS_8, RETURN_ADDRESS, 1, RELATIVE_I32]);
    frames.raw([DEFINE_FRAME, RSP, 8, SAVED_AT | RETURN_ADDRESS, 1]).pad(8);
    frames.u32(20).u32(28).u32(back_to_code(32)).u32(SIZE as u32);
    frames.raw([0, ADVANCE | 4, FRAME_SIZE, frame + 8]).pad(8).u32(0);

    let mut table = Bytes::new(Endian::Little);
    table.raw([1, RELATIVE_I32, 0x03, 0x3b]).u32(56u32.wrapping_neg()).u32(1);
    table.u32(back_to_code(52)).u32(28u32.wrapping_neg());
    dump.unwinding(time, &frames.done(), &table.done());
}
