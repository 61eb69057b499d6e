//! What the releases offer to programs and scripts. All of it must keep working, so nothing here
//! is ever changed or removed. Every test allows for additions.

mod codes;
mod command_line;
mod json;
mod library;
mod stored;

use crate::support::*;

const DUMP: &str = "jit-5000000.dump";

/// Two functions, of which the first has lines and the one sample. The dump has a fault that is
/// repaired, and one that loses something.
fn workload() -> Scratch {
    let mut dump = Dump::new(PID);
    dump.lines(at(1), CODE, &[(CODE, 7, "hot.js")]).load(at(1), CODE, "hot", &NOPS);
    unwinding::describe(&mut dump, at(2), 8);
    dump.load(at(2), CODE + 0x100, "cold", &unwinding::code(8));
    dump.moved(at(3), CODE + 0x100, CODE + 0x200, unwinding::SIZE, 1);
    dump.raw(99, at(3), &[0; 8]).garbage(&[0; 7]);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(4), CODE);
    Scratch::with(&recording, &[&dump])
}
