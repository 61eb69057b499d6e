//! Forks, execs, threads, reused PIDs and namespaces.

use super::*;

#[test]
fn a_child_keeps_the_code_as_it_was_at_the_fork() {
    let mut dump = dump_of(PID, "inherited");
    dump.load(at(20), A, "replaced", &NOPS).load(at(20), B, "parent only", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).fork(PID, at(10), CHILD).fork(CHILD, at(25), OTHER);
    recording.sample(PID, at(30), A).sample(CHILD, at(31), A).sample(CHILD, at(32), B);
    recording.exit(PID, at(33)).sample(OTHER, at(34), A);
    names_are(&recording, &[&dump], &["replaced", "inherited", UNKNOWN, "inherited"]);
}

#[test]
fn a_childs_own_code_does_not_reach_its_parent() {
    let mut parent = dump_of(PID, "shared");
    parent.load(at(2), B, "also shared", &NOPS);
    let mut child = Dump { time: at(11), ..Dump::new(CHILD) };
    child.load(at(20), A, "own", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).fork(PID, at(10), CHILD);
    recording.marker(CHILD, at(11), format!("/nonexistent/jit-{CHILD}.dump"));
    recording.sample(CHILD, at(15), A).sample(CHILD, at(21), A).sample(CHILD, at(22), B);
    recording.sample(PID, at(23), A);
    names_are(&recording, &[&parent, &child], &["shared", "own", "also shared", "shared"]);
}

#[test]
fn a_child_inherits_code_whose_name_was_wiped_before_the_fork() {
    let mut recording = Recording::new();
    recording.jit_process(PID).anon(PID, at(5), CODE, 2 * CODE_SIZE).fork(PID, at(10), CHILD);
    recording.sample(CHILD, at(11), A).anon(CHILD, at(12), CODE, 3 * CODE_SIZE);
    recording.sample(CHILD, at(13), A).sample(PID, at(14), A);
    names_are(&recording, &[&dump_of(PID, "kept")], &["kept"; 3]);
}

#[test]
fn exec_ends_the_code_of_that_process_only() {
    let mut recording = Recording::new();
    recording.jit_process(PID).fork(PID, at(10), CHILD).sample(CHILD, at(11), A);
    recording.exec(CHILD, at(12), "other").sample(CHILD, at(13), A);
    recording.anon(CHILD, at(14), CODE, CODE_SIZE).sample(CHILD, at(15), A).sample(PID, at(16), A);
    names_are(&recording, &[&dump_of(PID, "jit")], &["jit", UNKNOWN, UNKNOWN, "jit"]);
}

#[test]
fn a_new_thread_name_is_no_exec() {
    let mut recording = Recording::new();
    recording.jit_process(PID).comm(PID, PID, at(2), "renamed").sample(PID, at(3), A);
    names_are(&recording, &[&dump_of(PID, "kept")], &["kept"]);
}

#[test]
fn code_after_an_exec_does_not_name_samples_before_it() {
    let mut dump = Dump { time: at(11), ..Dump::new(PID) };
    dump.load(at(20), A, "second image", &NOPS);
    let mut recording = unmarked(Layout::default());
    recording.sample(PID, at(5), A).exec(PID, at(10), "jit");
    recording.marker(PID, at(11), format!("/nonexistent/jit-{PID}.dump"));
    recording.anon(PID, at(12), CODE, CODE_SIZE).sample(PID, at(21), A);
    names_are(&recording, &[&dump], &[UNKNOWN, "second image"]);
}

#[test]
fn a_reused_pid_starts_clean() {
    let mut recording = Recording::new();
    recording
        .comm(OTHER, OTHER, 0, "shell")
        .jit_process(PID)
        .sample(PID, at(2), A)
        .exit(PID, at(3));
    recording.fork(OTHER, at(10), PID).anon(PID, at(11), CODE, CODE_SIZE).sample(PID, at(12), A);
    names_are(&recording, &[&dump_of(PID, "first image")], &["first image", UNKNOWN]);
}

#[test]
fn a_dump_overwritten_by_the_pids_next_owner_names_only_that_one() {
    let mut dump = Dump { time: at(5001), ..Dump::new(PID) };
    dump.load(at(5003), A, "second image", &NOPS);
    let mut recording = Recording::new();
    recording
        .comm(OTHER, OTHER, 0, "shell")
        .jit_process(PID)
        .sample(PID, at(2), A)
        .exit(PID, at(3));
    recording.fork(OTHER, at(5000), PID).marker(
        PID,
        at(5001),
        format!("/nonexistent/jit-{PID}.dump"),
    );
    recording.anon(PID, at(5002), CODE, CODE_SIZE).sample(PID, at(5004), A);
    let injected = names_are(&recording, &[&dump], &[UNKNOWN, "second image"]);
    assert_ne!(injected.warnings(), [""; 0]);
}

#[test]
fn threads_share_a_dump_and_outlive_each_other() {
    let (worker, helper) = (PID + 10, PID + 11);
    let in_thread = |tid, time| Sample { tid, ..Sample::new(PID, at(time), A) };
    let marker =
        Mapping::new(PID, at(2), 0xb000_0000, 0x1000, format!("/nonexistent/jit-{PID}.dump"));
    let mut recording = unmarked(Layout::default());
    recording.thread(PID, at(1), worker).thread(PID, at(1), helper);
    recording.mmap2(&Mapping { tid: helper, ..marker }).thread_exit(PID, at(4), helper);
    recording.full_sample(&in_thread(worker, 5)).full_sample(&in_thread(PID, 6));
    let mut dump = Dump { time: at(2), ..Dump::new(PID) };
    names_are(&recording, &[dump.load(at(3), A, "shared", &NOPS)], &["shared"; 2]);
}

#[test]
fn code_compiled_after_the_main_thread_left_is_named() {
    let worker = PID + 10;
    let in_worker = |time, ip| Sample { tid: worker, ..Sample::new(PID, at(time), ip) };
    let mut dump = dump_of(PID, "before");
    dump.load(at(5000), B, "after", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).thread(PID, at(2), worker).exit(PID, at(3));
    recording.full_sample(&in_worker(4, A)).full_sample(&in_worker(5001, B));
    names_are(&recording, &[&dump], &["before", "after"]);
}

#[test]
fn one_process_may_have_several_dumps() {
    let mut second = Dump::new(PID);
    second.load(at(2), B, "second engine", &NOPS).load(at(10), A, "takes over", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).marker(PID, at(1), format!("/nonexistent/jit-{PID}-2.dump"));
    recording.sample(PID, at(3), A).sample(PID, at(4), B).sample(PID, at(11), A);
    let scratch = Scratch::with(&recording, &[&dump_of(PID, "first engine")]);
    scratch.write(format!("jit-{PID}-2.dump"), second.bytes());
    assert_names(&scratch, &[], &["first engine", "second engine", "takes over"]);
    assert_eq!(scratch.inject(&[]).json["elf_files"], 3);
}

/// A process that calls itself PID 1, from `start` on, with its code at `code`.
fn container(recording: &mut Recording, pid: u32, start: u64, code: u64, name: &str) -> Dump {
    recording.exec(pid, at(start), "jit").marker(pid, at(start + 1), "/nonexistent/jit-1.dump");
    recording.anon(pid, at(start + 2), code, 0x1000);
    let mut dump = Dump { time: at(start + 1) - 20_000, ..Dump::new(1) };
    dump.load(at(start + 3), code, name, &NOPS).clone()
}

#[test]
fn a_dump_with_a_namespaces_pid_belongs_to_the_process_that_mapped_it() {
    let mut recording = Recording::new();
    let dump = container(&mut recording, PID, 0, A, "contained");
    let injected = names_are(recording.sample(PID, at(5), A), &[&dump], &["contained"]);
    assert_eq!(injected.json["sources"][0]["pid"], PID);
    assert_eq!(injected.stderr, "");
}

#[test]
fn containers_that_each_wrote_jit_1_get_their_own() {
    // Told apart by addresses and times, by times alone, and by addresses alone.
    for (delay, second_place) in [(100, B), (100, A), (0, B)] {
        for folders in [["one", "two"], ["two", "one"]] {
            let mut recording = Recording::new();
            let first = container(&mut recording, PID, 0, A, "first");
            let second = container(&mut recording, OTHER, delay, second_place, "second");
            recording.sample(PID, at(200), A).sample(OTHER, at(201), second_place);
            let scratch = Scratch::with(&recording, &[]);
            for (folder, dump) in folders.into_iter().zip([first, second]) {
                scratch.write(format!("dumps/{folder}/jit-1.dump"), dump.bytes());
            }
            assert_names(&scratch, &["--jit-dir", "dumps"], &["first", "second"]);
            assert_names(
                &scratch,
                &["--jit-dir", "dumps", "--elf-dir", "all"],
                &["first", "second"],
            );
        }
    }
}

#[test]
fn one_containers_dump_is_not_lent_to_another() {
    let mut recording = Recording::new();
    container(&mut recording, PID, 0, A, "lost");
    let kept = container(&mut recording, OTHER, 100, A, "kept");
    recording.sample(PID, at(200), A).sample(OTHER, at(201), A);
    assert_ne!(names_are(&recording, &[&kept], &[UNKNOWN, "kept"]).warnings(), [""; 0]);
}

#[test]
fn a_daemons_code_is_named_after_its_parent_has_left() {
    // The runtime opened its dump, forked, and went on in the child under the old PID's name.
    let mut dump = dump_of(PID, "before the fork");
    dump.pid = CHILD;
    dump.load(at(5000), B, "in the daemon", &NOPS).pid = PID;
    let mut recording = Recording::new();
    recording.jit_process(PID).fork(PID, at(10), CHILD).exit(PID, at(11));
    recording.sample(CHILD, at(20), A).sample(CHILD, at(5001), B);
    names_are(&recording, &[&dump], &["before the fork", "in the daemon"]);
}

#[test]
fn workers_forked_before_an_attach_keep_their_parents_code() {
    let mut recording = Recording::new();
    for (parent, pid) in [(PID, CHILD), (1, PID)] {
        recording
            .synthesized_fork(parent, pid)
            .comm(pid, pid, 0, "jit")
            .anon(pid, 0, CODE, CODE_SIZE);
        recording.marker(pid, 0, format!("/nonexistent/jit-{PID}.dump"));
    }
    recording.sample(CHILD, at(5000), A).sample(PID, at(5001), A);
    names_are(&recording, &[&dump_of(PID, "shared")], &["shared"; 2]);
}

#[test]
fn a_fork_from_any_thread_inherits_the_code() {
    let worker = PID + 10;
    let mut recording = Recording::new();
    recording.jit_process(PID).thread(PID, at(2), worker);
    let fork = recording.body().u32(CHILD).u32(PID).u32(CHILD).u32(worker).u64(at(3)).done();
    recording.side_band(kind::FORK, 0, (PID, worker), at(3), &fork).sample(CHILD, at(4), A);
    names_are(&recording, &[&dump_of(PID, "inherited")], &["inherited"]);
}

#[test]
fn a_fork_that_lies_later_in_the_file_than_its_childs_samples_counts() {
    let mut recording = Recording::new();
    recording.sample(CHILD, at(11), A).exec(CHILD, at(12), "other").sample(CHILD, at(13), A);
    recording.jit_process(PID).fork(PID, at(10), CHILD).round();
    names_are(&recording, &[&dump_of(PID, "inherited")], &["inherited", UNKNOWN]);
}

#[test]
fn containers_that_cannot_be_told_apart_are_not_named_in_silence() {
    // Both were running before the recording began, with code at the same address.
    let mut recording = Recording::new();
    let scratch = Scratch::new();
    for pid in [PID, OTHER] {
        recording.comm(pid, pid, 0, "jit").anon(pid, 0, CODE, CODE_SIZE);
        recording.marker(pid, 0, "/nonexistent/jit-1.dump").sample(pid, at(5000), A);
        scratch.write(format!("dumps/{pid}/jit-1.dump"), dump_of(1, &format!("of {pid}")).bytes());
    }
    recording.write(scratch.path("perf.data"));
    scratch.run(&["--jit-dir", "dumps", "--strict"]).exits(3);
}
