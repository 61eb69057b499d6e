//! Dumps and maps that do not tell of every function that held an address.

use std::fs::File;
use std::time::{Duration, SystemTime};

use super::*;

fn write_map(scratch: &Scratch, entries: &[(u64, &str)]) {
    let lines = entries.iter().map(|(start, name)| format!("{start:x} 40 {name}\n"));
    scratch.write(format!("perf-{PID}.map"), lines.collect::<String>());
}

/// `dead` is replaced after `last`, which is the last function that the dump has.
fn killed_run() -> (Dump, [(u64, &'static str); 4]) {
    let mut dump = dump_of(PID, "dead");
    dump.load(at(10), B, "last", &NOPS);
    (dump, [(A, "dead"), (B, "last"), (C, "fresh"), (A + 32, "newer")])
}

#[test]
fn an_address_that_the_map_gives_to_a_later_function_loses_its_name_where_the_dump_ends() {
    let (whole_records, entries) = killed_run();
    let mut torn = whole_records.clone();
    torn.load(at(11), C, "fresh", &NOPS);
    torn.records.truncate(torn.records.len() - 30);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(5), A + 40);
    for (time, address) in (20..).zip([A + 40, A + 8, A + 72, B, C]) {
        recording.sample(PID, at(time), address);
    }
    for dump in [whole_records, torn] {
        let scratch = Scratch::with(&recording, &[&dump]);
        write_map(&scratch, &entries);
        let injected =
            assert_names(&scratch, &[], &["dead", UNKNOWN, "dead", "newer", "last", "fresh"]);
        assert!(injected.stderr.contains("1 sample lie where this map"), "{}", injected.stderr);
        assert_eq!(injected.json["samples"]["unnamed"]["ambiguous"], 1);
    }
}

#[test]
fn the_later_function_has_the_address_once_the_map_was_complete() {
    let (dump, entries) = killed_run();
    let began = SystemTime::now() - Duration::from_secs(10);
    let wall = began.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as u64;
    let mut recording =
        Recording::with(Layout { clock_data: Some((wall, at(0))), ..Layout::default() });
    recording.jit_process(PID);
    for time in [5, 1500, 4000] {
        recording.sample(PID, at(time), A + 40);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    write_map(&scratch, &entries);
    let map = File::open(scratch.path(format!("perf-{PID}.map"))).unwrap();
    map.set_modified(began + Duration::from_secs(2)).unwrap();
    assert_names(&scratch, &[], &["dead", UNKNOWN, "newer"]);
}

#[test]
fn a_load_that_was_lost_in_the_middle_of_a_dump_ends_the_older_name_too() {
    let mut dump = dump_of(PID, "dead");
    dump.load(at(10), B, "before", &NOPS).garbage(&[0xee; 100]);
    dump.load(at(30), C, "after", &NOPS).load(at(40), A, "newest", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID);
    for time in [5, 35, 45] {
        recording.sample(PID, at(time), A + 40);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    let entries = [(A, "dead"), (B, "before"), (A + 32, "lost"), (C, "after"), (A, "newest")];
    write_map(&scratch, &entries);
    assert_names(&scratch, &[], &["dead", UNKNOWN, "newest"]);
}

#[test]
fn a_whole_dump_keeps_its_names_beside_a_map_that_lists_more() {
    let mut dump = dump_of(PID, "first");
    dump.load(at(10), A, "second", &NOPS).load(at(11), B, "last", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(5), A + 40).sample(PID, at(20), A + 40);
    let scratch = Scratch::with(&recording, &[&dump]);
    write_map(&scratch, &[(A, "1st"), (A, "2nd"), (A + 32, "stubs"), (B, "last"), (C, "more")]);
    assert_eq!(assert_names(&scratch, &[], &["first", "second"]).stderr, "");
}

const OLD: &str = "int java.lang.String.length()";
const LATE: &str = "long Late.run(long)";

/// A method that began at `A` is freed at `at(20)`, and `LATE` gets its place.
fn jvm_run(layout: Layout) -> Scratch {
    let mut recording = unmarked(layout);
    for (time, address) in [(10, CODE), (11, A + 0x100), (12, B), (40, A + 0x100)] {
        recording.sample(PID, at(time), address);
    }
    let scratch = Scratch::with(&recording, &[]);
    write_map(&scratch, &[(CODE, "Interpreter"), (A + 0x100, LATE), (B, OLD)]);
    scratch
}

#[test]
fn a_jvms_map_names_an_address_only_after_its_log_has_freed_what_was_there() {
    let log = [
        (2, "Installing method (4) Early.run(J)J ".to_owned()),
        (3, "Installing method (3) java.lang.String.length()I ".to_owned()),
        (20, format!("Flushing nmethod     55/{A:#018x}, level=4, osr=0. method run (c2)")),
        (30, "Installing osr method (4) Late.run(J)J @ 2".to_owned()),
    ];
    let log: String = log.map(|(time, text)| format!("[{}ns] {text}\r\n", at(time))).concat();
    for (clock, last) in [(Some(Layout::MONOTONIC), LATE), (None, UNKNOWN)] {
        let scratch = jvm_run(Layout { clock, ..Layout::default() });
        scratch.write(format!("perf-{PID}.log"), &log);
        let injected = scratch.inject(&[]);
        assert_eq!(perf().names(&injected.output), ["Interpreter", UNKNOWN, OLD, last]);
        assert_eq!(injected.warnings(), ["no-times"]);
    }
}

#[test]
fn a_jvms_map_without_its_log_gets_advice() {
    let injected = jvm_run(Layout::default()).inject(&["--strict"]);
    assert!(injected.warning("map-undated").contains("-Xlog:"));
}
