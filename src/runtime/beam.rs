//! BEAM, which runs Erlang and Elixir.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program { binaries: &["beam"], switch: "run Erlang with +JPperf true" }],
    ..UNKNOWN
};
