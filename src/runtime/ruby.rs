//! Ruby's YJIT.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Ruby",
        binaries: &["ruby", "libruby"],
        switch: "run Ruby with --yjit-perf",
        ..PROGRAM
    }],
    ..UNKNOWN
};
