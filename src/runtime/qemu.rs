//! QEMU's user mode.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "QEMU",
        binaries: &["qemu-"],
        switch: "run QEMU with -jitdump",
        ..PROGRAM
    }],
    ..UNKNOWN
};
