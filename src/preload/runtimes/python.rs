//! CPython, which reads both variables in `config_init_perf_profiling`.

use core::ffi::CStr;

use crate::files::{self, BUFFERED, DUMP, MAP};
use crate::protocol::{DWARF, OWN_SWITCHES, PYTHON_JIT, SWITCHED};
use crate::{c, staging};

const MAP_VARIABLE: &[u8] = b"PYTHONPERFSUPPORT";
/// It is new in 3.13, and overrides the other.
const DUMP_VARIABLE: &[u8] = b"PYTHON_PERF_JIT_SUPPORT";

/// An empty note tells `record` of a Python that could write, but never asked.
pub fn note_presence() {
    if !c::symbol(c"Py_Initialize").is_null() && staging::is_on("Python") {
        staging::note_number();
    }
}

pub fn map_switch() -> Option<&'static CStr> {
    switch(MAP_VARIABLE)
}

pub fn dump_switch() -> Option<&'static CStr> {
    if staging::is_on(DWARF) { switch(DUMP_VARIABLE) } else { None }
}

fn switch(variable: &[u8]) -> Option<&'static CStr> {
    if !staging::is_on("Python") {
        return None;
    }
    // The trampolines and a JIT each need to be the one that evaluates frames.
    if is_set(b"PYTHON_JIT") || c::variables().any(|entry| entry.starts_with(b"CINDERX_JIT")) {
        staging::note(PYTHON_JIT);
        return None;
    }
    if is_set(MAP_VARIABLE) || is_set(DUMP_VARIABLE) || has_perf_option()? {
        staging::note(OWN_SWITCHES)?;
        files::add_rules(BUFFERED);
        return None;
    }
    if c::variable(variable).is_some() {
        staging::note(OWN_SWITCHES);
        return None;
    }
    staging::note(SWITCHED)?;
    files::add_rules(DUMP | MAP | BUFFERED);
    Some(c"1")
}

fn is_set(variable: &[u8]) -> bool {
    !matches!(c::variable(variable), None | Some(b"" | b"0"))
}

/// `-X perf` or `-X perf_jit`.
fn has_perf_option() -> Option<bool> {
    let command_line = c::command_line()?;
    let bytes = command_line.bytes();
    Some(c::contains(bytes, b"\0-X\0perf") || c::contains(bytes, b"\0-Xperf"))
}
