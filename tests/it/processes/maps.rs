//! Finding perf maps, and what they may name.

use std::fs::File;
use std::time::{Duration, SystemTime};

use super::*;

fn map(entries: &[(u64, &str)]) -> String {
    entries.iter().map(|(start, name)| format!("{start:x} 40 {name}\n")).collect()
}

fn with_map(recording: &Recording, entries: &[(u64, &str)]) -> Scratch {
    let scratch = Scratch::with(recording, &[]);
    scratch.write(format!("perf-{PID}.map"), map(entries));
    scratch
}

#[test]
fn maps_are_sought_in_a_jit_dir_then_beside_the_recording_then_in_tmp() {
    // No other test uses this PID, and no other run of this one does at the same time.
    let pid = 2 * PID + std::process::id();
    let file = format!("perf-{pid}");
    let in_tmp = tempfile::Builder::new()
        .prefix(&file)
        .rand_bytes(0)
        .suffix(".map")
        .tempfile_in("/tmp")
        .unwrap();
    std::fs::write(&in_tmp, map(&[(A, "in tmp")])).unwrap();
    let mut recording = Recording::new();
    recording.exec(pid, at(0), "jit").anon(pid, at(1), CODE, CODE_SIZE).sample(pid, at(2), A);
    let scratch = Scratch::with(&recording, &[]);
    let given = scratch.write(format!("maps/{file}.map"), map(&[(A, "given")]));
    let beside = scratch.write(format!("{file}.map"), map(&[(A, "beside")]));

    for (name, path) in [("given", given), ("beside", beside)] {
        assert_names(&scratch, &["--jit-dir", "maps"], &[name]);
        std::fs::remove_file(path).unwrap();
    }
    let injected = scratch.inject(&["--elf-dir", "."]);
    drop(in_tmp);
    for perf in perfs() {
        assert_eq!(perf.names(&injected.output), ["in tmp"]);
    }
}

#[test]
fn a_whole_map_takes_one_elf() {
    let mut recording = unmarked(Layout::default());
    recording.sample(PID, at(1), A).sample(PID, at(2), B + 63).sample(PID, at(3), B + 64);
    let scratch = with_map(&recording, &[(A, "one"), (B, "two words"), (C, "unsampled")]);
    let injected = assert_names(&scratch, &[], &["one", "two words", UNKNOWN]);
    assert_eq!(injected.json["elf_files"], 1);
    assert_eq!(injected.json["sources"][0]["kind"], "perf-map");
}

#[test]
fn a_map_fills_in_what_a_dump_lacks_and_never_overrides_it() {
    let mut dump = dump_of(PID, "dumped");
    dump.load(at(50), C, "dumped late", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(2), B).sample(PID, at(3), A).sample(PID, at(4), C);
    recording.sample(PID, at(5), A + 80).sample(PID, at(6), A + 40);
    let scratch = with_map(&recording, &[(A + 32, "straddles"), (B, "mapped"), (C, "same place")]);
    scratch.write(dump.file_name(), dump.bytes());
    assert_names(&scratch, &[], &["mapped", "dumped", "dumped late", "straddles", "dumped"]);
}

#[test]
fn a_map_names_code_in_every_kind_of_anonymous_memory() {
    let kinds = [
        "/memfd:code (deleted)",
        "[anon:jit]",
        "/dev/zero (deleted)",
        "/SYSV00000000 (deleted)",
        "[heap]",
    ];
    for memory in kinds {
        let mut recording = Recording::new();
        recording.exec(PID, at(0), "jit").file(PID, at(1), CODE, CODE_SIZE, memory);
        assert_names(&with_map(recording.sample(PID, at(2), A), &[(A, "code")]), &[], &["code"]);
    }
}

#[test]
fn entries_inside_a_binary_are_left_to_it() {
    let mut recording = unmarked(Layout::default());
    recording.file(PID, at(1), 0x40_0000, 0x1000, "/nonexistent/runtime");
    recording.sample(PID, at(2), 0x40_0010).sample(PID, at(3), A);
    let scratch = with_map(&recording, &[(0x40_0000, "builtin"), (A, "compiled")]);
    assert_eq!(assert_names(&scratch, &[], &[UNKNOWN, "compiled"]).stderr, "");
}

#[test]
fn children_inherit_entries_until_they_exec() {
    let mut recording = unmarked(Layout::default());
    recording.fork(PID, at(1), CHILD).sample(CHILD, at(2), A).sample(CHILD, at(3), B);
    recording.sample(PID, at(4), B).exec(CHILD, at(5), "other").anon(CHILD, at(6), CODE, CODE_SIZE);
    recording.sample(CHILD, at(7), A);
    let scratch = with_map(&recording, &[(A, "inherited"), (B, "parent's")]);
    assert_names(&scratch, &[], &["inherited", "parent's", "parent's", UNKNOWN]);
}

#[test]
fn a_childs_own_map_comes_before_its_parents() {
    let mut recording = unmarked(Layout::default());
    recording.fork(PID, at(1), CHILD).sample(CHILD, at(2), A).sample(CHILD, at(3), B).sample(
        PID,
        at(4),
        B,
    );
    let scratch = with_map(&recording, &[(A, "inherited"), (B, "parent's")]);
    scratch.write(format!("perf-{CHILD}.map"), map(&[(B, "child's")]));
    assert_names(&scratch, &[], &["inherited", "child's", "parent's"]);
}

#[test]
fn a_map_belongs_to_the_image_that_ran_its_code_not_to_the_launcher() {
    let mut recording = Recording::new();
    recording.exec(PID, at(0), "env").file(PID, at(1), 0x40_0000, 0x1000, "/nonexistent/env");
    recording.sample(PID, at(2), 0x40_0000).exec(PID, at(3), "jit").anon(
        PID,
        at(4),
        CODE,
        CODE_SIZE,
    );
    let scratch = with_map(recording.sample(PID, at(5), A), &[(A, "compiled")]);
    assert_eq!(assert_names(&scratch, &[], &[UNKNOWN, "compiled"]).stderr, "");
}

#[test]
fn a_containers_map_is_found_under_its_inner_pid() {
    let mut recording = unmarked(Layout::default());
    recording.marker(PID, at(0) + 3000, "/nonexistent/jit-7.dump");
    recording.sample(PID, at(2), A).sample(PID, at(3), B);
    let scratch = Scratch::with(&recording, &[&dump_of(7, "dumped")]);
    scratch.write("perf-7.map", map(&[(B, "mapped")]));
    assert_names(&scratch, &[], &["dumped", "mapped"]);
}

#[test]
fn containers_with_only_maps_are_matched_by_addresses() {
    let elsewhere = 0x9000_0000;
    let mut recording = unmarked(Layout::default());
    recording.exec(OTHER, at(0), "jit").anon(OTHER, at(1), elsewhere, CODE_SIZE);
    recording.sample(PID, at(2), A).sample(OTHER, at(3), elsewhere);
    let scratch = Scratch::with(&recording, &[]);
    scratch.write("maps/one/perf-1.map", map(&[(elsewhere, "second")]));
    scratch.write("maps/two/perf-1.map", map(&[(A, "first")]));
    assert_names(&scratch, &["--jit-dir", "maps"], &["first", "second"]);
}

#[test]
fn a_map_with_another_host_pid_is_only_a_guess() {
    let scratch = Scratch::with(unmarked(Layout::default()).sample(PID, at(2), A), &[]);
    scratch.write(format!("perf-{OTHER}.map"), map(&[(A, "guessed")]));
    assert_names(&scratch, &[], &["guessed"]).warning("source-guessed");
}

#[test]
fn a_map_of_memory_that_the_process_never_had_is_stale() {
    let mut recording = unmarked(Layout::default());
    let entries: Vec<_> = (0..50).map(|index| (0x9000_0000 + 0x100 * index, "other run")).collect();
    let scratch = with_map(recording.sample(PID, at(2), A), &entries);
    assert_names(&scratch, &[], &[UNKNOWN]).warning("map-stale");
}

#[test]
fn a_map_last_written_before_its_process_began_is_stale() {
    let start = Duration::from_secs(1_700_000_000);
    let clock_data = Some((start.as_nanos() as u64, at(0)));
    let mut recording = unmarked(Layout { clock_data, ..Layout::default() });
    let scratch = with_map(recording.sample(PID, at(2), A), &[(A, "entry")]);
    let file = File::open(scratch.path(format!("perf-{PID}.map"))).unwrap();

    file.set_modified(SystemTime::UNIX_EPOCH + start - Duration::from_secs(3600)).unwrap();
    assert_names(&scratch, &[], &[UNKNOWN]).warning("map-stale");
    // A copy is newer than its recording.
    file.set_modified(SystemTime::UNIX_EPOCH + start + Duration::from_secs(3600)).unwrap();
    assert_names(&scratch, &[], &["entry"]);
}

#[test]
fn the_later_of_overlapping_entries_wins_and_the_samples_are_counted() {
    let mut recording = unmarked(Layout::default());
    for (time, ip) in (1..).zip([A, A + 32, A + 40, A + 63, A + 64, B]) {
        recording.sample(PID, at(time), ip);
    }
    let scratch =
        with_map(&recording, &[(A, "earlier"), (B, "twice"), (A + 32, "later"), (B, "twice")]);
    let injected =
        assert_names(&scratch, &[], &["earlier", "later", "later", "later", "later", "twice"]);
    assert!(injected.warning("map-overlap").contains("3 samples"), "{}", injected.stderr);
}

#[test]
fn a_luajit_trace_has_its_line() {
    let mut recording = unmarked(Layout::default());
    let scratch = with_map(recording.sample(PID, at(2), A + 9), &[(A, "TRACE_3::/src/hot.lua:4")]);
    for mode in MODES {
        let output = scratch.inject(mode).output;
        for perf in perfs() {
            assert_eq!(
                perf.lines(&output),
                [Some("/src/hot.lua:4".to_owned())],
                "{mode:?} {perf:?}"
            );
        }
    }
}
