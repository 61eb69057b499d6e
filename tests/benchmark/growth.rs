//! How time and memory grow with each kind of work.

use tempfile::TempDir;

use crate::floor;
use crate::measure::{Bench, jitinject, peak_private_memory};
use crate::rows::{BY_FUNCTION, DEFAULT, Mode, ONLY_SAMPLED, PACK, at_most, ours, seconds, table};
use crate::workload::{SAMPLE_BYTES, Workload};

const BASE: Workload = Workload::BASE;

/// Times `modes` on the inputs that `make` gives for `size`, and for ten times that.
pub fn tenfold(
    bench: &Bench,
    what: &str,
    size: u64,
    modes: &[Mode],
    make: impl Fn(u64) -> TempDir,
) {
    let contenders: Vec<_> = modes.iter().map(|(_, flags)| ours(flags)).collect();
    let sizes = [size, 10 * size];
    let [less, more] = sizes.map(|size| bench.race(&make(size), &contenders));
    table(&[what, &sizes[0].to_string(), &sizes[1].to_string(), "Growth"]);
    for (((mode, _), less), more) in modes.iter().zip(less).zip(more) {
        let ratio = at_most(more / less, 12.0);
        println!("| {mode} | {} | {} | {ratio} |", seconds(less), seconds(more));
    }
}

fn growth(bench: &Bench, what: &str, size: u64, workload: impl Fn(u64) -> Workload) {
    let modes = [DEFAULT, ONLY_SAMPLED, PACK, BY_FUNCTION];
    tenfold(bench, what, size, &modes, |size| bench.generate(workload(size)));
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
        for (mode, flags) in [DEFAULT, ONLY_SAMPLED, PACK, BY_FUNCTION] {
            let peak = peak_private_memory(&mut jitinject(&bench.fresh(&inputs), flags));
            let allowed = 64_000_000 + 300 * workload.functions;
            println!("| {what} | {mode} | {} |", at_most(peak as f64 / 1e6, allowed as f64 / 1e6));
        }
    }
}
