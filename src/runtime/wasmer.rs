//! Wasmer, which writes only a perf map.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Wasmer",
        binaries: &["wasmer"],
        switch: "run Wasmer with --profiler perfmap",
        ..PROGRAM
    }],
    ..UNKNOWN
};
