//! One process: addresses that change hands.

use super::*;

#[test]
fn an_address_belongs_to_its_latest_function() {
    let mut dump = dump_of(PID, "old");
    dump.load(at(10), A, "new", &NOPS).load(at(20), A + 16, "inner", &NOPS[..16]);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(10) - 1, A).sample(PID, at(10), A);
    recording.sample(PID, at(21), A + 16).sample(PID, at(22), A + 31).sample(PID, at(23), A + 64);
    let injected = names_are(&recording, &[&dump], &["old", "new", "inner", "inner", UNKNOWN]);
    assert_eq!(injected.json["samples"]["unnamed"]["never_reported"], 1);
}

#[test]
fn a_moved_function_is_named_at_its_new_place() {
    let mut dump = dump_of(PID, "mover");
    dump.load(at(2), B, "victim", &NOPS).moved(at(10), A, B, 64, 0).load(
        at(12),
        A,
        "successor",
        &NOPS,
    );
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(5), A).sample(PID, at(6), B);
    recording.sample(PID, at(11), B + 63).sample(PID, at(13), A);
    names_are(&recording, &[&dump], &["mover", "victim", "mover", "successor"]);
}

#[test]
fn code_that_ran_before_it_was_reported_is_named_from_its_first_sample() {
    let mut dump = Dump::new(PID);
    dump.load(at(50), A, "late", &NOPS).load(at(90), A, "successor", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID);
    for time in [10, 20, 30, 60, 89, 91] {
        recording.sample(PID, at(time), A).round();
    }
    names_are(&recording, &[&dump], &["late", "late", "late", "late", "late", "successor"]);
}

#[test]
fn early_code_takes_no_sample_from_the_previous_holder() {
    let mut dump = dump_of(PID, "holder");
    dump.load(at(50), A + 32, "late", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(40), A + 80).sample(PID, at(41), A + 40);
    recording.sample(PID, at(51), A + 40);
    names_are(&recording, &[&dump], &["late", "holder", "late"]);
}

#[test]
fn an_early_caller_is_named_too() {
    let mut dump = dump_of(PID, "callee");
    dump.load(at(50), B, "caller", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).chain(PID, at(10), &[A, B + 8]);
    let scratch = Scratch::with(&recording, &[&dump]);
    for mode in MODES {
        let output = scratch.inject(mode).output;
        for perf in perfs() {
            assert_eq!(perf.stacks(&output)[0].frames, ["callee", "caller"], "{mode:?}");
        }
    }
}

#[test]
fn a_growing_anonymous_area_wipes_no_name() {
    let mut dump = dump_of(PID, "first");
    dump.load(at(2), B, "second", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(3), A).round();
    recording.anon(PID, at(4), CODE, 2 * CODE_SIZE).round().round();
    recording.sample(PID, at(5), A).sample(PID, at(6), B).anon(PID, at(7), B + 32, 0x1000);
    recording.sample(PID, at(8), B).sample(PID, at(9), B + 40);
    names_are(&recording, &[&dump], &["first", "first", "second", "second", "second"]);
}

#[test]
fn code_made_executable_after_it_was_reported_keeps_its_name() {
    let mut recording = Recording::new();
    recording.exec(PID, at(0), "jit").marker(PID, at(0), format!("/nonexistent/jit-{PID}.dump"));
    recording.anon(PID, at(2), A, 0x1000).sample(PID, at(3), A);
    names_are(&recording, &[&dump_of(PID, "sealed")], &["sealed"]);
}

#[test]
fn a_library_mapped_over_freed_code_is_not_given_its_name() {
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(2), A);
    recording.file(PID, at(3), CODE, CODE_SIZE, "/nonexistent/libc.so").sample(PID, at(4), A);
    names_are(&recording, &[&dump_of(PID, "freed")], &["freed", UNKNOWN]);
}

#[test]
fn records_of_different_cpus_are_judged_by_time_not_by_position() {
    let mut dump = dump_of(PID, "old");
    dump.load(at(10), A, "new", &NOPS);
    for form in [Form::File, Form::Pipe, Form::Directory] {
        let mut recording = Recording::with(Layout { form, ..Layout::default() });
        recording.jit_process(PID).next_part();
        recording.sample(PID, at(6), A).sample(PID, at(12), A).sample(PID, at(16), A).next_part();
        recording.sample(PID, at(2), A).anon(PID, at(5), CODE, CODE_SIZE).sample(PID, at(7), A);
        recording.sample(PID, at(11), A).anon(PID, at(14), CODE, CODE_SIZE).sample(PID, at(15), A);
        names_are(&recording, &[&dump], &["old", "old", "old", "new", "new", "new", "new"]);
    }
}

#[test]
fn loads_of_several_threads_need_not_be_in_order_of_time() {
    let mut dump = Dump::new(PID);
    dump.load(at(20), B, "written first", &NOPS).load(at(10), A, "written second", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(11), A).round().round().sample(PID, at(21), B);
    names_are(&recording, &[&dump], &["written second", "written first"]);
}

#[test]
fn code_from_before_an_attach_is_named() {
    let mut dump = dump_of(PID, "gone");
    dump.load(at(2), A, "present", &NOPS).load(at(5001), B, "later", &NOPS);
    let mut recording = Recording::new();
    recording.synthesized_fork(1, PID).comm(PID, PID, 0, "jit").anon(PID, 0, CODE, CODE_SIZE);
    recording.marker(PID, 0, format!("/nonexistent/jit-{PID}.dump"));
    recording.sample(PID, at(5000), A).sample(PID, at(5002), B);
    assert_eq!(names_are(&recording, &[&dump], &["present", "later"]).stderr, "");
}
