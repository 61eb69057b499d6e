//! Julia, which reports through LLVM.

use super::identity::split_digits;
use super::{ANONYMOUS, Identity, Instance, PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Julia",
        binaries: &["julia", "libjulia"],
        switch: "run Julia with ENABLE_JITPROFILING=1",
        ..PROGRAM
    }],
    grammar: identify,
    is_stub: |name| name.starts_with("jfptr_"),
    ..UNKNOWN
};

/// `funcName` in Julia's code generator is a prefix, the function's name and a running number. All
/// methods of a function have that name. Those with other prefixes are wrappers.
fn identify(name: &str) -> Option<Identity> {
    let (rest, number) = name.rsplit_once('_')?;
    let (prefix, function) = rest.split_once('_').filter(|_| number.parse::<u64>().is_ok())?;
    let function = without_counter(function);
    match prefix {
        "julia" | "japi1" | "japi3" => {
            let name = if function.is_empty() { ANONYMOUS } else { function };
            Some(Identity { instance: Instance::AtFirstRow, ..Identity::plain(name) })
        }
        "jfptr" | "jlcapi" | "jsysw" => Some(Identity {
            instance: Instance::EachLoad,
            ..Identity::plain(format!("{prefix}_{function}"))
        }),
        _ => None,
    }
}

/// The body of a function with keyword arguments is `#NAME#NUMBER`, and up to Julia 1.11 a closure
/// is `#NUMBER`. Those numbers count through the module. `#NAME##NUMBER` counts within `NAME`.
fn without_counter(function: &str) -> &str {
    match split_digits(function) {
        Some((stem, _)) if stem.starts_with('#') && !stem.ends_with("##") => {
            stem.strip_suffix('#').unwrap_or(function)
        }
        _ => function,
    }
}
