//! Wasmtime.

use super::{Identity, Instance, PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Wasmtime",
        binaries: &["wasmtime", "libwasmtime", "_libwasmtime"],
        switch: "run Wasmtime with --profile=jitdump",
        ..PROGRAM
    }],
    grammar: identify,
    ..UNKNOWN
};

/// A function without a name is called like `wasm[0]::function[3]`, in every module.
fn identify(name: &str) -> Option<Identity> {
    let instance = Instance::InModule { index: 0, is_optimised: true };
    name.starts_with("wasm[").then(|| Identity { instance, ..Identity::plain(name) })
}
