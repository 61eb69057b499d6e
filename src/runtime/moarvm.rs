//! MoarVM, which runs Rakudo and writes only a perf map.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Rakudo",
        binaries: &["rakudo", "raku", "moar", "libmoar"],
        switch: "run Rakudo with MVM_JIT_PERF_MAP=1",
        ..PROGRAM
    }],
    ..UNKNOWN
};
