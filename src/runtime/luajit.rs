//! LuaJIT, which writes only a perf map.

use super::{
    Identity, Instance, NamedPosition, PROGRAM, Program, Quirk, Runtime, UNKNOWN, position,
};

pub const RUNTIME: Runtime = Runtime {
    owns_name: Some(|name| trace_start(name).is_some()),
    programs: &[Program {
        name: "LuaJIT",
        binaries: &["luajit", "libluajit"],
        switch: "build LuaJIT with -DLUAJIT_USE_PERFTOOLS and run it under `jitinject capture`",
        ..PROGRAM
    }],
    position_in_name: trace_start,
    quirks: &[Quirk::LinesInNames],
    grammar: identify,
    ..UNKNOWN
};

/// `perftools_addtrace` names a trace after where it starts, as in `TRACE_3::hot.lua:4`.
pub fn trace_start(name: &[u8]) -> Option<NamedPosition<'_>> {
    let numbered = name.strip_prefix(b"TRACE_")?;
    let digits = numbered.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (file, line) = position::split_number(numbered[digits..].strip_prefix(b"::")?)?;
    Some(NamedPosition { file, line, column: None })
}

/// A trace is no function, so those that start on one line count as one.
fn identify(name: &str) -> Option<Identity> {
    let start = trace_start(name.as_bytes())?;
    let instance = Instance::Anonymous { line: start.line, column: 0 };
    Some(Identity::in_file("TRACE", str::from_utf8(start.file).ok()?, instance))
}
