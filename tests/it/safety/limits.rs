//! Small inputs that ask for much. Each runs with 256 MB of private memory.

use std::io::Write;

use serde_json::Value;

use super::*;
use crate::support::*;

/// The limit on CPU seconds only turns a runaway into a failure.
fn run_capped(scratch: &Scratch, flags: &[&str]) -> Run {
    let script = r#"ulimit -d 250000 && ulimit -t 100 && exec "$0" --json - "$@""#;
    // Printing a backtrace without memory can deadlock.
    Run::of(shell(scratch, script).args(flags).env("RUST_BACKTRACE", "0"))
}

fn bytes_in(scratch: &Scratch) -> u64 {
    scratch.files().iter().map(|name| scratch.path(name).metadata().unwrap().len()).sum()
}

/// Runs a dump that has `abuse` between two sound functions, which must keep their names at no
/// great cost in output. Gives the warnings.
fn with_abused_dump(abuse: impl Fn(&mut Dump)) -> String {
    let (mut recording, mut dump) = (Recording::new(), Dump::new(PID));
    recording.jit_process(PID).sample(PID, at(8), CODE).sample(PID, at(9), CODE + 64);
    abuse(dump.load(at(1), CODE, "before", &NOPS));
    dump.load(at(5), CODE + 64, "after", &NOPS);
    let mut warnings = Value::Null;
    for flags in [MODES[0], MODES[2]] {
        let scratch = Scratch::with(&recording, &[&dump]);
        let input_bytes = bytes_in(&scratch);
        let mut report = run_capped(&scratch, flags).success().json();
        assert_eq!(report["samples"]["jit_named"], 2, "{report}");
        assert!(
            bytes_in(&scratch) < 3 * input_bytes + 100_000,
            "{flags:?}: {} bytes",
            bytes_in(&scratch)
        );
        if let Some(perf) = perf_if_any() {
            assert_eq!(perf.names(&scratch.path(OUTPUT)), ["before", "after"]);
        }
        warnings = report["warnings"].take();
    }
    warnings.to_string()
}

const ELSEWHERE: u64 = 0x1_0000_0000;

#[test]
fn a_terabyte_function_is_refused() {
    let warnings =
        with_abused_dump(|dump| _ = dump.load_sized(at(2), ELSEWHERE, 1 << 40, "vast", &[]));
    assert_says(&warnings, &[&dump_name(), "over-limit"]);
}

#[test]
fn a_gigabyte_function_without_bytes_takes_no_room() {
    with_abused_dump(|dump| _ = dump.load_sized(at(2), ELSEWHERE, 1 << 30, "large", &[]));
}

#[test]
fn a_range_that_wraps_is_refused() {
    assert_says(
        &with_abused_dump(|dump| _ = dump.load(at(2), u64::MAX - 8, "wraps", &NOPS)),
        &[&dump_name()],
    );
    assert_says(
        &with_abused_dump(|dump| _ = dump.moved(at(2), CODE, u64::MAX - 8, 64, 0)),
        &[&dump_name()],
    );
}

#[test]
fn a_name_past_the_limit_is_refused() {
    let warnings =
        with_abused_dump(|dump| _ = dump.load(at(2), ELSEWHERE, "n".repeat((1 << 20) + 1), &NOPS));
    assert_says(&warnings, &[&dump_name(), "over-limit"]);
    assert!(warnings.len() < 5000);
}

#[test]
fn a_count_of_two_to_the_sixtieth_costs_only_its_record() {
    let warnings = with_abused_dump(|dump| {
        let rows = dump
            .body()
            .u64(ELSEWHERE)
            .u64(1 << 60)
            .u64(ELSEWHERE)
            .u32(1)
            .u32(0)
            .text("a.js")
            .done();
        let unwinding = dump.body().u64s(&[1 << 60, 1 << 60, 1 << 60, 0]).done();
        dump.raw(2, at(2), &rows).raw(4, at(2), &unwinding).load(
            at(2),
            ELSEWHERE,
            "counted",
            &NOPS,
        );
    });
    assert_says(&warnings, &[&dump_name()]);
}

#[test]
fn rows_past_the_limit_are_refused() {
    let rows: Vec<_> = (0..1_000_001).map(|row| (ELSEWHERE + row % 64, 1, "")).collect();
    let warnings = with_abused_dump(|dump| {
        _ = dump.lines(at(2), ELSEWHERE, &rows).load(at(2), ELSEWHERE, "long", &NOPS)
    });
    assert_says(&warnings, &[&dump_name(), "over-limit"]);
}

#[test]
fn a_file_name_past_the_limit_is_refused() {
    let rows = [(ELSEWHERE, 1, "f".repeat(4097))];
    let warnings = with_abused_dump(|dump| {
        _ = dump.lines(at(2), ELSEWHERE, &rows).load(at(2), ELSEWHERE, "far", &NOPS)
    });
    assert_says(&warnings, &[&dump_name(), "over-limit"]);
}

#[test]
fn moves_do_not_multiply_a_large_function() {
    with_abused_dump(|dump| {
        dump.load(at(2), ELSEWHERE, "m".repeat(100_000), &vec![0x90; 500_000]);
        for step in 0..3000 {
            dump.moved(
                at(3) + step,
                ELSEWHERE + (step << 20),
                ELSEWHERE + ((step + 1) << 20),
                500_000,
                1,
            );
        }
    });
}

#[test]
fn a_million_nested_ranges_take_neither_quadratic_time_nor_much_memory() {
    const RANGES: u64 = 1_000_000;
    let mut map = Vec::new();
    for depth in 0..RANGES {
        writeln!(map, "{:x} {:x} f{depth}", CODE + depth, 2 * (RANGES - depth)).unwrap();
    }
    let mut recording = Recording::new();
    recording.exec(PID, at(0), "jit").anon(PID, at(1), CODE, 2 * RANGES);
    (0..1000).for_each(|number| _ = recording.sample(PID, at(2) + number, CODE + 1999 * number));
    let scratch = Scratch::with(&recording, &[]);
    scratch.write(format!("perf-{PID}.map"), &map);
    let report = run_capped(&scratch, &[]).success().json();
    assert_eq!(report["functions"], RANGES);
    assert!(bytes_in(&scratch) < 10 * map.len() as u64);
}

#[test]
fn remapping_and_forking_do_not_multiply_the_functions() {
    let (mut recording, mut dump) = (Recording::new(), Dump::new(PID));
    (0..5000).for_each(|number| _ = dump.load(at(1) + number, CODE + 64 * number, "f", &NOPS));
    recording.jit_process(PID);
    for number in 0..5000 {
        let (time, child) = (at(2) + 10 * u64::from(number), PID + 1 + number);
        recording.anon(PID, time, CODE, CODE_SIZE).fork(PID, time + 1, child).sample(
            child,
            time + 2,
            CODE,
        );
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    let input_bytes = bytes_in(&scratch);
    assert_eq!(run_capped(&scratch, &["--pack"]).success().json()["samples"]["jit_named"], 5000);
    assert!(bytes_in(&scratch) < 6 * input_bytes);
}

/// Adds compressed records that hold `copies` of `block`, each with its number in its last bytes.
fn add_compressed(recording: &mut Recording, mut block: Vec<u8>, copies: u32, window_log: u32) {
    let mut stream = zstd::Encoder::new(Vec::new(), 1).unwrap();
    stream
        .window_log(window_log)
        .and_then(|()| stream.long_distance_matching(window_log > 20))
        .unwrap();
    for number in 0..copies {
        *block.last_chunk_mut().unwrap() = (number as u16).to_le_bytes();
        stream.write_all(&block).and_then(|()| stream.flush()).unwrap();
    }
    for piece in stream.get_ref().chunks(60_000) {
        recording.raw(kind::COMPRESSED, 0, piece);
    }
}

fn bomb(block: Vec<u8>, copies: u32, window_log: u32) -> Scratch {
    let mut recording = Recording::new();
    add_compressed(&mut recording, block, copies, window_log);
    Scratch::with(&recording, &[])
}

/// A recording of one zstd frame with `copies` of `blocks`, which is quicker than compressing.
fn spelled_out_zstd(window_log: u8, blocks: &[u8], copies: usize) -> Scratch {
    let frame =
        [&[0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3], &blocks.repeat(copies)[..]].concat();
    let mut recording = Recording::new();
    frame.chunks(60_000).for_each(|piece| _ = recording.raw(kind::COMPRESSED, 0, piece));
    Scratch::with(&recording, &[])
}

/// The zstd block for `len` times `byte`.
fn run_of(byte: u8, len: u32) -> [u8; 4] {
    (u32::from(byte) << 24 | len << 3 | 2).to_le_bytes()
}

/// The zstd block that repeats the last eight bytes for 128 KiB. `tables` spells out the one
/// sequence's codes, or asks for those of the block before.
fn repeat_of_eight_bytes(tables: &[u8]) -> Vec<u8> {
    let body = [&[0, 1], tables, &[0xfd, 0xff, 0x0b]].concat();
    [&[(body.len() << 3 | 4) as u8, 0, 0], &body[..]].concat()
}

/// A record of a type that nobody knows.
fn unknown_record(body: &[u8]) -> Vec<u8> {
    Bytes::new(Endian::Little).u32(120).u16(0).u16(8 + body.len() as u16).raw(body).done()
}

#[track_caller]
fn assert_refused(scratch: &Scratch, cause: &str) {
    assert_says(&run_capped(scratch, &[]).exits(1).stderr, &["perf.data", "offset", cause]);
    assert_eq!(scratch.files(), ["perf.data"]);
}

#[test]
fn a_decompression_bomb_is_refused() {
    // One header over and over reads as records of 65,528 bytes.
    let header = [&[8 << 3, 0, 0], &unknown_record(&[0; 65_520])[..8]].concat();
    let first = [header, repeat_of_eight_bytes(&[0x54, 0, 3, 52])].concat();
    let rest = repeat_of_eight_bytes(&[0xfc]).repeat(50_000);
    assert_refused(&spelled_out_zstd(20, &[first, rest].concat(), 1), "decompressed size");
    let block = [unknown_record(&[]).repeat(500_000), unknown_record(&[0; 8])].concat();
    assert_refused(&bomb(block, 12, 20), "decompressed records");
}

#[test]
fn the_ratio_of_real_stack_copies_is_no_bomb() {
    let raw_block_of_eight = [8 << 3, 0, 0];
    let record =
        [&raw_block_of_eight, &unknown_record(&[0; 65_520])[..8], &run_of(0, 65_520)].concat();
    let scratch = spelled_out_zstd(20, &record, 7000);
    assert!(bytes_in(&scratch) < 7000 * 65_528 / 2300);
    run_capped(&scratch, &[]).success();
}

#[test]
fn what_only_a_large_window_can_compress_does_not_fill_the_disk() {
    let mut noise = vec![0; 640_000];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    let (mut recording, mut dump) = (Recording::new(), Dump::new(PID));
    add_compressed(
        recording.jit_process(PID),
        noise.chunks(64_000).flat_map(unknown_record).collect(),
        160,
        21,
    );
    dump.load(at(1), CODE, "hot", &NOPS);
    let scratch = Scratch::with(recording.sample(PID, at(2), CODE), &[&dump]);
    assert_says(&run_capped(&scratch, &[]).exits(1).stderr, &["perf.data", "compressed again"]);
    assert!(!scratch.path(OUTPUT).exists());
}

#[test]
fn a_bomb_of_processes_is_refused() {
    let fork = Bytes::new(Endian::Little)
        .u32(kind::FORK)
        .u16(0)
        .u16(48)
        .u32(2)
        .u32(1)
        .u32(2)
        .u32(1)
        .u64s(&[at(0), 0, at(0)])
        .done();
    assert_refused(&bomb(fork.repeat(20_000), 100, 20), "processes");
}

/// The record for one change of a page's protection.
fn protection_change() -> Vec<u8> {
    let body = Bytes::new(Endian::Little)
        .u32(PID)
        .u32(PID)
        .u64s(&[CODE, 4096, 0, 0, 0, 0])
        .u32(5)
        .u32(2)
        .text("//anon")
        .pad(8)
        .u32(PID)
        .u32(PID)
        .u64(at(1))
        .done();
    Bytes::new(Endian::Little).u32(kind::MMAP2).u16(2).u16(8 + body.len() as u16).raw(body).done()
}

#[test]
fn a_runtime_that_keeps_changing_its_pages_protection_is_no_bomb() {
    run_capped(&bomb(protection_change().repeat(10_000), 50, 20), &[]).success();
    assert_refused(&bomb(protection_change().repeat(10_000), 200, 20), "mappings");
}

#[test]
fn a_gigabyte_zstd_window_is_refused() {
    assert_refused(&spelled_out_zstd(30, &run_of(0x50, 20_560), 1), "memory");
}

#[test]
fn false_counts_and_sizes_in_a_recording_are_refused() {
    let mut chain = Recording::new();
    let body = chain.body().u64(CODE).u32(PID).u32(PID).u64s(&[at(0), 1, 1 << 60]).done();
    assert_refused(&Scratch::with(chain.raw(kind::SAMPLE, 2, &body), &[]), "too short");

    let mut aux = Recording::new();
    let body = aux.body().u64s(&[1 << 60, 0, 0, 0, 0]).done();
    assert_refused(&Scratch::with(aux.raw(kind::AUXTRACE, 0, &body), &[]), "past the end");

    for field in [16, 24, 32, 40] {
        let (scratch, mut bytes) = (Scratch::new(), Recording::new().round().bytes());
        bytes[field..field + 8].copy_from_slice(&(1_u64 << 60).to_le_bytes());
        scratch.write("perf.data", bytes);
        assert_refused(&scratch, "damaged");
    }
}
