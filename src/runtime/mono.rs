//! Mono, which writes only a perf map.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Mono",
        binaries: &["mono", "mono-sgen", "libmonosgen"],
        switch: "run Mono with --jitmap",
        ..PROGRAM
    }],
    ..UNKNOWN
};
