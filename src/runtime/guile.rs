//! Guile, which writes only a perf map.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Guile",
        binaries: &["guile", "libguile"],
        switch: "run Guile with GUILE_JIT_LOG=1",
        ..PROGRAM
    }],
    ..UNKNOWN
};
