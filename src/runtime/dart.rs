//! The Dart VM.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Dart",
        binaries: &["dart", "dartvm"],
        switch: "run Dart with --generate-perf-jitdump --no-write-protect-code",
        ..PROGRAM
    }],
    ..UNKNOWN
};
