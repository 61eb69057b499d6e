//! Recordings that began late: whose code an inherited dump holds, and which of it is gone.

use super::*;

/// What perf writes of a running process that maps the dumps of `owners`.
fn attached<'a>(recording: &'a mut Recording, pid: u32, owners: &[u32]) -> &'a mut Recording {
    recording.comm(pid, pid, 0, "jit").anon(pid, 0, CODE, CODE_SIZE);
    owners.iter().fold(recording, |recording, &owner| recording.marker_of(pid, 0, owner))
}

#[test]
fn a_worker_does_not_get_what_its_master_compiled_after_the_fork() {
    let mut master = dump_of(PID, "boot");
    master.load(at(30), A, "over boot", &NOPS).load(at(31), B, "housekeeping", &NOPS);
    let mut worker = Dump { time: at(10), ..Dump::new(CHILD) };
    worker.load(at(11), B, "handler", &NOPS);
    let mut recording = Recording::new();
    attached(&mut recording, CHILD, &[PID, CHILD]).sample(CHILD, at(5000), A).sample(
        CHILD,
        at(5001),
        B,
    );
    assert_eq!(names_are(&recording, &[&master, &worker], &["boot", "handler"]).stderr, "");
}

#[test]
fn a_worker_does_not_get_what_a_sibling_wrote_to_their_dump() {
    let mut dump = dump_of(PID, "boot");
    dump.load_by((CHILD, CHILD), at(11), B, "own");
    dump.load_by((OTHER, OTHER), at(12), B, "sibling's").load_by(
        (OTHER, OTHER),
        at(13),
        C,
        "only sibling's",
    );
    let mut recording = Recording::new();
    attached(&mut recording, CHILD, &[PID]);
    recording.sample(CHILD, at(5000), A).sample(CHILD, at(5001), B).sample(CHILD, at(5002), C);
    names_are(&recording, &[&dump], &["boot", "own", UNKNOWN]);
}

#[test]
fn a_worker_that_wrote_nothing_gets_no_name_where_its_master_had_several() {
    let mut master = dump_of(PID, "boot");
    master.load(at(2), B, "before the fork?", &NOPS).load(at(30), B, "after it?", &NOPS);
    let mut recording = Recording::new();
    attached(&mut recording, CHILD, &[PID]).sample(CHILD, at(5000), A).sample(CHILD, at(5001), B);
    let injected = names_are(&recording, &[&master], &["boot", UNKNOWN]);
    assert!(injected.warning("inheritance-unknown").contains("1 sample "));
    assert_eq!(injected.json["samples"]["unnamed"]["ambiguous"], 1);
}

#[test]
fn a_container_is_not_taken_for_a_worker() {
    for (inner, has_thread) in [(7, false), (5000, true)] {
        let mut recording = Recording::new();
        attached(&mut recording, PID, &[inner]).sample(PID, at(5000), A);
        if has_thread {
            recording.comm(PID, CHILD, 0, "compiler");
        }
        let mut dump = dump_of(inner, "old");
        assert_eq!(
            names_are(&recording, &[dump.load(at(2), A, "new", &NOPS)], &["new"]).stderr,
            ""
        );
    }
}

#[test]
fn a_fork_that_states_its_parents_pid_is_known_by_its_repeated_index() {
    let mut dump = dump_of(PID, "parent's");
    dump.next_index = 0;
    dump.load_by((PID, CHILD), at(2), A, "child's");
    let mut recording = Recording::new();
    attached(&mut recording, PID, &[PID]).sample(PID, at(5000), A);
    names_are(&recording, &[&dump], &["parent's"]);

    let mut dump = dump_of(PID, "old");
    names_are(
        &recording,
        &[dump.load_by((PID, CHILD), at(2), A, "by a past thread")],
        &["by a past thread"],
    );
}

#[test]
fn a_second_copy_of_the_workers_dump_changes_nothing() {
    for inode in [0, 12] {
        let marker = |pid| Mapping {
            inode,
            ..Mapping::new(pid, 0, 0x1000, 0x1000, format!("/gone/jit-{PID}.dump"))
        };
        let mut recording = Recording::new();
        for pid in [CHILD, OTHER] {
            attached(&mut recording, pid, &[]).mmap2(&marker(pid)).sample(pid, at(5000), A);
        }
        let dump = dump_of(PID, "boot");
        let scratch = Scratch::with(&recording, &[&dump]);
        scratch.write(format!("copies/{}", dump.file_name()), dump.bytes());
        assert_eq!(assert_names(&scratch, &["--jit-dir", "copies"], &["boot"; 2]).stderr, "");
    }
}

#[test]
fn a_later_piece_keeps_a_childs_inheritance_or_tells_that_it_cannot() {
    // perf describes only the command's own process again. One child shows itself in the dump.
    let mut dump = dump_of(PID, "inherited");
    dump.load_by((CHILD, CHILD), at(10), B, "own");
    let mut recording = Recording::new();
    attached(&mut recording, PID, &[PID]);
    recording.sample(CHILD, at(5000), A).sample(CHILD, at(5001), B).sample(OTHER, at(5002), A);
    let injected = names_are(&recording, &[&dump], &["inherited", "own", UNKNOWN]);
    assert!(injected.warning("inheritance-unknown").contains("1 sample "));
}

#[test]
fn freed_code_does_not_hide_a_library_but_code_that_lies_in_a_file_keeps_its_name() {
    let scratch = Scratch::new();
    let library = scratch.write("libplug.so", [[0xcc; 64], NOPS].concat());
    let (program, plugin) = (0x40_0000, 0x9000_0000);
    let mut recording = Recording::new();
    attached(&mut recording, PID, &[PID]).file(PID, 0, program, 0x1000, "/gone/runtime");
    recording.file(PID, 0, plugin, 0x1000, library.to_str().unwrap());
    for (time, ip) in (5000..).zip([plugin, plugin + 64, program, A]) {
        recording.sample(PID, at(time), ip);
    }
    recording.write(scratch.path("perf.data"));
    let mut dump = dump_of(PID, "live");
    dump.load(at(2), plugin, "freed", &NOPS).load(at(3), plugin + 64, "precompiled", &NOPS);
    scratch.write(dump.file_name(), dump.load(at(4), program, "builtin", &NOPS).bytes());
    assert_names(&scratch, &[], &[UNKNOWN, "precompiled", "builtin", "live"]);
}
