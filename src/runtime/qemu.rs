//! QEMU's user mode.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program { binaries: &["qemu-"], switch: "run QEMU with -jitdump" }],
    ..UNKNOWN
};
