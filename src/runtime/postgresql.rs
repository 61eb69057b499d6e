//! PostgreSQL, which reports through LLVM.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "PostgreSQL",
        binaries: &["postgres", "postmaster"],
        switch: "start PostgreSQL with -c jit_profiling_support=on",
        ..PROGRAM
    }],
    ..UNKNOWN
};
