//! SpiderMonkey, in Firefox and elsewhere.

use super::identity::split_line;
use super::{Identity, PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "SpiderMonkey",
        binaries: &["libmozjs", "libxul"],
        switch: "run SpiderMonkey with IONPERF=src and PERF_SPEW_DIR set to a folder",
        ..PROGRAM
    }],
    grammar: identify,
    is_stub: |name| identify(name).is_none(),
    ..UNKNOWN
};

/// `GetFunctionDesc` writes `TIER: NAME (FILE:LINE:COLUMN)`, with `*` for a function without a name.
fn identify(name: &str) -> Option<Identity> {
    let (tier, function) = name.split_once(": ")?;
    let (name, position) = function.strip_suffix(')')?.split_once(" (")?;
    let (rest, column) = split_line(position)?;
    let (file, line) = split_line(rest)?;
    let is_tier = matches!(tier, "Interpreter" | "BaselineInterpreter" | "Baseline" | "Ion");
    is_tier.then(|| Identity::in_script(if name == "*" { "" } else { name }, file, line, column))
}
