//! The time to inject beside perf inject's, and the target for each figure.

use tempfile::TempDir;

use crate::floor;
use crate::measure::{Bench, Contender, Perf, command, jitinject, run};
use crate::workload::{SAMPLE_BYTES, Workload};

const BASE: Workload = Workload::BASE;

/// A name for the tables, and the flags.
pub type Mode = (&'static str, &'static [&'static str]);
pub const DEFAULT: Mode = ("default", &[]);
pub const ONLY_SAMPLED: Mode = ("--only-sampled", &["--only-sampled"]);
pub const PACK: Mode = ("--pack", &["--pack"]);
const SAMPLED_PACK: Mode = ("--pack --only-sampled", &["--pack", "--only-sampled"]);
pub const BY_FUNCTION: Mode = ("--by-function", &["--by-function"]);
pub const SAMPLED_BY_FUNCTION: Mode =
    ("--by-function --only-sampled", &["--by-function", "--only-sampled"]);
pub const MODES: [Mode; 6] =
    [DEFAULT, ONLY_SAMPLED, PACK, SAMPLED_PACK, BY_FUNCTION, SAMPLED_BY_FUNCTION];

pub fn ours<'a>(flags: &'a [&str]) -> Contender<'a> {
    Box::new(move |folder| run(&mut jitinject(folder, flags)))
}

fn theirs(perf: &Perf) -> Contender<'_> {
    Box::new(|folder| perf.inject(folder))
}

pub fn table(heads: &[&str]) {
    println!("| {} |\n|{}", heads.join(" | "), " --- |".repeat(heads.len()));
}

pub fn seconds(time: f64) -> String {
    format!(
        "{time:.*} s",
        if time < 0.1 {
            4
        } else if time < 10.0 {
            3
        } else {
            1
        }
    )
}

pub fn at_least(ratio: f64, target: f64) -> String {
    format!("{ratio:.1} (at least {target}{})", if ratio >= target { "" } else { ": MISSED" })
}

pub fn at_most(ratio: f64, target: f64) -> String {
    format!("{ratio:.2} (at most {target}{})", if ratio <= target { "" } else { ": MISSED" })
}

/// Every mode against every perf and the floor. `targets` are those of the first three modes.
fn compare(bench: &Bench, inputs: &TempDir, targets: [f64; 3]) {
    let written = MODES.map(|(_, flags)| {
        let folder = bench.fresh(inputs);
        ours(flags)(&folder);
        floor::elf_files(&folder)
    });
    let mut contenders: Vec<_> = MODES.iter().map(|(_, flags)| ours(flags)).collect();
    for files in &written[..2] {
        contenders.push(Box::new(|folder| floor::run(folder, files)));
    }
    contenders.extend(bench.perfs.iter().map(theirs));
    let times = bench.race(inputs, &contenders);
    let (floors, perf_times) = times[MODES.len()..].split_at(2);
    let fastest = perf_times.iter().copied().reduce(f64::min);

    table(&["Inject", "Time", "Times as fast as the fastest perf", "ELF files", "Their bytes"]);
    for (perf, time) in bench.perfs.iter().zip(perf_times) {
        println!("| {} | {} | | | |", perf.name, seconds(*time));
    }
    for (at, (mode, _)) in MODES.iter().enumerate() {
        let ratio = match (fastest, targets.get(at)) {
            (Some(perf), Some(target)) => at_least(perf / times[at], *target),
            (Some(perf), None) => format!("{:.1}", perf / times[at]),
            (None, _) => "no perf".into(),
        };
        let megabytes = written[at].iter().map(|(_, size)| size).sum::<u64>() as f64 / 1e6;
        let (time, files) = (seconds(times[at]), written[at].len());
        println!("| {mode} | {time} | {ratio} | {files} | {megabytes:.1} MB |");
    }
    for ((mode, _), floor) in MODES.iter().zip(floors) {
        let ratio = fastest.unwrap_or(f64::NAN) / floor;
        println!("| floor of {mode} | {} | {ratio:.1} | | |", seconds(*floor));
    }
    println!();
    for (((mode, _), time), floor) in MODES.iter().zip(&times).zip(floors) {
        println!("{mode} over its floor: {}", at_most(time / floor, 1.2));
    }
}

pub fn tsc_inputs(bench: &Bench) -> TempDir {
    bench.unpack("/tmp/jitbig", "tsc").unwrap_or_else(|| {
        println!("The recording of tsc is not here, so a made-up one stands in.\n");
        bench.generate(Workload { functions: 15_000, ..BASE })
    })
}

pub fn tsc(bench: &Bench) {
    compare(bench, &tsc_inputs(bench), [4.0, 7.0, 12.0]);
}

pub fn large(bench: &Bench) {
    let inputs = bench.generate(Workload { functions: 175_000, ..BASE });
    compare(bench, &inputs, [3.5, 33.0, 35.0]);
}

fn copy() -> Contender<'static> {
    Box::new(|folder| run(command("cp", folder).args(["perf.data", "out.data"])))
}

pub fn small(bench: &Bench) {
    let mut contenders = vec![copy(), ours(&[])];
    contenders.extend(bench.perfs.iter().map(theirs));
    table(&["Small recording", "cp", "jitinject", "The fastest perf", "Ratio"]);
    for case in ["testdata", "wasmtime", "node20-fp"] {
        let own = (case == "testdata").then(|| bench.copy_testdata());
        let Some(inputs) = own.or_else(|| bench.unpack("/tmp/jitcorpus", case)) else { continue };
        let times = bench.race(&inputs, &contenders);
        let perf = times[2..].iter().copied().reduce(f64::min).unwrap_or(f64::NAN);
        let columns = [times[0], times[1], perf].map(seconds).join(" | ");
        println!("| {case} | {columns} | {} |", at_most(times[1] / perf, 0.1));
    }
}

pub fn no_jit(bench: &Bench) {
    table(&["No JIT code", "cp", "jitinject", "Ratio"]);
    for megabytes in [24, 240] {
        let samples = megabytes * 1_000_000 / SAMPLE_BYTES;
        let inputs = bench.generate(Workload { functions: 0, samples, ..BASE });
        let times = bench.race(&inputs, &[copy(), ours(&[])]);
        let ratio = at_most(times[1] / times[0], 2.0);
        println!("| {megabytes} MB | {} | {} | {ratio} |", seconds(times[0]), seconds(times[1]));
    }
}
