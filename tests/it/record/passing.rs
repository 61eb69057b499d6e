//! The command's streams, status and signals.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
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
    assert_newest_code_is_kept(Signal::INT, |run| kill_process_group(run, Signal::INT).unwrap());
}

#[test]
fn so_does_a_kill() {
    assert_newest_code_is_kept(Signal::KILL, |_| {});
}

/// `stop` is called when the program is hot. For SIGKILL, it then ends itself.
fn assert_newest_code_is_kept(signal: Signal, stop: fn(Pid)) {
    need(&["node"]);
    let scratch = Scratch::new();
    scratch.write(
        "endless.js",
        "function spin(x) { for (let i = 1; i < 1e5; i++) x = (x * 31 + x % i) | 0; return x; }
         for (let round = 0, x = 1; ; round++) {
           x = spin(x);
           if (round === 1000) require('fs').writeSync(1, 'hot\\n');
           if (round === 1001 && process.argv[2] === '9') process.kill(process.pid, 'SIGKILL');
         }",
    );
    let number = signal.as_raw().to_string();
    let command = ["--strict", "--", "node", "endless.js", &number];
    let mut run = start(record(&scratch).args(JSON).args(command));
    stop(Pid::from_child(&run));
    assert_eq!(run.wait().unwrap().signal(), Some(signal.as_raw()));

    assert_tidy(&scratch, &["endless.js"]);
    let samples = &report(&scratch)["samples"];
    assert_eq!(samples["jit_unnamed"], 0);
    assert!(samples["jit_with_line"].as_u64().unwrap() >= 100, "{samples}");
    assert!(samples_in(perf(), &scratch.path("profile/perf.data"), "endless.js").0 >= 100);
}

/// It exits with the number of times that it got SIGTERM.
const COUNTER: &str = "
    #include <signal.h>
    #include <stdio.h>
    #include <time.h>
    #include <unistd.h>
    static volatile sig_atomic_t count;
    static void note(int signal) { count++; }
    int main(int argc, char **argv) {
        if (argc > 1) setpgid(0, 0);
        signal(SIGTERM, note);
        puts(\"ready\");
        fflush(stdout);
        while (!count) usleep(1000);
        for (struct timespec left = {0, 300000000}; nanosleep(&left, &left););
        return count;
    }";

#[test]
fn one_signal_reaches_the_command_once() {
    let scratch = Scratch::new();
    compile(&scratch, "counter", COUNTER, &[]);
    for (command, is_for_group) in
        [(&["./counter"][..], false), (&["./counter"], true), (&["./counter", "own-group"], true)]
    {
        let mut run = start(record(&scratch).arg("-q").args(command));
        let send = if is_for_group { kill_process_group } else { kill_process };
        send(Pid::from_child(&run), Signal::TERM).unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(1), "{command:?}, {is_for_group}");
    }
    assert!(perf().opens(&scratch.path("profile/perf.data")));
}

#[test]
fn the_command_and_its_children_end_when_record_is_killed() {
    let scratch = Scratch::new();
    let script = "(echo ready; sleep 20; echo child ran on); echo ran on";
    let mut run = start(record(&scratch).args(["sh", "-c", script]));
    run.kill().unwrap();
    let mut rest = String::new();
    run.stdout.take().unwrap().read_to_string(&mut rest).unwrap();
    run.wait().unwrap();
    assert_eq!(rest, "");
}

#[test]
fn blocked_and_ignored_signals_are_the_commands_alone() {
    need(&["timeout"]);
    let scratch = Scratch::new();
    let recording = record(&scratch);
    let report_after = |start: &[&OsStr]| {
        let mut command = scratch.program("timeout");
        command.args(["-s", "KILL", "60", "env", "--block-signal=CHLD", "--ignore-signal=PIPE"]);
        // The last seven digits leave out the signals that glibc keeps for itself.
        let masks = ["grep", "-oP", r"Sig(Blk|Ign).*\K.{7}", "/proc/self/status"];
        output_of(command.args(start).args(masks))
    };
    let start: Vec<_> = [recording.get_program()].into_iter().chain(recording.get_args()).collect();
    assert_eq!(report_after(&start), report_after(&[]));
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
    // The library stays for it.
    let mut command = record(&scratch);
    command.env("JITINJECT_TMPDIR", scratch.home());
    let run = Run::of(command.args(["--", "sh", "-c", script])).success();
    fs::remove_file(scratch.path("up")).unwrap();
    assert!(run.stderr.contains("outlived the command"), "{}", run.stderr);
}
