//! Every cut of small inputs, and seeded changes to their fields. Each run must give an error that
//! names a file and leaves no output, or an output that can be read again.

mod inputs;
mod javascript;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::support::*;
use inputs::*;
use jitinject::{Options, Report};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

const CHANGES_PER_FILE: usize = 200;
/// Starting perf costs far more than a run, so it sees only one output in this many.
const PERF_INTERVAL: usize = 23;

/// What was changed, and the bytes with that change.
type Variant = (String, Vec<u8>);

fn inject(
    scratch: &Scratch,
    input: &str,
    output: &str,
    mode: usize,
) -> Result<Report, jitinject::Error> {
    let mut options = Options::new(scratch.path(input));
    options.output = Some(scratch.path(output));
    options.elf_dir = Some(scratch.path("elfs"));
    let flags = MODES[mode % MODES.len()];
    options.only_sampled = flags.contains(&"--only-sampled");
    options.pack = flags.contains(&"--pack");
    options.by_function = flags.contains(&"--by-function");
    jitinject::inject(&options)
}

/// Runs with each variant in place of the file at `index`. Returns how many were accepted.
fn try_variants(layout: &Layout, index: usize, variants: impl Fn(&[u8]) -> Vec<Variant>) -> usize {
    let (files, perf) = (Files::new(layout), perf_if_any());
    let (scratch, mut accepted) = (files.lay_out(), 0);
    for (number, (change, bytes)) in variants(&files.0[index]).into_iter().enumerate() {
        let case = format!("{} {change}, in {layout:?}", files.name(index));
        scratch.write(files.name(index), bytes);
        let _ = fs::remove_file(scratch.path("out"))
            .or_else(|_| fs::remove_dir_all(scratch.path("out")));
        let result =
            catch_unwind(AssertUnwindSafe(|| inject(&scratch, "perf.data", "out", number)));
        let report = match result.unwrap_or_else(|_| panic!("{case}")) {
            Ok(report) => report,
            Err(error) => {
                assert!(error.path().starts_with(scratch.path("perf.data")), "{error}: {case}");
                assert!(is_recording(index) && !scratch.path("out").exists(), "{error}: {case}");
                continue;
            }
        };
        accepted += 1;
        let again = inject(&scratch, "out", "/dev/null", 3)
            .unwrap_or_else(|error| panic!("{error}: {case}"));
        assert_eq!(again.samples.total, report.samples.total, "{case}");
        assert!(
            again.warnings.iter().all(|warning| warning.code != "recording-truncated"),
            "{case}"
        );
        // No perf at hand knows the second type of compressed record.
        let is_too_new = layout.compression.is_some_and(|zstd| zstd.kind != kind::COMPRESSED)
            || report.warnings.iter().any(|warning| warning.code == "unknown-records");
        if let Some(perf) = perf.filter(|_| accepted % PERF_INTERVAL == 0 && !is_too_new) {
            assert!(perf.opens(&scratch.path("out")), "perf refuses {case}");
        }
    }
    accepted
}

fn is_recording(index: usize) -> bool {
    index == RECORDING || index >= PARTS
}

fn cuts(bytes: &[u8]) -> Vec<Variant> {
    (0..bytes.len()).map(|len| (format!("cut at {len}"), bytes[..len].to_vec())).collect()
}

fn changed_fields(bytes: &[u8]) -> Vec<Variant> {
    const EXTREMES: [u64; 8] = [0, 1, 8, 0x7fff_ffff, 1 << 40, 1 << 60, u64::MAX - 7, u64::MAX];
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut below = |limit: usize| random.next_u32() as usize % limit;
    let change = |_| {
        let width = 1 << below(4);
        let (mut bytes, offset) = (bytes.to_vec(), below(bytes.len() / width) * width);
        let field = &mut bytes[offset..offset + width];
        match EXTREMES.get(below(EXTREMES.len() + 4)) {
            Some(value) => field.copy_from_slice(&value.to_le_bytes()[..width]),
            None => field[below(width)] ^= 1 << below(8),
        }
        (format!("with {field:x?} at {offset}"), bytes)
    };
    (0..CHANGES_PER_FILE).map(change).collect()
}

fn mutate_recordings(variants: fn(&[u8]) -> Vec<Variant>) {
    for layout in layouts() {
        let indexes = (0..Files::new(&layout).0.len()).filter(|&index| is_recording(index));
        let accepted: usize = indexes.map(|index| try_variants(&layout, index, variants)).sum();
        assert!(accepted > 0, "{layout:?}");
    }
}

fn mutate_source(index: usize) {
    for layout in [plain(), Layout { endian: Endian::Big, arch: Some("s390x"), ..plain() }] {
        assert_eq!(try_variants(&layout, index, cuts), Files::new(&layout).0[index].len());
        assert_eq!(try_variants(&layout, index, changed_fields), CHANGES_PER_FILE);
    }
}

#[test]
fn the_unchanged_inputs_use_every_source() {
    let scratch = Files::new(&plain()).lay_out();
    let report = inject(&scratch, "perf.data", "out", 0).unwrap();
    assert_eq!(report.sources.len(), 3, "{report:?}");
    for perf in perfs() {
        let names = ["first", "TRACE_1::hot.lua:4", "agent", "first", "first", "reused"];
        assert_eq!(perf.names(&scratch.path("out")), names);
    }
}

#[test]
fn every_cut_of_a_recording() {
    mutate_recordings(cuts);
}

#[test]
fn changed_fields_of_a_recording() {
    mutate_recordings(changed_fields);
}

#[test]
fn cuts_and_changes_of_a_jitdump() {
    mutate_source(JITDUMP);
}

#[test]
fn cuts_and_changes_of_a_perf_map() {
    mutate_source(PERF_MAP);
}

#[test]
fn cuts_and_changes_of_an_oprofile_dump() {
    mutate_source(OPROFILE);
}

#[test]
fn cuts_and_changes_of_a_source_map_cost_no_name() {
    let mut files = javascript::files();
    let whole = javascript::inject(&files);
    assert!(whole.sampled_functions[0].name.starts_with("JS:*total "), "{whole:?}");
    let map = files[3].1.clone();
    for (change, bytes) in [cuts(&map), changed_fields(&map)].concat() {
        files[3].1 = bytes;
        assert_eq!(javascript::inject(&files).samples.jit_named, 1, "{change}");
    }
}

#[test]
#[ignore = "writes the seeds for tests/fuzz/run"]
fn the_fuzzers_start_from_accepted_inputs() {
    const SEPARATOR: &[u8] = b"\n-8<-\n";
    let write = |target, number, seed: &[u8]| {
        let folder = checkout("target/fuzz/corpus").join(target);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
    };
    let javascript = javascript::files().map(|(_, bytes)| bytes).join(SEPARATOR);
    write("javascript", 0, &[&[4][..], &javascript].concat());
    let with_log = javascript::files_with_log().map(|(_, bytes)| bytes).join(SEPARATOR);
    write("v8_log", 0, &[&[4][..], &with_log].concat());
    write(
        "perf_script",
        0,
        b"my app 7 cpu-clock:u:\n\t1f f (/a.js) (/jitted-7.so)\n\t2 g ([vdso])\n",
    );
    let all = layouts().into_iter().map(|layout| Files::new(&layout)).chain([Files::of_workers()]);
    for (number, files) in all.enumerate() {
        assert!(inject(&files.lay_out(), "perf.data", "out", 0).unwrap().samples.jit_named > 0);
        let Files(files) = files;
        let recording = [&files[..1], &files[PARTS..]].concat().join(SEPARATOR);
        let pipeline = [&[number as u8][..], &files.join(SEPARATOR)].concat();
        let seeds = [
            ("recording", &recording),
            ("jitdump", &files[JITDUMP]),
            ("perf_map", &files[PERF_MAP]),
            ("oprofile", &files[OPROFILE]),
            ("pipeline", &pipeline),
        ];
        for (target, seed) in seeds {
            write(target, number, seed);
        }
    }
}
