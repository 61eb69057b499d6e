//! Inputs that grow, shrink or are replaced under a run.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::Output;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::*;

fn grow(path: &Path) {
    File::options().append(true).open(path).unwrap().write_all(&[0xff; 9000]).unwrap();
}

fn shrink(path: &Path) {
    File::options().write(true).open(path).unwrap().set_len(100).unwrap();
}

fn replace(path: &Path) {
    let new = path.with_extension("new");
    fs::write(&new, "something else").unwrap();
    fs::rename(new, path).unwrap();
}

/// Changes the recording while the run waits for room in the pipe that it writes to.
fn change_while_writing(scratch: &Scratch, change: fn(&Path)) -> Output {
    let mut run = start(scratch, &["-o", "-"]);
    let mut first = [0];
    run.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
    change(&scratch.path("perf.data"));
    let mut ended = run.wait_with_output().unwrap();
    ended.stdout.insert(0, first[0]);
    ended
}

#[test]
fn a_recording_that_grows_or_is_replaced_is_used_as_it_was() {
    for change in [grow, replace] {
        let scratch = workload(Form::Pipe, 4, 3000);
        let undisturbed = scratch.run(&["-o", "-"]).success().stdout_bytes;
        let ended = change_while_writing(&scratch, change);
        assert!(ended.status.success() && ended.stdout == undisturbed, "{}", ended.status);
    }
}

#[test]
fn a_recording_that_shrinks_is_a_clear_error() {
    // With a dump the records are walked, and without one they are copied in bulk.
    for has_dump in [true, false] {
        let scratch = workload(Form::Pipe, 4, 3000);
        if !has_dump {
            fs::remove_file(scratch.path(dump_name())).unwrap();
        }
        let ended = change_while_writing(&scratch, shrink);
        assert_eq!(ended.status.code(), Some(1), "{}", ended.status);
        assert_says(&String::from_utf8_lossy(&ended.stderr), &["perf.data", "shrank"]);
    }
}

#[test]
fn inputs_that_change_while_elf_files_are_written_give_a_result_or_an_error() {
    let changes = [(grow as fn(&Path), false), (replace, false), (shrink, true)];
    for (victim, (change, may_fail)) in ["perf.data", &dump_name()]
        .into_iter()
        .flat_map(|name| changes.map(|change| (name, change)))
    {
        let scratch = workload(Form::File, 1500, 1500);
        scratch.run(&[]).success();
        let mut undisturbed = snapshot(&scratch);
        scratch.elves().iter().for_each(|elf| fs::remove_file(elf).unwrap());
        scratch.write(OUTPUT, OLD_OUTPUT);

        let run = start(&scratch, &[]);
        while !scratch.path(format!("jitted-{PID}-0.so")).exists() && !has_ended(&run) {
            std::thread::yield_now();
        }
        kill_process(Pid::from_child(&run), Signal::STOP).unwrap();
        change(&scratch.path(victim));
        kill_process(Pid::from_child(&run), Signal::CONT).unwrap();
        let ended = run.wait_with_output().unwrap();

        let mut left = snapshot(&scratch);
        left.remove(victim);
        undisturbed.remove(victim);
        if ended.status.success() {
            assert!(left == undisturbed, "{victim}");
        } else {
            assert!(may_fail && ended.status.code() == Some(1), "{victim}: {ended:?}");
            assert_says(&String::from_utf8_lossy(&ended.stderr), &[victim, "shrank"]);
            assert_eq!(left.remove(OUTPUT).unwrap(), OLD_OUTPUT);
            // Earlier outputs map these names, so none may hold what a cut dump turned into.
            for (name, bytes) in &left {
                assert!(
                    undisturbed.get(name) == Some(bytes),
                    "{name} is wrong after {victim} shrank"
                );
            }
        }
    }
}
