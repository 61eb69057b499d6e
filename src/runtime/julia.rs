//! Julia, which reports through LLVM.

use super::{Identity, Instance, PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Julia",
        binaries: &["julia", "libjulia"],
        switch: "run Julia with ENABLE_JITPROFILING=1",
        ..PROGRAM
    }],
    grammar: identify,
    ..UNKNOWN
};

/// `funcName` in Julia's code generator is a prefix, the function's name and a running number. All
/// methods of a function have that name. Those with other prefixes are wrappers.
fn identify(name: &str) -> Option<Identity> {
    let (rest, number) = name.rsplit_once('_')?;
    let (prefix, function) = rest.split_once('_').filter(|_| number.parse::<u64>().is_ok())?;
    match prefix {
        "julia" | "japi1" | "japi3" => {
            Some(Identity { instance: Instance::AtFirstRow, ..Identity::plain(function) })
        }
        "jfptr" | "jlcapi" | "jsysw" => {
            Some(Identity { instance: Instance::EachLoad, ..Identity::plain(rest) })
        }
        _ => None,
    }
}
