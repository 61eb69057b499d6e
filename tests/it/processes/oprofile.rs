//! OProfile agent dumps, whose times are whole seconds of the wall clock.

use super::*;

/// The wall clock at `at(0)`.
const START: u64 = 1_700_000_000;

fn process() -> Recording {
    unmarked(Layout { clock_data: Some((START * 1_000_000_000, at(0))), ..Layout::default() })
}

fn with_dump(recording: &Recording, dump: &OprofileDump) -> Scratch {
    let scratch = Scratch::with(recording, &[]);
    scratch.write(format!("{PID}.dump"), dump.bytes());
    scratch
}

#[test]
fn seconds_are_converted_and_an_unload_ends_a_name() {
    let mut dump = OprofileDump::new(START);
    dump.load(START, A, "old", &NOPS).load_without_code(START, B, "unloaded", 64);
    dump.unload(START + 5, A).load(START + 5, A, "new", &NOPS).unload(START + 5, B);
    let mut recording = process();
    recording.sample(PID, at(2500), B).sample(PID, at(4900), A);
    recording.sample(PID, at(6100), A).sample(PID, at(6200), B);
    let injected =
        assert_names(&with_dump(&recording, &dump), &[], &["unloaded", "old", "new", UNKNOWN]);
    assert!(!injected.warnings().contains(&"clock-coarse"), "{}", injected.stderr);
}

#[test]
fn samples_in_the_second_of_a_reuse_are_counted_as_ambiguous() {
    let mut dump = OprofileDump::new(START);
    dump.load(START, A, "old", &NOPS).unload(START + 5, A).load(START + 5, A, "new", &NOPS);
    let mut recording = process();
    for time in [500, 4900, 5100, 5500, 5900, 6100] {
        recording.sample(PID, at(time), A);
    }
    let injected = with_dump(&recording, &dump).inject(&[]);
    assert!(injected.warning("clock-coarse").contains("3 samples"), "{}", injected.stderr);
}

#[test]
fn an_agents_dump_from_another_day_is_refused() {
    let yesterday = START - 86_400;
    let mut dump = OprofileDump::new(yesterday);
    dump.load(yesterday, A, "other run", &NOPS);
    let scratch = with_dump(process().sample(PID, at(500), A), &dump);
    assert_names(&scratch, &[], &[UNKNOWN]).warning("dump-stale");
}

#[test]
fn without_clock_data_an_address_with_one_holder_is_still_named() {
    let mut dump = OprofileDump::new(START);
    dump.load(START, A, "only", &NOPS).unload(START + 1, A).close(START + 1);
    let mut recording = unmarked(Layout { clock: None, ..Layout::default() });
    recording.sample(PID, at(100), A).sample(PID, at(1800), A);
    assert_names(&with_dump(&recording, &dump), &[], &["only"; 2]);
}
