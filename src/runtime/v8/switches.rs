//! How the programs that hold V8 are made to report their code.

use crate::runtime::{Interpreter, PROGRAM, Program};

pub(super) const PROGRAMS: &[Program] = &[
    Program {
        name: "Node",
        binaries: &["node", "nodejs", "libnode"],
        switch: "run Node with --perf-prof",
        interpreter: Some(IGNITION),
        ..PROGRAM
    },
    Program {
        name: "Deno",
        binaries: &["deno"],
        switch: "run Deno with --v8-flags=--perf-prof",
        ..PROGRAM
    },
    Program {
        name: "Chromium",
        binaries: &["chromium", "chromium-", "chrome", "chrome-"],
        switch: "run Chromium with --no-sandbox --js-flags=--perf-prof,--perf-basic-prof",
        // Its renderers end without tearing V8 down, even when the browser exits cleanly.
        cut_dump_advice: Some("add --perf-basic-prof to --js-flags, for a map that names it"),
        ..PROGRAM
    },
    Program { name: "d8", binaries: &["d8"], switch: "run d8 with --perf-prof", ..PROGRAM },
];

const IGNITION: Interpreter = Interpreter {
    is_part: |name| {
        name.starts_with(b"BytecodeHandler:") || name.starts_with(b"Builtin:InterpreterEntry")
    },
    is_interpreted: |name| {
        let tags = ["JS:~", "Function:~", "LazyCompile:~", "InterpretedFunction:"];
        tags.iter().any(|tag| name.starts_with(tag.as_bytes()))
    },
    switch: "give V8 --interpreted-frames-native-stack and record with -g, to see each interpreted \
        function as a caller",
};
