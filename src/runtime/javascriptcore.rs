//! JavaScriptCore, in Bun.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program { binaries: &["bun"], switch: "run Bun with BUN_JSC_useJITDump=1" }],
    ..UNKNOWN
};
