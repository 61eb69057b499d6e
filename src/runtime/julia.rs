//! Julia, which reports through LLVM.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        binaries: &["julia", "libjulia"],
        switch: "run Julia with ENABLE_JITPROFILING=1",
    }],
    ..UNKNOWN
};
