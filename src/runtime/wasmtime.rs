//! Wasmtime.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        binaries: &["wasmtime", "libwasmtime", "_libwasmtime"],
        switch: "run Wasmtime with --profile=jitdump",
    }],
    ..UNKNOWN
};
