//! Julia, which reports through LLVM.

use super::{PROGRAM, Program, Runtime, UNKNOWN, Variable};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Julia",
        binaries: &["julia", "libjulia"],
        switch: "run Julia with ENABLE_JITPROFILING=1",
        environment: |setup| {
            vec![
                Variable::new("ENABLE_JITPROFILING", "1"),
                Variable::new("JITDUMPDIR", setup.dump_folder),
            ]
        },
        ..PROGRAM
    }],
    ..UNKNOWN
};
