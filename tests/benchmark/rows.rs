//! What is measured, and the target for each figure.

use std::path::Path;
use std::time::Instant;

use tempfile::TempDir;

use crate::floor;
use crate::measure::{
    Bench, Contender, Perf, command, jitinject, median, peak_private_memory, run,
};
use crate::workload::{SAMPLE_BYTES, Workload};

const BASE: Workload = Workload::BASE;
pub const MODES: [(&str, &[&str]); 5] = [
    ("default", &[]),
    ("--only-sampled", &["--only-sampled"]),
    ("--pack", &["--pack"]),
    ("both", &["--only-sampled", "--pack"]),
    ("--by-function", &["--by-function"]),
];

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

fn at_least(ratio: f64, target: f64) -> String {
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
    println!("\nDefault over its floor: {}", at_most(times[0] / floors[0], 1.3));
    println!("--by-function over --pack: {}", at_most(times[4] / times[2], 1.33));
}

pub fn tsc(bench: &Bench) {
    let inputs = bench.unpack("/tmp/jitbig", "tsc").unwrap_or_else(|| {
        println!("The recording of tsc is not here, so a made-up one stands in.\n");
        bench.generate(Workload { functions: 15_000, ..BASE })
    });
    compare(bench, &inputs, [5.0, 9.0, 15.0]);
    let Some(newest) = bench.perfs.last() else { return };

    let then_report = |inject: Contender<'static>| -> Contender {
        Box::new(move |folder| {
            inject(folder);
            newest.report(folder, "out.data");
        })
    };
    let mut contenders: Vec<_> = MODES.iter().map(|(_, flags)| then_report(ours(flags))).collect();
    contenders.push(Box::new(|folder| {
        newest.inject(folder);
        newest.report(folder, "out.data");
    }));
    contenders.push(Box::new(|folder| newest.report(folder, "perf.data")));
    let times = bench.race(&inputs, &contenders);
    let ceiling = times[MODES.len() + 1];
    let theirs = times[MODES.len()];
    println!();
    table(&["Inject and first report", "Time", "Times as fast"]);
    println!("| {} | {} | |", newest.name, seconds(theirs));
    println!("| no injection at all | {} | {:.1} |", seconds(ceiling), theirs / ceiling);
    for ((mode, _), time) in MODES.iter().zip(times) {
        println!("| {mode} | {} | {:.1} |", seconds(time), theirs / time);
    }

    println!();
    table(&["Report alone", "Reader", "Original", "Injected", "Ratio"]);
    for (mode, flags) in MODES {
        ours(flags)(&bench.fresh(&inputs));
        for perf in &bench.perfs {
            let [original, injected] = report_times(perf, &bench.latest());
            let ratio = at_most(injected / original, 2.0);
            let (original, injected) = (seconds(original), seconds(injected));
            println!("| {mode} | {} | {original} | {injected} | {ratio} |", perf.name);
        }
    }
}

fn report_times(perf: &Perf, folder: &Path) -> [f64; 2] {
    let time = |recording| {
        let start = Instant::now();
        perf.report(folder, recording);
        start.elapsed().as_secs_f64()
    };
    let (original, injected) = (0..3).map(|_| (time("perf.data"), time("out.data"))).unzip();
    [median(original), median(injected)]
}

pub fn large(bench: &Bench) {
    let inputs = bench.generate(Workload { functions: 175_000, ..BASE });
    compare(bench, &inputs, [4.5, 45.0, 40.0]);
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

/// Times a workload at two sizes, the second ten times the first.
fn growth(bench: &Bench, what: &str, size: u64, workload: impl Fn(u64) -> Workload) {
    let contenders: Vec<_> = MODES[..3].iter().map(|(_, flags)| ours(flags)).collect();
    let sizes = [size, 10 * size];
    let [less, more] = sizes.map(|size| bench.race(&bench.generate(workload(size)), &contenders));
    table(&[what, &sizes[0].to_string(), &sizes[1].to_string(), "Growth"]);
    for (((mode, _), less), more) in MODES.iter().zip(less).zip(more) {
        let ratio = at_most(more / less, 12.0);
        println!("| {mode} | {} | {} | {ratio} |", seconds(less), seconds(more));
    }
}

pub fn functions(bench: &Bench) {
    growth(bench, "Functions and samples", 100_000, |functions| Workload {
        functions,
        samples: functions,
        ..BASE
    });
}

/// How the file system itself scales, with files like those of the row above.
pub fn floor(bench: &Bench) {
    let inputs = bench.generate(Workload { functions: 0, ..BASE });
    let [less, more] = [100_000, 1_000_000].map(|count| {
        let files: Vec<_> =
            (0..count).map(|n| (format!("jitted-1000-{n}.so").into(), 1700)).collect();
        bench.race(&inputs, &[Box::new(|folder| floor::run(folder, &files))])[0]
    });
    table(&["Files", "100000", "1000000", "Growth"]);
    println!("| floor | {} | {} | {:.2} |", seconds(less), seconds(more), more / less);
}

pub fn samples(bench: &Bench) {
    growth(bench, "Samples", 1_000_000, |samples| Workload { functions: 10_000, samples, ..BASE });
}

pub fn processes(bench: &Bench) {
    growth(bench, "Processes, each of 200 functions and 4,000 samples", 50, |processes| Workload {
        functions: 200,
        samples: 4000 * processes,
        processes,
        ..BASE
    });
}

pub fn containers(bench: &Bench) {
    let [less, more] = [100, 1000].map(|processes| {
        let workload = Workload {
            functions: 200,
            samples: 10 * processes,
            processes,
            are_contained: true,
            ..BASE
        };
        let inputs = bench.generate(workload);
        let flags = ["--pack", "--elf-dir", ".", "--jit-dir", inputs.path().to_str().unwrap()];
        bench.race(&inputs, &[ours(&flags)])[0]
    });
    table(&["Containers, each with a jit-1.dump", "100", "1000", "Growth"]);
    println!("| --pack | {} | {} | {} |", seconds(less), seconds(more), at_most(more / less, 12.0));
}

pub fn reuse(bench: &Bench) {
    growth(bench, "Uses of each of 4 addresses, each with 200 samples", 1000, |reuse| Workload {
        functions: 4 * reuse,
        samples: 200 * reuse,
        reuse,
        ..BASE
    });
}

pub fn forks(bench: &Bench) {
    growth(bench, "Children of a parent with 100,000 functions", 100, |children| Workload {
        functions: 100_000,
        samples: 200 * children,
        children,
        ..BASE
    });
    growth(bench, "Children, with 100 times as many functions in the parent", 100, |children| {
        Workload { functions: 100 * children, samples: 200 * children, children, ..BASE }
    });
}

pub fn memory(bench: &Bench) {
    table(&["Peak private memory", "Mode", "MB"]);
    let long = Workload { samples: 4_000_000_000 / SAMPLE_BYTES, ..BASE };
    let wide = Workload { functions: 1_000_000, ..BASE };
    for (what, workload) in [("4 GB, 100,000 functions", long), ("1,000,000 functions", wide)] {
        let inputs = bench.generate(workload);
        for (mode, flags) in &MODES[..3] {
            let peak = peak_private_memory(&mut jitinject(&bench.fresh(&inputs), flags));
            let allowed = 64_000_000 + 300 * workload.functions;
            println!("| {what} | {mode} | {} |", at_most(peak as f64 / 1e6, allowed as f64 / 1e6));
        }
    }
}
