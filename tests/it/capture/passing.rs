//! The command's streams, signals and exit status pass through capture.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

#[test]
fn streams_arguments_and_status_pass_through() {
    let scratch = Scratch::new();
    let input = File::open(scratch.write("input", "in\n")).unwrap();
    let script = "cat; echo \"$@\" >&2; exit 7";
    let run = Run::of(
        scratch
            .command()
            .args(["capture", "--", "sh", "-c", script, "sh", "-p", "--help"])
            .stdin(input),
    );
    assert_eq!((run.status.code(), run.stdout.as_str()), (Some(7), "in\n"));
    assert!(run.stderr.starts_with("-p --help\n"), "{}", run.stderr);
    assert_eq!(scratch.files(), ["input"]);
}

#[test]
fn a_command_s_death_by_signal_is_repeated() {
    let run = Scratch::new().run(&["capture", "--", "sh", "-c", "kill -USR1 $$"]);
    assert_eq!(run.status.signal(), Some(Signal::USR1.as_raw()));
}

#[test]
fn signals_sent_to_capture_reach_the_command() {
    let scratch = Scratch::new();
    let script =
        "trap 'echo USR2' USR2; trap 'exit 9' TERM; echo ready; while :; do sleep 0.02; done";
    let mut command = scratch.command();
    let mut capture = command
        .args(["capture", "--", "sh", "-c", script])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(capture.stdout.take().unwrap()).lines().map(Result::unwrap);
    for (printed, signal) in [("ready", Signal::USR2), ("USR2", Signal::TERM)] {
        assert_eq!(lines.next().unwrap(), printed);
        kill_process(Pid::from_child(&capture), signal).unwrap();
    }
    assert_eq!(capture.wait().unwrap().code(), Some(9));
}

#[test]
fn the_command_starts_as_it_would_without_capture() {
    let scratch = Scratch::new();
    let show = "sh -c \"ls /proc/self/fd; exec grep -E 'Sig(Ign|Blk)' /proc/self/status\"";
    for setup in ["", "trap '' HUP XFSZ;"] {
        let [plain, captured] = ["", "\"$0\" capture --"].map(|capture| {
            let script = format!("{setup} exec {capture} {show}");
            output_of(scratch.program("sh").args(["-c", &script, env!("CARGO_BIN_EXE_jitinject")]))
        });
        assert_eq!(plain, captured);
    }
}

#[test]
fn faults_that_can_be_foreseen_come_before_the_command_runs() {
    let scratch = Scratch::new();
    let missing = scratch.run(&["capture", "--", "./missing"]);
    assert!(
        !missing.status.success() && missing.stderr.contains("./missing: cannot be run"),
        "{missing:?}"
    );

    scratch.write("file", "");
    let unwritable = scratch.run(&["capture", "--jit-dir", "file", "--", "touch", "ran"]).exits(1);
    assert!(unwritable.stderr.contains("--jit-dir") && !fs::exists(scratch.path("ran")).unwrap());

    let absent = scratch.run(&["capture", "-p", &PID.to_string()]).exits(1);
    assert!(absent.stderr.contains("not a running process"), "{}", absent.stderr);
}
