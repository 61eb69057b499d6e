//! BEAM, which runs Erlang and Elixir.

use super::{Identity, PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Erlang",
        binaries: &["beam", "erl", "escript", "elixir"],
        switch: "run Erlang with +JPperf true",
        ..PROGRAM
    }],
    grammar: identify,
    is_stub: |name| identify(name).is_none(),
    ..UNKNOWN
};

/// `BeamModuleAssembler::register_metadata` writes `MODULE:FUNCTION/ARITY`, after a `$` in its map,
/// and lists the header of a function apart from its body. A fun is named after the function that
/// holds it.
fn identify(name: &str) -> Option<Identity> {
    let name = name.strip_prefix('$').unwrap_or(name);
    let name = name.strip_suffix("-CodeInfoPrologue").unwrap_or(name);
    let (function, arity) = name.rsplit_once('/')?;
    (function.contains(':') && arity.parse::<u8>().is_ok()).then(|| Identity::plain(name))
}
