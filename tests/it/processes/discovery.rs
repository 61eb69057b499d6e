//! Finding the right dump, and refusing the wrong one.

use std::io::Read;
use std::process::Stdio;

use super::*;

fn one_sample() -> Recording {
    Recording::new().jit_process(PID).sample(PID, at(5), A).clone()
}

#[test]
fn dumps_are_sought_in_each_jit_dir_then_beside_the_recording_then_where_recorded() {
    let scratch = Scratch::new();
    let file = format!("jit-{PID}.dump");
    let mut recording = unmarked(Layout::default());
    recording.marker(PID, at(0) + 3000, scratch.path("recorded").join(&file)).sample(PID, at(5), A);
    recording.write(scratch.path("perf.data"));
    let places = ["z-first", "a-second", ".", "recorded"];
    let name = |place| format!("in {place}");
    let paths = places
        .map(|place| scratch.write(format!("{place}/{file}"), dump_of(PID, &name(place)).bytes()));

    for (place, path) in places.into_iter().zip(paths) {
        let injected = assert_names(
            &scratch,
            &["--jit-dir", places[0], "--jit-dir", places[1]],
            &[&name(place)],
        );
        assert_eq!(injected.json["sources"].as_array().unwrap().len(), 1);
        assert!(scratch.elves().iter().any(|elf| elf.parent() == path.parent()));
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn a_dump_is_found_deep_in_a_jit_dir() {
    let scratch = Scratch::with(&one_sample(), &[]);
    scratch.write(format!("debug/jit/llvm-1234/jit-{PID}.dump"), dump_of(PID, "deep").bytes());
    assert_names(&scratch, &["--jit-dir", "debug"], &["deep"]);
}

#[test]
fn a_dump_may_have_another_name() {
    let file = format!("jit-{CHILD}-{PID}-x7Kq.dump");
    for has_marker in [true, false] {
        let mut recording = unmarked(Layout::default());
        if has_marker {
            recording.marker(PID, at(0) + 3000, format!("/nonexistent/{file}"));
        }
        let scratch = Scratch::with(recording.sample(PID, at(5), A), &[]);
        scratch.write(&file, dump_of(PID, "renamed").bytes());
        assert_names(&scratch, &[], &["renamed"]);
    }
}

#[test]
fn a_marker_of_a_deleted_dump_still_names_it() {
    let mut recording = unmarked(Layout::default());
    recording.marker(PID, at(0) + 3000, "/nonexistent/jit-1.dump (deleted)").sample(PID, at(5), A);
    names_are(&recording, &[&dump_of(1, "copied")], &["copied"]);
}

#[test]
fn a_dump_without_a_marker_is_found_by_its_pid() {
    let mut recording = unmarked(Layout::default());
    recording.sample(PID, at(5), A);
    let dumps = [&dump_of(PID, "ours"), &dump_of(OTHER, "a stranger's")];
    assert_eq!(names_are(&recording, &dumps, &["ours"]).stderr, "");
}

#[test]
fn a_marker_that_is_repeated_adds_no_second_copy() {
    let mut recording = one_sample();
    recording.marker(PID, at(6), format!("/nonexistent/jit-{PID}.dump")).sample(PID, at(7), A);
    let injected = names_are(&recording, &[&dump_of(PID, "once")], &["once"; 2]);
    assert_eq!(injected.json["functions"], 1);
    assert_eq!(injected.stderr, "");
}

#[test]
fn a_missing_dump_is_named_in_a_warning_and_costs_no_other() {
    let mut recording = one_sample();
    recording.jit_process(OTHER).sample(OTHER, at(6), A);
    let injected = names_are(&recording, &[&dump_of(OTHER, "present")], &[UNKNOWN, "present"]);
    let message = injected.warning("dump-missing");
    assert!(
        message.contains(&format!("jit-{PID}.dump")) && message.contains("--jit-dir"),
        "{message}"
    );
    assert_eq!(injected.json["samples"]["unnamed"]["no_source"], 1);
}

#[test]
fn a_bad_dump_costs_no_other() {
    for bytes in [&b""[..], b"DTiJ", &[0xff; 100]] {
        let mut recording = one_sample();
        recording.jit_process(OTHER).sample(OTHER, at(6), A);
        let scratch = Scratch::with(&recording, &[&dump_of(OTHER, "good")]);
        scratch.write(format!("jit-{PID}.dump"), bytes);
        let injected = assert_names(&scratch, &[], &[UNKNOWN, "good"]);
        assert!(injected.stderr.contains(&format!("jit-{PID}.dump")), "{}", injected.stderr);
    }
}

/// A dump of the same PID and addresses, written from `time` on.
fn other_run(time: u64) -> Dump {
    Dump { time, ..Dump::new(PID) }.load(time + 1_000_000, A, "other run", &NOPS).clone()
}

#[test]
fn a_dump_from_an_earlier_or_later_run_is_refused() {
    for time in [at(0) - 60_000_000_000, at(60_000)] {
        for mut recording in
            [one_sample(), unmarked(Layout::default()).sample(PID, at(5), A).clone()]
        {
            let injected = names_are(recording.exit(PID, at(6)), &[&other_run(time)], &[UNKNOWN]);
            assert!(injected.warning("dump-stale").contains(&format!("jit-{PID}.dump")));
        }
    }
}

#[test]
fn a_stale_dump_does_not_hide_the_right_one_further_on() {
    let scratch = Scratch::with(&one_sample(), &[&dump_of(PID, "this run")]);
    scratch.write(format!("old/jit-{PID}.dump"), other_run(at(0) - 60_000_000_000).bytes());
    assert_names(&scratch, &["--jit-dir", "old"], &["this run"]);
}

#[test]
fn a_dump_that_grew_after_the_recording_ended_is_not_stale() {
    let mut dump = dump_of(PID, "recorded");
    dump.load(at(60_000), A, "long after", &NOPS).load(at(60_001), 0x9000_0000, "far off", &NOPS);
    assert_eq!(names_are(&one_sample(), &[&dump], &["recorded"]).stderr, "");
}

#[test]
fn a_dump_begun_at_its_marker_is_used_though_its_memory_was_never_shown() {
    let (moved, marked) = (0x9000_0000, at(1));
    let mut recording = unmarked(Layout::default());
    recording.marker(PID, marked, format!("/nonexistent/jit-{PID}.dump")).sample(
        PID,
        at(500),
        moved,
    );
    for (begun, name) in [(marked - 1000, "remapped"), (at(300), UNKNOWN)] {
        let mut dump = Dump { time: begun, ..Dump::new(PID) };
        names_are(&recording, &[dump.load(at(400), moved, "remapped", &NOPS)], &[name]);
    }
}

#[test]
fn a_wall_clock_header_time_does_not_make_a_dump_stale() {
    let dump = Dump { time: 1_800_000_000_000_000, ..dump_of(PID, "microseconds") };
    assert_eq!(names_are(&one_sample(), &[&dump], &["microseconds"]).stderr, "");
}

#[test]
fn without_jit_code_the_output_is_still_written() {
    let mut recording = Recording::new();
    recording.exec(PID, at(0), "cat").file(PID, at(1), CODE, CODE_SIZE, "/nonexistent/cat");
    let injected = names_are(recording.sample(PID, at(2), A), &[], &[UNKNOWN]);
    assert_eq!(injected.warnings(), ["no-jit-code"]);
    assert_eq!(injected.json["samples"]["jit_unnamed"], 0);
}

#[test]
fn a_running_containers_dump_is_found_and_its_elves_outlive_it() {
    let scratch = Scratch::new();
    let mut command = scratch.unshare(&["-rm"], "true");
    scratch.write("stash/dump", Dump::new(1).load(at(1), CODE, "inside", &NOPS).bytes());
    let script =
        "mkdir own && mount -t tmpfs none own && cp stash/dump own/jit-1.dump && echo && exec cat";
    command.args(["sh", "-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut container = command.spawn().unwrap();
    container.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    let (pid, mut recording) = (container.id(), Recording::new());
    recording.exec(pid, at(0), "jit").marker(pid, at(0) + 1, scratch.path("own/jit-1.dump"));
    recording.anon(pid, at(0) + 2, CODE, CODE_SIZE).sample(pid, at(2), CODE);
    recording.write(scratch.path("perf.data"));
    let injected = scratch.inject(&[]);
    container.wait().unwrap();
    assert_eq!(scratch.elves().len(), 1);
    for perf in perfs() {
        assert_eq!(perf.names(&injected.output), ["inside"]);
    }
}

#[test]
fn a_childs_dump_that_begins_with_all_of_its_parents_is_no_copy() {
    let parent = dump_of(PID, "inherited");
    let mut child = dump_of(PID, "inherited");
    child.load_by((CHILD, CHILD), at(12), B, "child's");
    let mut recording = Recording::new();
    recording.jit_process(PID).fork(PID, at(10), CHILD);
    recording.marker(CHILD, at(11), format!("/nonexistent/jit-{CHILD}.dump"));
    recording.sample(PID, at(20), A).sample(CHILD, at(21), A).sample(CHILD, at(22), B);
    let scratch = Scratch::with(&recording, &[&parent]);
    scratch.write(format!("jit-{CHILD}.dump"), child.bytes());
    let injected = scratch.inject(&[]);
    assert_eq!(injected.stderr, "");
    assert_eq!(injected.json["samples"]["jit_named"], 3);
}
