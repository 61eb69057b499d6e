//! How the programs that hold V8 are made to report their code.

use crate::runtime::{Interpreter, PROGRAM, Program, Setup, Trial, Variable};

pub(super) const PROGRAMS: &[Program] = &[
    Program {
        name: "Node",
        binaries: &["node", "nodejs", "libnode"],
        switch: "run Node with --perf-prof",
        interpreter: Some(IGNITION),
        environment: |setup| variables("NODE_OPTIONS", " ", setup),
        // Node 10 allows only some of the flags in NODE_OPTIONS, and exits at any other.
        trial: Some(Trial {
            commands: &["node", "nodejs"],
            arguments: &["--version"],
            is_required: false,
        }),
        pid_in_log_name,
        ..PROGRAM
    },
    Program {
        name: "Deno",
        binaries: &["deno"],
        switch: "run Deno with --v8-flags=--perf-prof",
        environment: |setup| variables("DENO_V8_FLAGS", ",", setup),
        pid_in_log_name,
        ..PROGRAM
    },
    Program {
        name: "Chromium",
        binaries: &["chromium", "chromium-", "chrome", "chrome-"],
        switch: "run Chromium with --no-sandbox --js-flags=--perf-prof,--perf-basic-prof",
        // Its renderers end without tearing V8 down, even when the browser exits cleanly.
        cut_dump_advice: Some("add --perf-basic-prof to --js-flags, for a map that names it"),
        pid_in_log_name,
        ..PROGRAM
    },
    Program {
        name: "d8",
        binaries: &["d8"],
        switch: "run d8 with --perf-prof",
        pid_in_log_name,
        ..PROGRAM
    },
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

fn variables(name: &'static str, separator: &'static str, setup: &Setup) -> Vec<Variable> {
    // A signal costs the dump its last buffer, which often has the hottest function. The map is
    // written line by line, and then has the name.
    let mut flags = vec!["--perf-prof", "--perf-basic-prof", "--interpreted-frames-native-stack"];
    if setup.has_dwarf_stacks {
        flags.push("--perf-prof-unwinding-info");
    }
    flags.into_iter().map(|flag| Variable::in_list(name, separator, flag)).collect()
}

/// Each of the flags turns on V8's log, which `PrepareLogFileName` calls `isolate-0x…-PID-v8.log`.
fn pid_in_log_name(name: &str) -> Option<u32> {
    let (_, pid) = name.strip_prefix("isolate-0x")?.strip_suffix("-v8.log")?.split_once('-')?;
    pid.parse().ok()
}
