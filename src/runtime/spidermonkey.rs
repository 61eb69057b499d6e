//! SpiderMonkey, in Firefox and elsewhere.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "SpiderMonkey",
        binaries: &["libmozjs", "libxul"],
        switch: "run SpiderMonkey with IONPERF=src and PERF_SPEW_DIR set to a folder",
        ..PROGRAM
    }],
    ..UNKNOWN
};
