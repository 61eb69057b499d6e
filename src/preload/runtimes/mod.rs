//! Switches on the runtime that a process really is. It is known by a function that it exports, or
//! by the variable that it asks for, so that the environment stays as it was.

pub mod java;
mod node_sea;
mod others;
mod python;
mod v8;

use core::ffi::CStr;

use crate::c;

/// Runs before `main`.
pub fn recognise() {
    v8::switch_node();
    python::note_presence();
    let Some(program) = c::link_target(c"/proc/self/exe") else { return };
    match c::base_name(program.bytes()) {
        b"bun" | b"bun.exe" | b"bun-profile" => others::switch_bun(),
        b"beam.smp" | b"beam.jit.smp" => others::adopt_beam(),
        _ => None,
    };
}

/// What `getenv` answers in place of the environment.
#[inline]
pub fn variable(name: &[u8]) -> Option<&'static CStr> {
    let answer: fn() -> Option<&'static CStr> = match name {
        b"DENO_V8_FLAGS" => v8::deno_flags,
        b"PYTHONPERFSUPPORT" => python::map_switch,
        b"PYTHON_PERF_JIT_SUPPORT" => python::dump_switch,
        b"ENABLE_JITPROFILING" => others::julia_switch,
        b"ERL_AFLAGS" => others::erlang_flags,
        b"JITDUMPDIR" => others::dump_folder,
        _ => return None,
    };
    c::keeping_errno(answer)
}
