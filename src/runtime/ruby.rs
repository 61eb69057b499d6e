//! Ruby's YJIT.

use super::identity::split_line;
use super::{Identity, PROGRAM, Program, Runtime, UNKNOWN};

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

/// YJIT's `get_iseq_name` gives each block of a method the name `LABEL@FILE:FIRST_LINE`.
fn identify(name: &str) -> Option<Identity> {
    let (text, line) = split_line(name.strip_prefix("[JIT] ")?)?;
    // The labels of the unary operators end in the separator.
    let (label, file) = text.split_at(text.find("@@").map(|at| at + 1).or_else(|| text.find('@'))?);
    Some(Identity::at(label, &file[1..], line, 0))
}
