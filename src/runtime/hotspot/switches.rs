//! How the JVM is made to report its code.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use crate::runtime::{JVM_AGENT, PROGRAM, Program, Setup, Variable};

pub(super) const PROGRAMS: &[Program] = &[Program {
    name: "Java",
    binaries: &["java", "libjvm"],
    switch: "run Java 17 or later with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit for \
        names, or with -agentpath:libperf-jvmti.so, which is built with perf, for lines and code too",
    environment,
    shortfall,
    ..PROGRAM
}];

const OPTIONS: &str = "JAVA_TOOL_OPTIONS";

fn environment(setup: &Setup) -> Vec<Variable> {
    // The first lets a JVM that lacks one of the others start all the same.
    let mut flags: Vec<OsString> = vec![
        "-XX:+IgnoreUnrecognizedVMOptions".into(),
        "-XX:+UnlockDiagnosticVMOptions".into(),
        "-XX:+PreserveFramePointer".into(),
    ];
    match setup.jvm_agent {
        // The agent keeps its state in globals, and so must not be loaded twice.
        _ if has_own_agent(setup) => {}
        Some(agent) => flags.extend([agent_flag(agent), "-XX:+DebugNonSafepoints".into()]),
        // The map tells only of what is there at the exit, so no method may take another's place.
        None => flags.extend(["-XX:+DumpPerfMapAtExit".into(), "-XX:-MethodFlushing".into()]),
    }
    let flags = flags.into_iter().map(|flag| Variable::in_list(OPTIONS, " ", flag));
    flags.chain([Variable::new("JITDUMPDIR", setup.dump_folder)]).collect()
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
    let inherited =
        [OPTIONS, "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"].into_iter().flat_map(env::var_os);
    let mut words = setup.words.iter().cloned().chain(inherited);
    words.any(|word| word.to_string_lossy().contains(JVM_AGENT))
}

fn shortfall(setup: &Setup) -> Option<(&'static str, &'static str)> {
    (setup.jvm_agent.is_none() && !has_own_agent(setup)).then_some((
        "ran without perf's agent, so its names come from the map that Java 17 or later writes at \
         exit, which has no lines, no instructions and no methods of unloaded classes",
        "build libperf-jvmti.so with perf, and pass it with --jvm-agent",
    ))
}
