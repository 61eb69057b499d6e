//! PHP.

use super::identity::split_line;
use super::{Identity, Instance, PROGRAM, Program, Runtime, TOP_LEVEL, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "PHP",
        binaries: &["php", "php-", "libphp"],
        switch: "run PHP with -d opcache.jit_debug=0x20",
        ..PROGRAM
    }],
    grammar: identify,
    is_stub: |name| identify(name).is_none(),
    ..UNKNOWN
};

/// `zend_jit_trace_name` writes `TRACE-NUMBER$FUNCTION$LINE`, and `zend_jit_func_name` writes
/// `JIT$FUNCTION`. The code outside all functions is called by its file.
fn identify(name: &str) -> Option<Identity> {
    let function = match name.strip_prefix("TRACE-") {
        Some(trace) => trace.split_once('$')?.1,
        None => name.strip_prefix("JIT$").filter(|rest| !rest.starts_with('$'))?,
    };
    // An anonymous class has a NUL in its name, at which the method and the line are lost.
    if function.ends_with("@anonymous") {
        return Some(Identity { instance: Instance::EachLoad, ..Identity::plain(function) });
    }
    let (function, line) = if name.starts_with("TRACE-") {
        let (function, line) = function.rsplit_once('$')?;
        (function, Some(line.parse().ok()?))
    } else {
        (function, None)
    };
    Some(match function.split_once("{closure") {
        Some((scope, rest)) => closure(scope, rest, line),
        None if function.contains(['/', '.']) => {
            Identity::in_file(TOP_LEVEL, function, Instance::Only)
        }
        None => Identity::plain(function),
    })
}

/// From PHP 8.4 on, a closure is `{closure:FUNCTION_OR_FILE:FIRST_LINE}`. Before that nothing tells
/// which traces are of one closure, so those from different lines stay apart.
fn closure(scope: &str, rest: &str, trace_line: Option<u32>) -> Identity {
    let name = format!("{scope}{{closure}}");
    let place = rest.strip_prefix(':').and_then(|rest| split_line(rest.strip_suffix('}')?));
    let Some((outer, line)) = place else {
        let at_line = trace_line.map(|line| Instance::Anonymous { line, column: 0 });
        return Identity {
            instance: at_line.unwrap_or(Instance::EachLoad),
            ..Identity::plain(name)
        };
    };
    let instance = Instance::Anonymous { line, column: 0 };
    if outer.starts_with('/') {
        return Identity::in_file(&name, outer, instance);
    }
    Identity { instance, ..Identity::plain(format!("{name} in {}", outer.replace("()", ""))) }
}
