//! Runs that are ended from outside. What is asserted holds whenever the signal lands.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::*;

const MOMENTS: u32 = 12;

fn signal_at_many_moments(form: Form, signal: Signal) {
    let scratch = workload(form, 300, 2000);
    let inputs = snapshot(&scratch);
    let began = Instant::now();
    scratch.run(&[]).success();
    let (duration, finished) = (began.elapsed(), snapshot(&scratch));
    let outputs: Vec<&String> = finished.keys().filter(|name| name.starts_with(OUTPUT)).collect();

    let mut interrupted = 0;
    for moment in 0..MOMENTS {
        for entry in fs::read_dir(scratch.dir()).unwrap().map(Result::unwrap) {
            if entry.file_name() != "perf.data" && entry.file_name() != *dump_name() {
                fs::remove_file(entry.path())
                    .or_else(|_| fs::remove_dir_all(entry.path()))
                    .unwrap();
            }
        }
        scratch.write(OUTPUT, OLD_OUTPUT);
        // A shell starts its background jobs with SIGINT ignored, and jitinject respects that.
        let mut command = scratch.program("env");
        command.args(["--default-signal", env!("CARGO_BIN_EXE_jitinject")]);
        let run = command.stderr(Stdio::piped()).spawn().unwrap();
        // Half of the signals are spread over the run's time, and half over its ELF files.
        if moment % 2 == 0 {
            sleep(duration * moment / (MOMENTS - 2));
        } else {
            let elf = scratch.path(format!("jitted-{PID}-{}.so", 299 * moment / (MOMENTS - 1)));
            while !elf.exists() && !has_ended(&run) {
                std::thread::yield_now();
            }
        }
        kill_process(Pid::from_child(&run), signal).unwrap();
        let status = run.wait_with_output().unwrap().status;
        assert!(status.success() || status.signal() == Some(signal.as_raw()), "{status}");

        let mut left = snapshot(&scratch);
        if signal == Signal::KILL {
            left.retain(|name, _| !name.starts_with(".jitinject-"));
        } else {
            assert_eq!(temporary_names(&scratch), [""; 0]);
        }
        if left.get(OUTPUT).is_some_and(|output| output == OLD_OUTPUT) {
            interrupted += 1;
            left.remove(OUTPUT);
            assert!(!status.success() && inputs.keys().all(|name| left.contains_key(name)));
            for (name, bytes) in &left {
                assert!(
                    finished.get(name) == Some(bytes) && !outputs.contains(&name),
                    "{name} is not whole"
                );
            }
        } else {
            assert!(
                left == finished,
                "the output is there, but not whole or not with all its ELF files"
            );
        }
    }
    assert!(interrupted > 0);
}

#[test]
fn sigint_leaves_the_old_output_or_the_whole_new_one() {
    signal_at_many_moments(Form::Directory, Signal::INT);
}

#[test]
fn sigterm_does_too() {
    signal_at_many_moments(Form::File, Signal::TERM);
    signal_at_many_moments(Form::Directory, Signal::TERM);
}

#[test]
fn sigkill_does_too() {
    signal_at_many_moments(Form::File, Signal::KILL);
    signal_at_many_moments(Form::Directory, Signal::KILL);
}
