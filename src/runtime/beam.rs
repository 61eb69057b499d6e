//! BEAM, which runs Erlang and Elixir.

use super::{PROGRAM, Program, Runtime, Trial, UNKNOWN, Variable};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "Erlang",
        binaries: &["beam", "erl", "escript", "elixir"],
        switch: "run Erlang with +JPperf true",
        environment: |_| {
            let switch = Variable::in_list("ERL_AFLAGS", " ", "+JPperf true");
            vec![Variable { trial_value: Some("+JPperf false"), ..switch }]
        },
        // An emulator without the JIT, as all before OTP 24 are, exits at the flag.
        trial: Some(Trial { commands: &["erl"], arguments: &["-version"], is_required: false }),
        ..PROGRAM
    }],
    ..UNKNOWN
};
