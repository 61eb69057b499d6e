//! Ruby's YJIT and ZJIT.

use super::identity::split_line;
use super::{Identity, Instance, PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Ruby",
        binaries: &["ruby", "libruby"],
        switch: "run Ruby with --yjit-perf",
        ..PROGRAM
    }],
    grammar: identify,
    ..UNKNOWN
};

/// YJIT's `get_iseq_name` gives each block of a method the name `LABEL@FILE:FIRST_LINE`, and so
/// does ZJIT after another prefix.
fn identify(name: &str) -> Option<Identity> {
    let name = name.strip_prefix("[JIT] ").or_else(|| name.strip_prefix("zjit::"))?;
    let (text, line) = split_line(name)?;
    // The labels of the unary operators end in the separator.
    let (label, file) = text.split_at(text.find("@@").map(|at| at + 1).or_else(|| text.find('@'))?);
    if label.starts_with("block ") {
        return Some(Identity::in_file(label, &file[1..], Instance::Anonymous { line, column: 0 }));
    }
    Some(Identity::at(label, &file[1..], line, 0))
}
