//! Recordings and dumps that keep different times.

use super::*;

const WALL: u64 = 1_800_000_000_000_000_000;

/// `A` passes from `old` to `new` at `at(10)`; `B` has one holder. `clock` converts the times.
fn changing_dump(clock: impl Fn(u64) -> u64) -> Dump {
    let mut dump = Dump { time: clock(at(0)), ..Dump::new(PID) };
    dump.load(clock(at(1)), A, "old", &NOPS).load(clock(at(2)), B, "only", &NOPS);
    dump.load(clock(at(10)), A, "new", &NOPS).clone()
}

#[test]
fn counter_times_are_converted_exactly() {
    // A 4 GHz counter that started 7 s after perf's clock.
    let zero = 7_000_000_000;
    let dump = Dump { flags: 1, ..changing_dump(|time| (time - zero) * 4) };
    let mut recording = Recording::with(Layout { clock: None, ..Layout::default() });
    recording.time_conv(20, 1 << 18, zero).jit_process(PID);
    recording.sample(PID, at(10) - 1, A).sample(PID, at(10) + 1, A).sample(PID, at(11), B);
    assert_eq!(names_are(&recording, &[&dump], &["old", "new", "only"]).stderr, "");
}

#[test]
fn the_counter_flag_on_monotonic_times_is_ignored() {
    for has_conversion in [false, true] {
        let dump = Dump { flags: 1, ..changing_dump(|time| time) };
        let mut recording = Recording::new();
        if has_conversion {
            recording.time_conv(20, 1 << 18, 7_000_000_000);
        }
        recording.jit_process(PID).sample(PID, at(10) - 1, A).sample(PID, at(10) + 1, A);
        names_are(&recording, &[&dump], &["old", "new"]);
    }
}

/// Forty functions run for 100 ms each. Odd ones have an address of their own, and even ones all
/// take `A`. Samples fall every millisecond. Gives each sample's true name too.
fn long_run(
    layout: Layout,
    recorded: impl Fn(u64) -> u64,
    dumped: impl Fn(u64) -> u64,
) -> (Recording, Dump, Vec<String>) {
    let mut recording = Recording::with(layout);
    recording.exec(PID, recorded(at(0)), "jit");
    recording.marker(PID, recorded(at(1) + 30_000), format!("/nonexistent/jit-{PID}.dump"));
    recording.anon(PID, recorded(at(2)), CODE, CODE_SIZE);
    let mut dump = Dump { time: dumped(at(1)), ..Dump::new(PID) };
    let mut names = Vec::new();
    for turn in 0..40 {
        let (name, start) = (format!("turn {turn}"), 100 * turn + 10);
        let address = if turn % 2 == 0 { A } else { B + 0x100 * turn };
        dump.load(dumped(at(start)), address, &name, &NOPS);
        for step in 0..100 {
            recording.sample(PID, recorded(at(start + step) + 500_000), address);
            names.push(name.clone());
        }
        recording.round();
    }
    recording.exit(PID, recorded(at(4011)));
    (recording, dump, names)
}

#[track_caller]
fn assert_estimated(recording: &Recording, dump: &Dump, truth: &[String]) {
    let injected = Scratch::with(recording, &[dump]).inject(&[]);
    let resting_on_it = truth.len() / 2;
    let message = injected.warning("clock-estimated").replace(',', "");
    let mut counts = message.split(' ').filter_map(|word| word.parse::<usize>().ok());
    assert!(counts.any(|count| count == resting_on_it), "{message}");
    for perf in perfs() {
        let names = perf.names(&injected.output);
        let wrong: Vec<_> =
            (0..truth.len()).filter(|index| names[*index] != truth[*index]).collect();
        assert!(wrong.len() * 100 <= truth.len(), "{} samples are wrong", wrong.len());
        assert!(wrong.iter().all(|index| index / 100 % 2 == 0), "an address with one holder");
    }
}

#[test]
fn every_other_clock_is_estimated_from_what_both_files_saw() {
    type Conversion = fn(u64) -> u64;
    let clocks: [(Option<u32>, Conversion); 5] = [
        (None, |time| time + 250_000_000),
        (None, |time| time - 900_000_000_000),
        (Some(Layout::MONOTONIC_RAW), |time| time - time / 2000),
        (Some(Layout::BOOTTIME), |time| time + 3_600_000_000_000),
        (Some(Layout::REALTIME), |time| time + WALL),
    ];
    for (clock, recorded) in clocks {
        println!("{clock:?}, where at(0) is {}", recorded(at(0)));
        let clock_data = clock.map(|_| (WALL + at(0), recorded(at(0))));
        let layout = Layout { clock, clock_data, ..Layout::default() };
        let (recording, dump, truth) = long_run(layout, recorded, |time| time);
        assert_estimated(&recording, &dump, &truth);
    }
}

#[test]
fn the_rate_of_an_unconverted_counter_is_estimated() {
    for clock in [None, Some(Layout::MONOTONIC)] {
        // An x86 counter, and an Arm one.
        for megahertz in [2650, 25] {
            println!("{clock:?} {megahertz} MHz");
            let layout = Layout { clock, ..Layout::default() };
            let counter = |time: u64| 123_456_789 + time * megahertz / 1000;
            let (recording, dump, truth) = long_run(layout, |time| time, counter);
            assert_estimated(&recording, &Dump { flags: 1, ..dump }, &truth);
        }
    }
}

#[test]
fn another_clock_needs_no_warning_if_no_address_was_reused() {
    let mut dump = Dump { time: 5, ..Dump::new(PID) };
    dump.load(1_000_005, A, "one", &NOPS).load(2_000_005, B, "two", &NOPS);
    let mut recording = Recording::with(Layout { clock: None, ..Layout::default() });
    recording.jit_process(PID).sample(PID, at(3), B).fork(PID, at(4), CHILD).sample(
        CHILD,
        at(5),
        A,
    );
    assert_eq!(names_are(&recording, &[&dump], &["two", "one"]).stderr, "");
}

#[test]
fn without_sample_times_only_addresses_with_one_holder_are_named() {
    for sample_id_all in [true, false] {
        let event = Event { sample_id_all, ..Event::new(field::IP | field::TID) };
        let mut recording = Recording::with(Layout { events: vec![event], ..Layout::default() });
        recording.jit_process(PID).sample(PID, 0, A).sample(PID, 0, B);
        recording.anon(PID, 0, CODE, 2 * CODE_SIZE).sample(PID, 0, B).sample(PID, 0, A);
        let expected = [UNKNOWN, "only", "only", UNKNOWN];
        let injected = names_are(&recording, &[&changing_dump(|time| time)], &expected);
        assert_eq!(injected.json["samples"]["unnamed"]["ambiguous"], 2);
        injected.warning("no-times");
    }
}

#[test]
fn a_dump_without_times_names_addresses_with_one_holder() {
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(5), A).sample(PID, at(6), B);
    names_are(&recording, &[&changing_dump(|_| 0)], &[UNKNOWN, "only"]).warning("no-times");
}

#[test]
fn no_name_is_wrong_where_only_samples_have_times() {
    let event = Event { sample_id_all: false, ..Event::default() };
    let mut recording = Recording::with(Layout { events: vec![event], ..Layout::default() });
    recording.jit_process(PID).sample(PID, at(5), B).sample(PID, at(6), A).sample(PID, at(11), A);
    let injected = Scratch::with(&recording, &[&changing_dump(|time| time)]).inject(&[]);
    for perf in perfs() {
        let names = perf.names(&injected.output);
        assert!(
            names == ["only", "old", "new"] || names == ["only", UNKNOWN, UNKNOWN],
            "{names:?}"
        );
    }
}

#[test]
fn the_estimate_does_not_need_the_headers_time() {
    for time in [0, WALL / 1000] {
        let layout = Layout { clock: None, ..Layout::default() };
        let (recording, dump, truth) = long_run(layout, |time| time + 250_000_000, |time| time);
        assert_estimated(&recording, &Dump { time, ..dump }, &truth);
    }
}

#[test]
fn on_another_clock_a_child_still_inherits_only_what_came_before_the_fork() {
    let later = |milliseconds| at(milliseconds) + 5_000_000_000;
    let mut dump = dump_of(PID, "inherited");
    dump.load(at(200), A, "parent's", &NOPS);
    let mut recording = Recording::with(Layout { clock: None, ..Layout::default() });
    recording.exec(PID, later(0), "jit").anon(PID, later(0), CODE, CODE_SIZE);
    recording.marker(PID, later(0) + 1000, format!("/nonexistent/jit-{PID}.dump"));
    recording.sample(PID, later(2), A).fork(PID, later(100), CHILD);
    recording.sample(PID, later(300), A).sample(CHILD, later(301), A);
    names_are(&recording, &[&dump], &["inherited", "parent's", "inherited"]);
}

#[test]
fn on_another_clock_a_dump_is_still_refused_for_its_addresses() {
    let mut dump = Dump::new(PID);
    dump.load(at(1), 0x9000_0000, "other run", &NOPS);
    let mut recording = Recording::with(Layout { clock: None, ..Layout::default() });
    recording.jit_process(PID).sample(PID, at(5), A);
    names_are(&recording, &[&dump], &[UNKNOWN]).warning("dump-stale");
}

#[test]
fn wall_clock_times_in_a_dump_are_converted_exactly() {
    let layout = Layout { clock_data: Some((WALL + at(0), at(0))), ..Layout::default() };
    let mut recording = Recording::with(layout);
    recording.jit_process(PID).sample(PID, at(10) - 1, A).sample(PID, at(10) + 1, A);
    let dump = changing_dump(|time| WALL + time);
    assert_eq!(names_are(&recording, &[&dump], &["old", "new"]).stderr, "");
}
