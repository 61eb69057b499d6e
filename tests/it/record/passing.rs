//! The command's streams, status and signals.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::*;

#[test]
fn streams_and_status_pass_through() {
    let scratch = Scratch::new();
    let input = fs::File::open(scratch.write("input", "in\n")).unwrap();
    let command = ["-q", "--", "sh", "-c", "cat; echo err >&2; exit 7"];
    let run = Run::of(record(&scratch).args(command).stdin(input)).exits(7);
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("in\n", "err\n"));
    assert!(perf().opens(&scratch.path("profile/perf.data")));

    let run = Run::of(record(&scratch).args(["-o", "killed", "--", "sh", "-c", "kill -USR1 $$"]));
    assert_eq!(run.status.signal(), Some(Signal::USR1.as_raw()));
    assert!(scratch.path("killed/perf.data").exists());
}

#[test]
fn strict_speaks_only_if_the_command_succeeded() {
    let scratch = Scratch::new();
    Run::of(record(&scratch).args(["--strict", "true"])).exits(3);
    Run::of(record(&scratch).args(["--strict", "false"])).exits(1);
}

/// Starts it in a group of its own, as a shell would, and waits for the command's first line.
fn start(command: &mut Command) -> Child {
    // A caller in the background has SIGINT ignored, and that would be inherited.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::new(AtomicBool::new(false)))
        .unwrap();
    let mut child = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn ctrl_c_still_gives_a_profile_with_the_newest_code() {
    need(&["node"]);
    let scratch = Scratch::new();
    scratch.write(
        "endless.js",
        "function spin(x) { for (let i = 1; i < 1e5; i++) x = (x * 31 + x % i) | 0; return x; }
         for (let round = 0, x = 1; ; round++) {
           x = spin(x);
           if (round === 1000) require('fs').writeSync(1, 'hot\\n');
         }",
    );
    let command = ["--json", "profile/verdict.json", "--", "sh", "-c", "node endless.js; true"];
    let mut run = start(record(&scratch).args(command));
    kill_process_group(Pid::from_child(&run), Signal::INT).unwrap();
    assert_eq!(run.wait().unwrap().signal(), Some(Signal::INT.as_raw()));

    assert_tidy(&scratch, &["endless.js"]);
    assert_eq!(verdict(&scratch)["samples"]["jit_unnamed"], 0);
    assert!(samples_in(perf(), &scratch.path("profile/perf.data"), "endless.js").0 >= 100);
}

#[test]
fn a_command_that_handles_a_signal_gets_it_once_and_no_other() {
    let script = "trap 'echo INT >>got' INT; trap 'echo TERM >>got' TERM; echo ready
        until [ -e got ]; do sleep 0.05; done; sleep 0.3; exit 5";
    for (signal, name) in [(Signal::INT, "INT\n"), (Signal::TERM, "TERM\n")] {
        let scratch = Scratch::new();
        let mut run = start(record(&scratch).args(["-q", "--", "sh", "-c", script]));
        kill_process(Pid::from_child(&run), signal).unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(5));
        assert_eq!(scratch.read("got"), name.as_bytes());
        assert!(perf().opens(&scratch.path("profile/perf.data")));
    }
}

#[test]
fn a_runtime_that_outlives_the_command_is_named() {
    need(&["node"]);
    let scratch = Scratch::new();
    scratch.write(
        "daemon.js",
        "const fs = require('fs');
         fs.writeFileSync('up', '');
         setInterval(() => fs.existsSync('up') || process.exit(), 50);",
    );
    let script = "node daemon.js >/dev/null 2>&1 & until [ -e up ]; do sleep 0.05; done";
    let run = Run::of(record(&scratch).args(["--", "sh", "-c", script])).success();
    fs::remove_file(scratch.path("up")).unwrap();
    assert!(run.stderr.contains("outlived the command"), "{}", run.stderr);
}
