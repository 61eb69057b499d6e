//! CPython.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        binaries: &["python", "libpython"],
        switch: "run Python 3.13 or later with -X perf_jit",
    }],
    ..UNKNOWN
};
