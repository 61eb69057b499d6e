//! Damage that would stop perf is refused, or left out with a warning. It never passes in silence.

use crate::support::field::*;
use crate::support::*;

const HOSTNAME: u32 = 3;
const UNKNOWN_ID: u64 = 0xbad;

fn start(layout: Layout) -> Recording {
    let mut recording = Recording::with(layout);
    recording.jit_process(PID).sample(PID, at(10), CODE);
    recording
}

fn with_dump(recording: &Recording) -> Scratch {
    Scratch::with(recording, &[Dump::new(PID).load(at(1), CODE, "hot", &NOPS)])
}

#[track_caller]
fn assert_refused_by_us(scratch: &Scratch, cause: &str) {
    let stderr = scratch.run(&[]).exits(1).stderr;
    assert!(stderr.contains(cause) && stderr.contains("at offset"), "{stderr}");
    assert!(!scratch.path("perf.data.jitted").exists());
}

#[track_caller]
fn assert_refused(scratch: &Scratch, cause: &str) {
    assert_refused_by_us(scratch, cause);
    // perf 7.3 passes over some of the damage that stops older versions.
    for perf in perfs().iter().filter(|perf| perf.version < (7, 0)) {
        assert!(!perf.opens(&scratch.path("perf.data")), "{perf:?} needs no refusal");
    }
}

#[track_caller]
fn assert_kept(scratch: &Scratch, cause: &str, names: &[&str]) {
    let injected = scratch.inject(&[]);
    assert!(injected.warning("recording-truncated").contains(cause), "{}", injected.stderr);
    for perf in perfs() {
        assert!(perf.opens(&injected.output));
        assert_eq!(perf.names(&injected.output), names);
    }
}

#[test]
fn a_record_of_an_impossible_type() {
    for kind in [0, 0x1009, u32::MAX] {
        let scratch = |form| {
            let mut recording = start(Layout { form, ..Layout::default() });
            with_dump(recording.side_band(kind, 0, (PID, PID), at(11), &[]).sample(
                PID,
                at(12),
                CODE,
            ))
        };
        let cause = format!("an impossible type, {kind}");
        assert_refused(&scratch(Form::File), &cause);
        assert_kept(&scratch(Form::Pipe), &cause, &["hot"]);
    }
}

#[test]
fn a_sample_of_no_event() {
    let events = vec![Event::new(IP | TID | TIME | IDENTIFIER); 2];
    let mut recording = start(Layout { events, ..Layout::default() });
    let body = recording.body().u64(UNKNOWN_ID).u64(CODE).u32(PID).u32(PID).u64(at(11)).done();
    recording.raw(kind::SAMPLE, 2, &body);
    assert_refused(&with_dump(&recording), &format!("the id {UNKNOWN_ID}"));
}

#[test]
fn events_whose_records_cannot_be_told_apart() {
    let without_trailer = Event { sample_id_all: false, ..Event::new(USUAL | ID) };
    for events in [
        [Event::new(USUAL), Event::new(USUAL)],
        [Event::new(USUAL | ID), Event::new(USUAL | ID | ADDR)],
        [Event::new(USUAL | ID), without_trailer],
    ] {
        let recording = start(Layout { events: events.into(), ..Layout::default() });
        assert_refused(&with_dump(&recording), "the events do not agree");
    }
}

#[test]
fn a_sample_that_ends_before_its_last_field() {
    for last in [WEIGHT, DATA_SRC, TRANSACTION, REGS_INTR, PHYS_ADDR, CODE_PAGE_SIZE] {
        let events = vec![Event { registers: 1, ..Event::new(IP | TID | TIME | last) }];
        let mut recording = start(Layout { events, ..Layout::default() });
        assert_eq!(with_dump(&recording).inject(&[]).warnings(), [""; 0]);
        let body = recording.body().u64(CODE).u32(PID).u32(PID).u64(at(11)).done();
        // For some of these, perf reads on into the next record.
        assert_refused_by_us(&with_dump(recording.raw(kind::SAMPLE, 2, &body)), "too short");
    }
}

#[test]
fn a_malformed_feature_before_the_one_that_says_how_to_decompress() {
    let scratch = |form| {
        let features = vec![(HOSTNAME, u32::MAX.to_le_bytes().into())];
        let compression = Some(Compression::ZSTD);
        with_dump(&start(Layout { form, features, compression, ..Layout::default() }))
    };
    assert_kept(&scratch(Form::File), "malformed", &["hot"]);
    assert_refused(&scratch(Form::Pipe), "feature record 3 is malformed");
}

#[test]
fn a_file_that_is_cut_within_its_first_record() {
    let bytes = start(Layout::default()).bytes();
    let records_start = u64::from_le_bytes(bytes[40..48].try_into().unwrap()) as usize;
    let scratch = Scratch::new();
    scratch.write("perf.data", &bytes[..records_start + 4]);
    assert_kept(&scratch, "cut short", &[]);
}

#[test]
fn a_zstd_block_that_swallows_the_rest() {
    let recording = start(Layout { compression: Some(Compression::ZSTD), ..Layout::default() });
    let mut bytes = recording.bytes();
    let frame = memchr::memmem::find(&bytes, &[0x28, 0xb5, 0x2f, 0xfd]).unwrap();
    // The last byte of the first block's header.
    bytes[frame + 8] = 1;
    let scratch = Scratch::new();
    scratch.write("perf.data", bytes);
    assert_kept(&scratch, "not whole", &[]);
}

#[test]
fn an_update_for_no_event() {
    let events = vec![Event::new(USUAL | IDENTIFIER); 2];
    let mut recording = start(Layout { events, ..Layout::default() });
    let body = recording.body().u64(0).u64(UNKNOWN_ID).text("seconds").done();
    assert_refused(&with_dump(recording.raw(kind::EVENT_UPDATE, 0, &body)), "which no event has");
}

#[test]
fn call_chains_that_go_on_in_a_branch_stack_that_is_not_there() {
    let recording = start(Layout::default());
    let (scratch, mut bytes) = (with_dump(&recording), recording.bytes());
    let attr = u64::from_le_bytes(bytes[24..32].try_into().unwrap()) as usize;
    // The call stack bit of branch_sample_type.
    bytes[attr + 73] = 1 << 3;
    scratch.write("perf.data", bytes);
    assert_refused_by_us(&scratch, "too short");
}

#[test]
fn a_mapping_that_is_empty_or_wraps() {
    for len in [0, u64::MAX] {
        let scratch = |form| {
            let mut recording = start(Layout { form, ..Layout::default() });
            with_dump(recording.anon(PID, at(11), CODE, len).sample(PID, at(12), CODE))
        };
        let cause = format!("an impossible length, {len}");
        assert_refused_by_us(&scratch(Form::File), &cause);
        assert_kept(&scratch(Form::Pipe), &cause, &["hot"]);
    }
}

#[test]
fn the_empty_mapping_that_perf_inject_gives_a_function_without_code_is_no_damage() {
    let mut recording = start(Layout::default());
    recording.file(PID, at(11), CODE + 0x100, 0, &format!("/nonexistent/jitted-{PID}-7.so"));
    let injected = with_dump(&recording).inject(&[]);
    for perf in perfs() {
        assert_eq!(perf.names(&injected.output), ["hot"]);
    }
}
