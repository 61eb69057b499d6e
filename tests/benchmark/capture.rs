//! How much `jitinject capture` slows a command down.

use std::fs;
use std::path::Path;
use std::time::Instant;

use crate::measure::{Bench, command, median};
use crate::rows::{at_most, seconds, table};

/// What `.ci/build-luajit` makes.
const LUAJIT: &str = "target/luajit/luajit";
const PAIRS: usize = 21;
/// A name, how many traces to compile, and how many turns each one's loop takes.
const WORKLOADS: [(&str, u32, u32); 5] = [
    ("Nothing", 0, 0),
    ("One hot loop", 1, 2_000_000_000),
    ("100 traces", 100, 20_000_000),
    ("5,000 traces", 5000, 400_000),
    ("5,000 short-lived traces", 5000, 40_000),
];

pub fn slowdown(_: &Bench) {
    let luajit = Path::new(env!("CARGO_MANIFEST_DIR")).join(LUAJIT);
    if !luajit.exists() {
        return println!("skipped: LuaJIT is not built (see .ci/build-luajit)");
    }
    table(&["Workload", "Alone", "Added by capture", "In percent"]);
    for (name, traces, turns) in WORKLOADS {
        let script = format!(
            "local ffi = require 'ffi' ffi.cdef 'int getpid(void);' print(ffi.C.getpid())
            for n = 1, {traces} do
              load('local x = 1 for i = 1, {turns} do x = bit.bxor(bit.rol(x, 3), i) end return x')()
              if n % 500 == 0 then jit.flush() end
            end"
        );
        let words = [env!("CARGO_BIN_EXE_jitinject"), "capture", "--", luajit.to_str().unwrap()];
        let pairs = (0..PAIRS).map(|_| (time(&words[3..], &script), time(&words, &script)));
        let (alone, added) = pairs.map(|(alone, captured)| (alone, captured - alone)).unzip();
        let (alone, added) = (median(alone), median(added));
        let share = if traces == 0 { String::new() } else { at_most(100.0 * added / alone, 2.0) };
        println!("| {name} | {} | {} | {share} |", seconds(alone), seconds(added));
    }
}

/// `script` prints its PID, so that its map can be removed.
fn time(words: &[&str], script: &str) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let mut command = command(words[0], folder.path());
    command.args(&words[1..]).args(["-e", script]).stdout(std::process::Stdio::piped());
    let start = Instant::now();
    let output = command.output().unwrap();
    let time = start.elapsed().as_secs_f64();
    assert!(output.status.success(), "{command:?}: {output:?}");
    let pid = String::from_utf8(output.stdout).unwrap();
    let _ = fs::remove_file(format!("/tmp/perf-{}.map", pid.trim()));
    time
}
