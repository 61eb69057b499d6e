//! Full disks, signals, changing inputs, hostile sizes and paths, each brought about for real.

mod changing_inputs;
mod library;
mod limits;
mod no_room;
mod outputs;
mod signals;
mod staying_in_place;
mod wrong_files;

use std::collections::BTreeMap;
use std::fs;
use std::process::{Child, Command, Stdio};

use crate::support::*;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

const OUTPUT: &str = "perf.data.jitted";
const OLD_OUTPUT: &[u8] = b"the output of an earlier run";

/// One process with `functions` functions, and `samples` samples of about 1 KB that go round them.
fn workload(form: Form, functions: u64, samples: u64) -> Scratch {
    let (mut recording, mut dump) =
        (Recording::with(Layout { form, ..Layout::default() }), Dump::new(PID));
    for number in 0..functions {
        dump.load(at(1) + number, CODE + 64 * number, format!("function_{number}"), &NOPS);
    }
    recording.jit_process(PID).next_part();
    for number in 0..samples {
        recording.chain(PID, at(2) + number, &[CODE + 64 * (number % functions); 120]);
    }
    Scratch::with(&recording, &[&dump])
}

fn dump_name() -> String {
    Dump::new(PID).file_name()
}

/// Every file's name and contents.
fn snapshot(scratch: &Scratch) -> BTreeMap<String, Vec<u8>> {
    scratch.files().into_iter().map(|name| (name.clone(), scratch.read(name))).collect()
}

/// A shell that runs `script` with the binary as `$0`.
fn shell(scratch: &Scratch, script: &str) -> Command {
    let mut command = scratch.program("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_jitinject")]);
    command
}

/// Runs `script` as [`shell`] does, where it can mount things that nobody else sees; or skips.
fn with_own_mounts(scratch: &Scratch, script: &str) -> Run {
    need(&["mount"]);
    let mut command = scratch.unshare(&["-rm"], "mount -t tmpfs tmpfs \"$HOME\"");
    Run::of(command.args(["sh", "-c", script, env!("CARGO_BIN_EXE_jitinject")]))
}

fn start(scratch: &Scratch, args: &[&str]) -> Child {
    scratch.command().args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Whether `run` is over. It is not reaped, so its id stays its own and can be signalled.
fn has_ended(run: &Child) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pid(Pid::from_child(run)), options).unwrap().is_some()
}

fn make_fifo(scratch: &Scratch, name: &str) {
    Run::of(scratch.program("mkfifo").arg(name)).success();
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "expected {phrases:?} in: {text}");
}

fn temporary_names(scratch: &Scratch) -> Vec<String> {
    let names = fs::read_dir(scratch.dir()).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).filter(|name| name.starts_with('.')).collect()
}

#[test]
fn eight_runs_at_once_all_succeed_with_the_right_result() {
    for (form, flags) in
        [(Form::File, MODES[0]), (Form::Directory, MODES[0]), (Form::Pipe, MODES[2])]
    {
        let scratch = workload(form, 200, 200);
        let inputs = scratch.files();
        scratch.inject(flags);
        let alone = snapshot(&scratch);
        for elf in scratch.elves() {
            fs::remove_file(elf).unwrap();
        }
        assert!(alone.len() > inputs.len());
        for _ in 0..3 {
            let runs: Vec<Child> = (0..8).map(|_| start(&scratch, flags)).collect();
            for run in runs {
                let ended = run.wait_with_output().unwrap();
                assert!(ended.status.success(), "{ended:?}");
            }
            assert!(snapshot(&scratch) == alone, "{form:?}: {:?}", temporary_names(&scratch));
        }
    }
}

#[test]
fn sixty_four_open_files_are_enough_for_a_thousand_dumps() {
    let (mut recording, scratch) = (Recording::new(), Scratch::new());
    let pids = PID..PID + 1000;
    for pid in pids.clone() {
        // Each in a folder of its own, so that open folders count too.
        let mut dump = Dump::new(pid);
        dump.load(at(1), CODE, format!("function_of_{pid}"), &NOPS);
        let path = scratch.write(format!("{pid}/{}", dump.file_name()), dump.bytes());
        recording.exec(pid, at(0), "jit").marker(pid, at(0) + 1, path).anon(
            pid,
            at(0) + 2,
            CODE,
            CODE_SIZE,
        );
    }
    pids.clone().for_each(|pid| _ = recording.sample(pid, at(2), CODE));
    recording.write(scratch.path("perf.data"));
    let mut command = shell(&scratch, r#"ulimit -n 64; exec "$0" --strict --buildid-dir cache"#);
    Run::of(command.env("RAYON_NUM_THREADS", "128")).success();
    if let Some(perf) = perf_if_any() {
        assert_eq!(
            perf.names(&scratch.path(OUTPUT)),
            pids.map(|pid| format!("function_of_{pid}")).collect::<Vec<_>>()
        );
    }
}
