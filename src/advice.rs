//! Recognises runtimes in a recording, to tell their users which switch to set.

use crate::recording::{LifeId, Recording};
use crate::text::printable;

/// The start of a command's or mapped file's name, and how that runtime reports its code.
const RUNTIMES: [(&[&str], &str); 14] = [
    (&["node", "libnode"], "run Node with --perf-prof"),
    (&["deno"], "run Deno with --v8-flags=--perf-prof"),
    (&["d8", "chrom"], "give V8 the flag --perf-prof"),
    (&["bun"], "run Bun with BUN_JSC_useJITDump=1"),
    (&["java", "libjvm"], "run Java with -agentpath:libperf-jvmti.so -XX:+PreserveFramePointer"),
    (&["dotnet", "libcoreclr"], "run .NET with DOTNET_PerfMapEnabled=1"),
    (&["julia", "libjulia"], "run Julia with ENABLE_JITPROFILING=1"),
    (&["wasmtime", "libwasmtime", "_libwasmtime"], "run Wasmtime with --profile=jitdump"),
    (
        &["luajit", "libluajit"],
        "build LuaJIT with -DLUAJIT_USE_PERFTOOLS and run it under `jitinject capture`",
    ),
    (&["php"], "run PHP with -d opcache.jit_debug=0x20"),
    (&["beam"], "run Erlang with +JPperf true"),
    (&["ruby", "libruby"], "run Ruby with --yjit-perf"),
    (&["qemu-"], "run QEMU with -jitdump"),
    (&["python", "libpython"], "run Python 3.13 or later with -X perf_jit"),
];

pub const ANY_RUNTIME: &str = "switch on the runtime's jitdump or perf map (node --perf-prof, python -X perf_jit, \
    DOTNET_PerfMapEnabled=1, java -agentpath:libperf-jvmti.so), or pass its folder with --jit-dir";

/// What to switch on in the runtime that a life ran, if it is one that we know.
pub fn switch(recording: &Recording, id: LifeId) -> Option<&'static str> {
    let processes = &recording.processes;
    let files = processes.ancestry(id).flat_map(|life| life.memory.mappings().iter().take(1000));
    let files = files.filter(|mapping| mapping.is_executable).filter_map(|mapping| mapping.file());
    let mut names: Vec<&[u8]> = files.map(|file| processes.files[file as usize].name()).collect();
    names.push(&processes.life(id).command);
    let is_run = |prefix: &&str| names.iter().any(|name| name.starts_with(prefix.as_bytes()));
    RUNTIMES.iter().find(|(prefixes, _)| prefixes.iter().any(is_run)).map(|(_, switch)| *switch)
}

/// "process 12 (node)".
pub fn process(recording: &Recording, id: LifeId) -> String {
    let life = recording.processes.life(id);
    match &*life.command {
        b"" => format!("process {}", life.pid),
        command => format!("process {} ({})", life.pid, printable(command)),
    }
}
