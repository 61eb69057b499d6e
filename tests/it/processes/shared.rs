//! Dumps and memory that several processes share.

use super::*;

/// A master whose memory at `CODE` is shared, and two workers.
fn pool() -> Recording {
    let mut recording = Recording::new();
    recording.exec(PID, at(0), "pool").marker_of(PID, at(0) + 1, PID).shared(
        PID,
        at(0) + 2,
        CODE,
        CODE_SIZE,
        9,
    );
    recording.fork(PID, at(5), CHILD).fork(PID, at(6), OTHER).clone()
}

#[test]
fn code_in_shared_memory_is_every_workers_with_its_lines() {
    let mut dump = Dump::new(PID);
    dump.lines(at(10), A, &[(A, 3, "/old.php")]).load_by((CHILD, CHILD), at(10), A, "old");
    dump.lines(at(20), A, &[(A, 4, "/new.php")]).load_by((OTHER, OTHER), at(20), A, "new");
    let mut recording = pool();
    recording.sample(OTHER, at(11), A).sample(PID, at(12), A).sample(CHILD, at(21), A).sample(
        PID,
        at(22),
        A,
    );
    let injected = names_are(&recording, &[&dump], &["old", "old", "new", "new"]);
    assert_eq!(injected.stderr, "");
    let lines =
        ["/old.php:3", "/old.php:3", "/new.php:4", "/new.php:4"].map(|line| Some(line.to_owned()));
    assert_eq!(perf().lines(&injected.output), lines);
}

#[test]
fn other_shared_memory_at_the_same_address_is_not_the_same() {
    let mut recording = pool();
    recording.exec(OTHER, at(7), "pool").shared(OTHER, at(8), CODE, CODE_SIZE, 10);
    recording.sample(CHILD, at(11), A).sample(OTHER, at(12), A);
    names_are(&recording, &[Dump::new(PID).load(at(10), A, "ours", &NOPS)], &["ours", UNKNOWN]);
}

#[test]
fn a_map_of_shared_memory_serves_workers_that_were_attached_without_their_master() {
    let mut recording = Recording::new();
    for pid in [CHILD, OTHER] {
        recording.comm(pid, pid, 0, "pool").shared(pid, 0, CODE, CODE_SIZE, 9).sample(
            pid,
            at(1),
            A,
        );
    }
    let scratch = Scratch::with(&recording, &[]);
    scratch.write(format!("perf-{PID}.map"), format!("{A:x} 40 trace\n"));
    assert_names(&scratch, &[], &["trace"; 2]);
}

#[test]
fn a_thread_of_a_fork_gives_its_code_to_that_fork_on_any_clock() {
    for clock in [Some(Layout::MONOTONIC), None] {
        let compiler = PID + 10;
        let mut dump = dump_of(PID, "parent's");
        dump.load_by((PID, compiler), at(100), A, "child's");
        let mut recording = Recording::with(Layout { clock, ..Layout::default() });
        recording.jit_process(PID).sample(PID, at(2), A).fork(PID, at(5), CHILD).thread(
            CHILD,
            at(6),
            compiler,
        );
        recording.sample(CHILD, at(200), A).sample(PID, at(201), A);
        names_are(&recording, &[&dump], &["parent's", "child's", "parent's"]);
    }
}

#[test]
fn forks_in_a_container_get_their_own_code_or_none() {
    let mut recording = Recording::new();
    recording.exec(PID, at(0), "jit").marker_of(PID, at(0) + 1, 1).anon(
        PID,
        at(0) + 2,
        CODE,
        CODE_SIZE,
    );
    recording.fork(PID, at(5), CHILD).fork(PID, at(6), OTHER);
    recording.sample(PID, at(20), A).sample(CHILD, at(21), A).sample(OTHER, at(22), A);
    let mut dump = dump_of(1, "master's");
    dump.load_by((3, 3), at(10), A, "second's");
    names_are(&recording, &[&dump], &["master's", UNKNOWN, UNKNOWN]).warning("inheritance-unknown");
    dump.load_by((2, 2), at(11), A, "first's");
    names_are(&recording, &[&dump], &["master's", "first's", "second's"]);
}
