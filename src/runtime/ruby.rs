//! Ruby's YJIT.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program { binaries: &["ruby", "libruby"], switch: "run Ruby with --yjit-perf" }],
    ..UNKNOWN
};
