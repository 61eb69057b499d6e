//! PHP.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program { binaries: &["php"], switch: "run PHP with -d opcache.jit_debug=0x20" }],
    ..UNKNOWN
};
