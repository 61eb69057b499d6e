//! Files and memory that could be taken for something else.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::*;

fn map_line(start: u64, name: &str) -> String {
    format!("{start:x} 40 {name}\n")
}

fn set_date(scratch: &Scratch, name: &str, date: SystemTime) {
    File::open(scratch.path(name)).unwrap().set_modified(date).unwrap();
}

/// A process that ran for a second, until `ended`, and a recording that was saved then.
fn finished_run(clock: Option<u32>, ended: SystemTime, scratch: &Scratch) {
    let wall = ended.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as u64;
    let mut recording = unmarked(Layout {
        clock,
        clock_data: clock.map(|_| (wall, at(1000))),
        ..Layout::default()
    });
    recording.sample(PID, at(5), A).exit(PID, at(1000)).write(scratch.path("perf.data"));
    set_date(scratch, "perf.data", ended);
}

#[test]
fn a_file_that_a_later_run_wrote_over_is_refused() {
    let later_dump =
        Dump { time: at(9000), ..Dump::new(PID) }.load(at(9001), A, "later", &NOPS).bytes();
    let map = (format!("perf-{PID}.map"), map_line(A, "later").into_bytes(), "map-stale");
    let dump = (format!("jit-{PID}.dump"), later_dump, "dump-stale");
    for (clock, (name, bytes, code)) in
        [(Some(Layout::MONOTONIC), &map), (None, &map), (None, &dump)]
    {
        let scratch = Scratch::new();
        let Ok(created) = fs::metadata(scratch.write(name, bytes)).unwrap().created() else {
            skip("this file system keeps no dates of creation")
        };
        finished_run(clock, created + Duration::from_millis(500), &scratch);
        assert_eq!(assert_names(&scratch, &[], &["later"]).stderr, "");
        set_date(&scratch, name, created + Duration::from_secs(1));
        assert_names(&scratch, &[], &[UNKNOWN]).warning(code);
    }
}

#[test]
fn a_map_made_after_its_process_ended_is_a_guess_unless_it_is_known_for_a_copy() {
    let scratch = Scratch::new();
    let (name, ended) = (format!("perf-{PID}.map"), SystemTime::now() - Duration::from_secs(3600));
    finished_run(Some(Layout::MONOTONIC), ended, &scratch);
    scratch.write(format!("copies/{name}"), map_line(A, "entry"));
    let flags = ["--jit-dir", "copies"];
    assert_names(&scratch, &flags, &["entry"]).warning("source-guessed");

    scratch.write(&name, map_line(A, "entry"));
    set_date(&scratch, &name, ended);
    assert_eq!(assert_names(&scratch, &flags, &["entry"]).stderr, "");

    // The whole folder was copied.
    set_date(&scratch, &name, SystemTime::now());
    set_date(&scratch, "perf.data", SystemTime::now());
    assert_eq!(assert_names(&scratch, &[], &["entry"]).stderr, "");
}

#[test]
fn samples_vouch_for_code_in_memory_that_was_moved() {
    let moved = 0x9000_0000;
    let mut recording = unmarked(Layout { clock: None, ..Layout::default() });
    recording.sample(PID, at(5), moved + 8);
    let dumped =
        names_are(&recording, &[Dump::new(PID).load(at(1), moved, "moved", &NOPS)], &["moved"]);
    assert_eq!(dumped.stderr, "");
    let scratch = Scratch::with(&recording, &[]);
    scratch.write(format!("perf-{PID}.map"), map_line(moved, "moved"));
    assert_eq!(assert_names(&scratch, &[], &["moved"]).stderr, "");
}

#[test]
fn a_map_of_builtins_and_bytecode_is_stale_only_if_other_code_ran() {
    for (ip, is_stale) in [(0x40_0000, false), (A, true)] {
        let mut recording = unmarked(Layout::default());
        recording.file(PID, at(1), 0x40_0000, 0x1000, "/nonexistent/runtime").sample(
            PID,
            at(2),
            ip,
        );
        let scratch = Scratch::with(&recording, &[]);
        scratch.write(
            format!("perf-{PID}.map"),
            map_line(0x40_0000, "builtin") + &map_line(0x9000_0000, "bytecode"),
        );
        let injected = scratch.inject(&[]);
        assert_eq!(injected.stderr.contains("map-stale"), is_stale, "{}", injected.stderr);
        assert_eq!(injected.stderr.is_empty(), !is_stale);
    }
}

#[test]
fn an_old_dump_is_no_fault_of_a_process_that_has_a_map() {
    let old = Dump { time: 1000, ..Dump::new(PID) }.load(2000, A, "old", &NOPS).clone();
    let scratch = Scratch::with(unmarked(Layout::default()).sample(PID, at(2), A), &[&old]);
    scratch.write(format!("perf-{PID}.map"), map_line(A, "entry"));
    assert_eq!(assert_names(&scratch, &[], &["entry"]).stderr, "");
}

#[test]
fn a_map_in_a_jit_dir_may_have_any_name() {
    for (name, is_guess) in
        [("service.map", true), ("symbols", true), (&format!("app-{PID}.txt"), false)]
    {
        let scratch = Scratch::with(unmarked(Layout::default()).sample(PID, at(2), A), &[]);
        scratch.write("maps/bundle.js.map", "{\"version\":3}");
        scratch.write(format!("maps/{name}"), map_line(A, "entry"));
        let injected = assert_names(&scratch, &["--jit-dir", "maps"], &["entry"]);
        assert_eq!(injected.warnings(), Vec::from_iter(is_guess.then_some("source-guessed")));
    }
}

#[test]
fn a_deleted_file_is_jit_memory_only_if_it_is_shared() {
    for (flags, unnamed) in [(1, 1), (2, 0)] {
        let mut recording = Recording::new();
        let mapping =
            Mapping { flags, ..Mapping::new(PID, at(1), CODE, CODE_SIZE, "/tmp/a1b2 (deleted)") };
        recording.exec(PID, at(0), "a1b2").mmap2(&mapping).sample(PID, at(2), A);
        assert_eq!(names_are(&recording, &[], &[UNKNOWN]).json["samples"]["jit_unnamed"], unnamed);
    }
}

#[test]
fn a_program_gets_back_the_text_that_it_moved_but_a_library_does_not() {
    let scratch = Scratch::new();
    scratch.write("app.c", "__attribute__((aligned(4096))) int main(void) { return 0; }");
    let flags = ["-nostdlib", "-static", "-Wl,-e,main,-Ttext=0x401000", "app.c", "-o", "app"];
    output_of(scratch.program(tool("gcc")).args(flags));
    fs::copy(scratch.path("app"), scratch.path("libapp.so")).unwrap();
    let bytes = scratch.read("app");
    let file = object::File::parse(&*bytes).unwrap();
    let (offset, _) = object::ObjectSection::file_range(
        &object::Object::section_by_name(&file, ".text").unwrap(),
    )
    .unwrap();
    let main = 0x5500_0000_1000;
    let part = |name: &str, time, start: u64, size| {
        let path = scratch.path(name);
        Mapping {
            offset: offset + start - main,
            ..Mapping::new(PID, time, start, size, path.to_str().unwrap())
        }
    };
    for (name, is_attached, wanted) in
        [("app", false, "main"), ("libapp.so", false, UNKNOWN), ("app", true, "main")]
    {
        let mut recording = Recording::new();
        if is_attached {
            recording.comm(PID, PID, 0, "app").mmap2(&part(name, 0, main - 0x1000, 0x1000));
            recording.anon(PID, 0, main, 0x1000).mmap2(&part(name, 0, main + 0x1000, 0x1000));
        } else {
            recording.exec(PID, at(0), "app").mmap2(&part(name, at(1), main - 0x1000, 0x3000));
            recording.anon(PID, at(2), main, 0x1000);
        }
        recording.fork(PID, at(3), CHILD).sample(PID, at(4), main).sample(CHILD, at(5), main);
        recording.write(scratch.path("perf.data"));
        let injected = scratch.inject(&[]);
        for perf in perfs() {
            assert_eq!(perf.names(&injected.output), [wanted; 2], "{name} {is_attached} {perf:?}");
        }
        assert_eq!(injected.json["samples"]["jit_unnamed"], if wanted == UNKNOWN { 2 } else { 0 });

        let once = fs::read(&injected.output).unwrap();
        scratch.write("perf.data", &once);
        assert!(fs::read(scratch.inject(&[]).output).unwrap() == once, "a second run adds nothing");
    }
}

#[test]
fn advice_on_clocks_asks_only_for_what_was_not_done() {
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(2), A).sample(PID, at(11), A);
    let counted = Dump { flags: 1, time: 2 * at(0), ..Dump::new(PID) };
    for (mut dump, ticks, code) in
        [(counted, 2, "clock-estimated"), (Dump::new(PID), 0, "no-times")]
    {
        dump.load(ticks * at(1), A, "old", &NOPS).load(ticks * at(10), A, "new", &NOPS);
        let injected = Scratch::with(&recording, &[&dump]).inject(&[]);
        let message = injected.warning(code);
        assert!(message.contains("make the runtime") && !message.contains("-k mono"), "{message}");
    }
}
