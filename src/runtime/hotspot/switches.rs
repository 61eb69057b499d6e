//! How the JVM is made to report its code.

use std::ffi::OsString;
use std::path::Path;

use crate::runtime::{JVM_AGENT, PROGRAM, Program, Setup, Variable};

pub(super) const PROGRAMS: &[Program] = &[Program {
    name: "Java",
    binaries: &["java", "libjvm"],
    switch: super::ADVICE,
    environment,
    shortfall,
    ..PROGRAM
}];

/// The JVM reads the first before its command line, and the second after it.
const OPTIONS: &str = "JAVA_TOOL_OPTIONS";
const LATE_OPTIONS: &str = "_JAVA_OPTIONS";

const UNLOCK: &str = "-XX:+UnlockDiagnosticVMOptions";
const IGNORE_UNKNOWN: &str = "-XX:+IgnoreUnrecognizedVMOptions";

fn environment(setup: &Setup) -> Vec<Variable> {
    let early = |flag: &str| Variable::in_list(OPTIONS, " ", flag);
    let late = |flag: &str| Variable::in_list(LATE_OPTIONS, " ", flag);
    let mut variables = vec![early(IGNORE_UNKNOWN), early("-XX:+PreserveFramePointer")];
    match setup.jvm_agent {
        // The agent keeps its state in globals, and so must not be loaded twice.
        _ if has_own_agent(setup) => {}
        Some(agent) => variables.extend([
            Variable::in_list(OPTIONS, " ", agent_flag(agent)),
            early(UNLOCK),
            early("-XX:+DebugNonSafepoints"),
        ]),
        None => variables.extend([
            // The map tells only what is there at the exit, so no method may take another's place.
            early("-XX:-MethodFlushing"),
            // Java 8's `parse_options_environment_variable` ignores an unknown flag only if it was
            // told to before it began on that variable.
            late(IGNORE_UNKNOWN),
            late(UNLOCK),
            late("-XX:+DumpPerfMapAtExit"),
        ]),
    }
    variables.push(Variable::new("JITDUMPDIR", setup.dump_folder));
    variables
}

/// Quoted as `Arguments::parse_options_buffer` reads it, which knows no escapes.
fn agent_flag(agent: &Path) -> OsString {
    let quote = if agent.as_os_str().as_encoded_bytes().contains(&b'"') { "'" } else { "\"" };
    let mut flag = OsString::from(format!("-agentpath:{quote}"));
    flag.push(agent);
    flag.push(quote);
    flag
}

fn has_own_agent(setup: &Setup) -> bool {
    let mut words = setup.words.iter().chain(setup.inherited).map(|word| word.to_string_lossy());
    words.any(|word| word.contains("-agentpath:") && word.contains(JVM_AGENT))
}

fn shortfall(setup: &Setup) -> Option<(&'static str, &'static str)> {
    (setup.jvm_agent.is_none() && !has_own_agent(setup)).then_some((
        "ran without perf's agent, so its names come from the map that Java 17 or later writes at \
         exit, which has no lines, no instructions and no methods of unloaded classes",
        "build libperf-jvmti.so with perf, and pass it with --jvm-agent",
    ))
}
