//! PHP.

use super::{Identity, Instance, PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "PHP",
        binaries: &["php", "php-", "libphp"],
        switch: "run PHP with -d opcache.jit_debug=0x20",
        ..PROGRAM
    }],
    grammar: identify,
    ..UNKNOWN
};

/// `zend_jit_trace_name` writes `TRACE-NUMBER$FUNCTION$LINE`, and `zend_jit_func_name` writes
/// `JIT$FUNCTION`. The code outside all functions is called by its file.
fn identify(name: &str) -> Option<Identity> {
    let (function, instance) = match name.strip_prefix("TRACE-") {
        Some(trace) => {
            let (function, line) = trace.split_once('$')?.1.rsplit_once('$')?;
            (function, Instance::At { line: line.parse().ok()?, column: 0 })
        }
        None => {
            (name.strip_prefix("JIT$").filter(|rest| !rest.starts_with('$'))?, Instance::EachLoad)
        }
    };
    Some(match function.split_once("{closure") {
        // Nothing tells which traces are of one closure, so those from different lines stay apart.
        Some((scope, _)) => Identity { instance, ..Identity::plain(format!("{scope}{{closure}}")) },
        None if function.contains(['/', '.']) => {
            Identity::in_file("<module>", function, Instance::Only)
        }
        None => Identity::plain(function),
    })
}
