//! How the programs that hold V8 are made to report their code.

use crate::runtime::{Interpreter, PROGRAM, Program, Setup, Trial, Variable};

pub(super) const PROGRAMS: &[Program] = &[
    Program {
        name: "Node",
        binaries: &["node", "nodejs", "libnode"],
        switch: "run Node with --perf-prof",
        interpreter: Some(IGNITION),
        environment: node_environment,
        // Node 10 allows only some of the flags in NODE_OPTIONS, and exits at any other.
        trial: Some(Trial {
            commands: &["node", "nodejs"],
            arguments: &["--version"],
            is_required: false,
        }),
        without_dump: |_| {
            Some((
                "wrote no jitdump, so its code has no lines or instructions",
                "run it in a folder that it can write to, and let NODE_OPTIONS reach it",
            ))
        },
        pid_in_log_name,
        ..PROGRAM
    },
    Program {
        name: "Deno",
        binaries: &["deno"],
        switch: "run Deno with --v8-flags=--perf-prof",
        environment: deno_environment,
        // It exits at a flag that its V8 lacks, and older ones cannot be told where to write.
        // Unlike `eval`, this subcommand checks the flags without filling Deno's cache.
        trial: Some(Trial {
            commands: &["deno"],
            arguments: &["completions", "bash"],
            is_required: false,
        }),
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

/// V8 writes its dump and log in the working directory, and `NODE_OPTIONS` cannot move them. If it
/// may not, Node 20 prints the log on standard output, and Node 26 aborts.
fn node_environment(setup: &Setup) -> Vec<Variable> {
    let flags = flags(setup).filter(|_| setup.can_write_here);
    flags.map(|flag| Variable::in_list("NODE_OPTIONS", " ", flag)).collect()
}

fn deno_environment(setup: &Setup) -> Vec<Variable> {
    // Every V8 has the flags that write files, so the trial tries only those that move them.
    let variable = |flag: &str, trial_value| Variable {
        trial_value: Some(trial_value),
        ..Variable::in_list("DENO_V8_FLAGS", ",", flag)
    };
    let mut variables = Vec::from_iter(flags(setup).map(|flag| variable(flag, "--no-perf-prof")));
    // A comma would end the flag, and V8 expands `%` in the name of its log.
    match setup.dump_folder.to_str().filter(|folder| !folder.contains([',', '%'])) {
        Some(folder) => variables.extend([
            variable(&format!("--perf-prof-path={folder}"), "--perf-prof-path=."),
            variable(&format!("--logfile={folder}/v8.log"), "--logfile=v8.log"),
        ]),
        None if setup.can_write_here => {}
        None => variables.clear(),
    }
    variables
}

fn flags(setup: &Setup) -> impl Iterator<Item = &'static str> {
    // A signal costs the dump its last buffer, which often has the hottest function. The map is
    // written line by line, and then has the name.
    let always = ["--perf-prof", "--perf-basic-prof", "--interpreted-frames-native-stack"];
    always.into_iter().chain(setup.has_dwarf_stacks.then_some("--perf-prof-unwinding-info"))
}

/// Each of the flags turns on V8's log, which `PrepareLogFileName` calls `isolate-0x…-PID-v8.log`.
fn pid_in_log_name(name: &str) -> Option<u32> {
    let (_, pid) = name.strip_prefix("isolate-0x")?.strip_suffix("-v8.log")?.split_once('-')?;
    pid.parse().ok()
}
