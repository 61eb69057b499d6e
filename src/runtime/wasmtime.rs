//! Wasmtime.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Wasmtime",
        binaries: &["wasmtime", "libwasmtime", "_libwasmtime"],
        switch: "run Wasmtime with --profile=jitdump",
        ..PROGRAM
    }],
    ..UNKNOWN
};
