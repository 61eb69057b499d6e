//! Outputs that are inputs, streams, links or folders.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};

use super::*;
use crate::support::*;

#[test]
fn an_output_that_is_an_input_is_refused() {
    let scratch = workload(Form::File, 4, 4);
    fs::hard_link(scratch.path("perf.data"), scratch.path("hard")).unwrap();
    symlink("perf.data", scratch.path("soft")).unwrap();
    fs::create_dir(scratch.path("below")).unwrap();
    let (before, absolute) = (snapshot(&scratch), scratch.path("perf.data"));
    for name in [
        "perf.data",
        "./below/../perf.data",
        absolute.to_str().unwrap(),
        "hard",
        "soft",
        &dump_name(),
    ] {
        for flag in ["-o", "--json"] {
            assert_says(&scratch.run(&[flag, name]).exits(1).stderr, &[name, "never"]);
            assert!(snapshot(&scratch) == before, "{flag} {name}");
        }
    }
    for script in [
        "-i soft -o perf.data",
        "-i - -o perf.data <perf.data",
        "-o - >>perf.data",
        "-o /dev/fd/3 3>>perf.data",
    ] {
        assert_says(
            &Run::of(&mut shell(&scratch, &format!(r#""$0" {script}"#))).exits(1).stderr,
            &["input"],
        );
        assert!(snapshot(&scratch) == before, "{script}");
    }
}

#[test]
fn an_output_inside_or_around_an_input_is_refused() {
    let scratch = workload(Form::Directory, 4, 4);
    let before = snapshot(&scratch);
    for output in
        ["perf.data", "perf.data/", "perf.data/data.0", "perf.data/data.9", "perf.data/new"]
    {
        assert_says(&scratch.run(&["-o", output]).exits(1).stderr, &["input"]);
    }
    assert_says(
        &scratch.run(&["-i", "perf.data/data", "-o", "perf.data"]).exits(1).stderr,
        &["perf.data"],
    );
    assert!(snapshot(&scratch) == before);
}

#[test]
fn a_folder_is_replaced_only_if_it_holds_just_a_recording() {
    let scratch = workload(Form::Directory, 4, 4);
    scratch.inject(&[]);
    scratch.write("perf.data.jitted/data.7", "left by a run with more threads");
    scratch.inject(&[]);
    assert!(!scratch.path("perf.data.jitted/data.7").exists());

    scratch.write("mine/data", "not a recording");
    scratch.write("perf.data.jitted/notes.txt", "mine");
    let before = snapshot(&scratch);
    for output in [OUTPUT, "mine"] {
        assert_says(&scratch.run(&["-o", output]).exits(1).stderr, &[output, "folder"]);
    }
    assert!(snapshot(&scratch) == before);

    // A file and a folder can take each other's place.
    fs::remove_file(scratch.path("perf.data.jitted/notes.txt")).unwrap();
    scratch.write("pipe.data", scratch.run(&["-o", "-"]).success().stdout_bytes);
    assert!(scratch.inject_as("pipe.data", OUTPUT, &[]).output.is_file());
    assert!(scratch.inject(&[]).output.is_dir());
    assert!(temporary_names(&scratch).is_empty());

    fs::create_dir(scratch.path("empty")).unwrap();
    for output in ["empty", "missing/", "."] {
        assert_says(&scratch.run(&["-i", "pipe.data", "-o", output]).exits(1).stderr, &[output]);
    }
    scratch.inject_as("perf.data", "empty/", &[]);
}

#[test]
fn the_null_device_is_written_to_and_stays() {
    // By way of a descriptor, so that a fault here cannot cost the machine its /dev/null.
    for form in [Form::File, Form::Pipe, Form::Directory] {
        let scratch = workload(form, 4, 4);
        Run::of(shell(&scratch, r#""$0" -o /dev/fd/3 3>/dev/null"#).env("TMPDIR", "missing"))
            .success();
        assert_eq!(scratch.elves().len(), 4);
    }
}

#[test]
fn devices_are_written_to_by_name_and_stay() {
    let scratch = workload(Form::File, 4, 4);
    let script = r#"touch null full && mount --bind /dev/null null && mount --bind /dev/full full || exit 99
        "$0" -o null && "$0" --json null && test -c null && ! "$0" -o full && test -c full"#;
    let run = with_own_mounts(&scratch, script);
    assert_says(&run.success().stderr, &["full", "No space left"]);
}

#[test]
fn fifos_and_descriptors_get_the_inputs_form_and_stay() {
    for form in [Form::File, Form::Pipe] {
        let scratch = workload(form, 4, 300);
        let expected = fs::read(scratch.inject(&[]).output).unwrap();
        make_fifo(&scratch, "fifo");
        let script = r#""$0" -o fifo & cat fifo >from-fifo; wait $! &&
            "$0" -o /dev/stdout >from-file && "$0" -o /dev/fd/3 3>&1 | cat >from-pipe"#;
        Run::of(&mut shell(&scratch, script)).success();
        for name in ["from-fifo", "from-file", "from-pipe"] {
            assert!(scratch.read(name) == expected, "{form:?} {name}");
        }
        assert!(fs::metadata(scratch.path("fifo")).unwrap().file_type().is_fifo());
    }
}

#[test]
fn a_non_blocking_socket_as_standard_output_gets_everything() {
    let scratch = workload(Form::Pipe, 4, 3000);
    let expected = fs::read(scratch.inject(&[]).output).unwrap();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    let mut run = scratch
        .command()
        .args(["-q", "-o", "/dev/stdout"])
        .stdout(OwnedFd::from(theirs))
        .spawn()
        .unwrap();
    let (mut received, mut piece) = (Vec::<u8>::new(), [0; 512]);
    while let len @ 1.. = ours.read(&mut piece).unwrap() {
        received.extend(&piece[..len]);
    }
    assert!(run.wait().unwrap().success() && received == expected);
}

#[test]
fn a_closed_pipe_is_an_error_and_no_panic() {
    let scratch = workload(Form::File, 4, 3000);
    let mut run = start(&scratch, &["-o", "-"]);
    run.stdout.take().unwrap().read_exact(&mut [0; 16]).unwrap();
    let ended = run.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert_says(&String::from_utf8_lossy(&ended.stderr), &["standard output", "Broken pipe"]);
}

#[test]
fn a_closed_or_full_standard_error_costs_no_output() {
    let scratch = workload(Form::File, 4, 4);
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    for stderr in
        [OwnedFd::from(closed), File::options().write(true).open("/dev/full").unwrap().into()]
    {
        assert!(scratch.command().arg("-v").stderr(stderr).status().unwrap().success());
        fs::remove_file(scratch.path(OUTPUT)).unwrap();
    }
}

#[test]
fn a_terminal_gets_no_recording() {
    let script = tool("script");
    let scratch = workload(Form::File, 4, 4);
    for (output, status) in [("-", 2), ("/dev/fd/1", 1)] {
        let command = format!("'{}' -o {output}", env!("CARGO_BIN_EXE_jitinject"));
        let run =
            Run::of(scratch.program(&script).args(["-qec", &command, "typescript"])).exits(status);
        assert!(
            run.stdout.contains("terminal") && !run.stdout.contains("PERFILE2"),
            "{}",
            run.stdout
        );
    }
}

#[test]
fn a_socket_file_is_left_alone() {
    let scratch = workload(Form::File, 4, 4);
    let _listener = UnixListener::bind(scratch.path("socket")).unwrap();
    assert_says(&scratch.run(&["-o", "socket"]).exits(1).stderr, &["is a socket"]);
    assert!(fs::metadata(scratch.path("socket")).unwrap().file_type().is_socket());
}
