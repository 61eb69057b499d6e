//! `jitinject capture` on live processes.

mod forks;
mod lateness;
mod luajit;
mod passing;
mod subject;

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::support::*;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use subject::*;

fn function(name: &str, byte: u8, size: usize) -> (String, Vec<u8>) {
    (name.to_owned(), vec![byte; size])
}

fn name_only(name: &str) -> (String, Vec<u8>) {
    function(name, 0, 0)
}

fn attach(scratch: &Scratch, pid: u32) -> Child {
    scratch
        .command()
        .args(["capture", "-p", &pid.to_string()])
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

/// `unshare` for new user, mount and PID namespaces, or a skip.
fn container(scratch: &Scratch) -> Command {
    scratch.unshare(&["-rmpf", "--mount-proc"], "true")
}

#[test]
fn each_entry_gets_the_code_that_was_there_when_it_was_written() {
    let scratch = with_subject();
    let (mut subject, _map) = Subject::captured(&scratch);
    let (dump, pid) = (subject.dump(&scratch), subject.pid);
    subject.tell("fill 0 40 a1").tell("append 70000000 20 first|70000020 10 sec");
    await_load(&dump, "first");
    subject.tell("append ond half|");
    await_load(&dump, "second half");
    subject.tell("fill 0 40 b2").tell("append 0x70000000 0x30 reused|");
    await_load(&dump, "reused");
    let mappings = fs::read_to_string(format!("/proc/{}/maps", subject.started.id())).unwrap();
    let is_marker = |line: &str| line.contains("r-x") && line.ends_with(dump.to_str().unwrap());
    assert!(mappings.lines().any(is_marker), "{mappings}");
    subject.tell("restart 70000008 8 after emptying|70000030 8 never ended");
    await_load(&dump, "after emptying");
    assert_eq!(subject.finish(), "");

    let wanted = [
        ("first", 0xa1, 32),
        ("second half", 0xa1, 16),
        ("reused", 0xb2, 48),
        ("after emptying", 0xb2, 8),
    ];
    assert_eq!(contents(&dump), wanted.map(|(name, byte, size)| function(name, byte, size)));
    let loads = loads(&dump);
    assert_eq!(loads.iter().map(|load| load.start - CODE).collect::<Vec<_>>(), [0, 0x20, 0, 8]);
    assert!(loads.iter().all(|load| load.pid == pid));
    assert!(loads.is_sorted_by(|a, b| a.time < b.time));
    assert_eq!(fs::metadata(&dump).unwrap().mode() & 0o777, 0o600);
    scratch.run(&["inspect", dump.to_str().unwrap()]).success();
}

#[test]
fn functions_that_are_gone_keep_their_names_and_are_counted() {
    let scratch = with_subject();
    let (mut subject, _map) = Subject::captured(&scratch);
    let dump = subject.dump(&scratch);
    subject.tell("fill 0 40 c3").tell(
        "append 70000000 20 replaced|1000 20 unmapped|70001000 20 zeroed|\
         no entry|ffffffffffffffff 20 wraps|70000000 10000000000 terabyte|70000008 20 kept|",
    );
    await_load(&dump, "kept");
    let stderr = subject.finish();
    let wanted = [
        name_only("replaced"),
        name_only("unmapped"),
        name_only("zeroed"),
        function("kept", 0xc3, 32),
    ];
    assert_eq!(contents(&dump), wanted);
    assert!(loads(&dump).iter().all(|load| load.size == 32));
    assert!(stderr.contains("3 of 4 functions"), "{stderr}");
    assert!(stderr.contains("3 lines") && stderr.contains("no entry"), "{stderr}");
}

#[test]
fn a_block_whose_last_jump_the_next_one_overwrites_keeps_its_code() {
    let scratch = with_subject();
    let (mut subject, _map) = Subject::captured(&scratch);
    let dump = subject.dump(&scratch);
    subject
        .tell("fill 0 1b d4")
        .tell("fill 1b 10 e5")
        .tell("append 70000000 20 block|7000001b 10 next|");
    await_load(&dump, "next");
    assert_eq!(subject.finish(), "");
    assert_eq!(contents(&dump), [function("block", 0xd4, 0x1b), function("next", 0xe5, 16)]);
}

#[test]
fn an_entry_written_just_before_the_exit_is_kept() {
    let scratch = with_subject();
    let script = "echo $$; echo 1000 10 last >/tmp/perf-$$.map";
    let pid = scratch
        .run(&["capture", "--jit-dir", "new/folder", "--", "sh", "-c", script])
        .success()
        .stdout;
    let _map = Map::of(pid.trim().parse().unwrap());
    assert_eq!(
        contents(&scratch.path(format!("new/folder/jit-{}.dump", pid.trim()))),
        [name_only("last")]
    );
}

#[test]
fn an_orphaned_descendant_is_followed_and_a_stranger_is_not() {
    let scratch = with_subject();
    // The inner shell leaves the subject behind, and `cat` lasts until the subject closes the pipe.
    let script = "exec 3<&0; sh -c './subject <&3 &' | cat";
    let mut orphan = Subject::start(scratch.command().args(["capture", "--", "sh", "-c", script]));
    let mut stranger = Subject::start(&mut scratch.program("./subject"));
    let _maps = [orphan.pid, stranger.pid].map(Map::of);
    let dump = orphan.dump(&scratch);
    stranger.tell("fill 0 10 11").tell("append 70000000 10 stranger|");
    orphan.tell("fill 0 10 22").tell("append 70000000 10 orphan|");
    await_load(&dump, "orphan");
    orphan.finish();
    assert_eq!(contents(&dump), [function("orphan", 0x22, 16)]);
    assert!(!stranger.dump(&scratch).exists());
    stranger.finish();
}

#[test]
fn what_an_earlier_process_left_in_the_map_is_skipped() {
    let scratch = with_subject();
    let mut command = container(&scratch);
    fs::copy(env!("CARGO_BIN_EXE_jitinject"), scratch.path("jitinject")).unwrap();
    for pid in 1..100 {
        scratch.write(format!("tmp/perf-{pid}.map"), "70000000 10 stale\n");
    }
    let script = "mount --bind tmp /tmp && exec ./jitinject capture -- ./subject";
    let mut subject = Subject::start(command.args(["sh", "-c", script]));
    let dump = subject.dump(&scratch);
    subject.tell("fill 0 40 33").tell("append 70000020 10 fresh|");
    await_load(&dump, "fresh");
    assert!(
        scratch.read(format!("tmp/perf-{}.map", subject.pid)).starts_with(b"70000000 10 stale")
    );
    subject.finish();
    assert_eq!(contents(&dump), [function("fresh", 0x33, 16)]);
}

#[test]
fn a_running_process_is_followed_until_a_signal_or_its_exit() {
    let scratch = with_subject();
    let mut subject = Subject::start(&mut scratch.program("./subject"));
    let (dump, _map) = (subject.dump(&scratch), Map::of(subject.pid));
    subject.tell("fill 0 40 44").tell("restart 70000000 10 before|");
    let mut first = attach(&scratch, subject.pid);
    await_load(&dump, "before");

    // A dump that is in use is not replaced.
    let mut second = attach(&scratch, subject.pid);
    let second_dump = scratch.path(format!("jit-{}-2.dump", subject.pid));
    await_load(&second_dump, "before");
    kill_process(Pid::from_child(&first), Signal::TERM).unwrap();
    assert!(first.wait().unwrap().success());
    subject.tell("append 70000010 10 after|");
    await_load(&second_dump, "after");
    assert_eq!(contents(&dump), [function("before", 0x44, 16)]);

    // One that an earlier capture left is.
    let mut third = attach(&scratch, subject.pid);
    await_load(&dump, "after");
    subject.finish();
    assert!(second.wait().unwrap().success() && third.wait().unwrap().success());
    assert_eq!(contents(&dump), [function("before", 0x44, 16), function("after", 0x44, 16)]);
}

#[test]
fn a_map_older_than_the_running_process_is_not_its_own() {
    let scratch = with_subject();
    let mut subject = Subject::start(&mut scratch.program("./subject"));
    let (dump, map) = (subject.dump(&scratch), Map::of(subject.pid));
    subject.tell("fill 0 40 55").tell("restart 70000000 10 stale|");
    File::open(&map.0)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(3600))
        .unwrap();
    let mut capture = attach(&scratch, subject.pid);
    let is_map = |entry: fs::DirEntry| fs::read_link(entry.path()).is_ok_and(|path| path == map.0);
    let is_watch = |entry: fs::DirEntry| {
        fs::read_link(entry.path()).is_ok_and(|path| path.ends_with("anon_inode:inotify"))
    };
    let open_files = || fs::read_dir(format!("/proc/{}/fd", capture.id())).unwrap().flatten();
    eventually(|| (open_files().any(is_watch) && open_files().any(is_map)).then_some(()));
    subject.tell("append 70000010 10 fresh|");
    await_load(&dump, "fresh");
    subject.finish();
    assert!(capture.wait().unwrap().success());
    assert_eq!(contents(&dump), [function("fresh", 0x55, 16)]);
}

#[test]
fn a_process_in_a_container_is_followed_under_its_outer_pid() {
    let scratch = with_subject();
    let mut command = container(&scratch);
    let script = "mount -t tmpfs none /tmp && exec ./subject";
    let mut subject = Subject::start(command.args(["sh", "-c", script]));
    let children = format!("/proc/{0}/task/{0}/children", subject.started.id());
    let outer: u32 = fs::read_to_string(children).unwrap().trim().parse().unwrap();
    assert_eq!(subject.pid, 1);
    subject.tell("fill 0 10 66").tell("append 70000000 10 inside|");
    let (mut capture, dump) = (attach(&scratch, outer), scratch.path(format!("jit-{outer}.dump")));
    await_load(&dump, "inside");
    subject.finish();
    assert!(capture.wait().unwrap().success());
    assert_eq!(contents(&dump), [function("inside", 0x66, 16)]);
    assert_eq!(loads(&dump)[0].pid, outer);
}

#[test]
fn a_runtime_s_own_dump_and_a_planted_link_are_left_alone() {
    let scratch = with_subject();
    let (mut subject, _map) = Subject::captured(&scratch);
    let own = Dump::new(subject.pid).load(at(1), CODE, "own", &NOPS).bytes();
    let own_path = scratch.write(subject.dump(&scratch), &own);
    symlink("victim", scratch.path(format!("jit-{}-2.dump", subject.pid))).unwrap();
    subject.tell("fill 0 10 77").tell("append 70000000 10 captured|");
    await_load(&scratch.path(format!("jit-{}-3.dump", subject.pid)), "captured");
    subject.finish();
    assert_eq!(scratch.read(own_path), own);
    assert!(!scratch.path("victim").exists());
}

#[test]
fn a_planted_map_is_refused() {
    let scratch = with_subject();
    let planted = scratch.write("planted", "70000000 10 secret\n");
    let (mut subject, map) = Subject::captured(&scratch);
    let spare = Map(map.0.with_extension("new"));
    subject.tell("fill 0 10 88");
    symlink(&planted, &spare.0).unwrap();
    fs::rename(&spare.0, &map.0).unwrap();
    subject.await_warning();
    assert!(subject.finish().contains("is a symbolic link"));

    if geteuid().is_root() {
        let (subject, map) = Subject::captured(&scratch);
        fs::copy(&planted, &spare.0).unwrap();
        chown(&spare.0, Some(12345), None).unwrap();
        fs::rename(&spare.0, &map.0).unwrap();
        subject.await_warning();
        assert!(subject.finish().contains("belongs to user 12345"));
    } else {
        skip_part("only root can make another user's file");
    }
    assert_eq!(scratch.files(), ["planted", "subject"]);
}

#[test]
fn a_refusal_names_its_cause() {
    let scratch = with_subject();
    let setpriv = tool("setpriv");
    let capture = || {
        let mut command = scratch.program(&setpriv);
        command.args(
            geteuid()
                .is_root()
                .then_some(["--bounding-set=-all", "--inh-caps=-all"])
                .iter()
                .flatten(),
        );
        command.args([env!("CARGO_BIN_EXE_jitinject"), "capture"]);
        command
    };
    let mut subject = Subject::start(capture().args(["--", "./subject"]));
    let (dump, _map) = (subject.dump(&scratch), Map::of(subject.pid));
    subject.tell("fill 0 40 99").tell("append 70000000 10 open|");
    await_load(&dump, "open");
    subject.tell("hide").tell("append 70000010 10 hidden|");
    await_load(&dump, "hidden");
    let attached = Run::of(capture().args(["-p", &subject.pid.to_string()])).exits(1);
    assert!(attached.stderr.contains("memory cannot be read"), "{}", attached.stderr);
    let stderr = subject.finish();
    assert!(stderr.contains("PR_SET_DUMPABLE"), "{stderr}");
    assert_eq!(contents(&dump), [function("open", 0x99, 16), name_only("hidden")]);
}

#[test]
fn a_dump_that_cannot_be_written_does_not_stop_the_command() {
    let scratch = with_subject();
    let mut command = scratch.program("sh");
    command.args([
        "-c",
        "ulimit -f 1; exec \"$0\" capture -- ./subject",
        env!("CARGO_BIN_EXE_jitinject"),
    ]);
    let mut subject = Subject::start(&mut command);
    let (dump, _map) = (subject.dump(&scratch), Map::of(subject.pid));
    subject.tell("fill 0 4000 aa").tell("append 70000000 4000 large|");
    eventually(|| fs::metadata(&dump).ok().filter(|dump| dump.len() > 0));
    subject.tell("append 70000000 10 later|");
    let stderr = subject.finish();
    assert_eq!(stderr.matches("ulimit -f").count(), 1, "{stderr}");
}
