//! oneDNN.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "oneDNN",
        binaries: &["libdnnl"],
        switch: "run the program with ONEDNN_JIT_PROFILE=6",
        ..PROGRAM
    }],
    ..UNKNOWN
};
