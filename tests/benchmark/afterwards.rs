//! What `perf report` pays for an injected recording, beside what it pays for the original.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use crate::floor;
use crate::measure::{Bench, Perf, peak_private_memory};
use crate::rows::{MODES, ours, seconds, table};
use crate::workload::Workload;

const FEW_SAMPLES: Workload = Workload { samples: 2000, ..Workload::BASE };
const CASES: [(&str, Workload); 4] = [
    ("2,000 commands started", Workload { functions: 2500, spawns: 2000, ..FEW_SAMPLES }),
    ("Late attach", Workload { functions: 200_000, is_attached_late: true, ..FEW_SAMPLES }),
    ("Falling addresses", Workload { functions: 200_000, is_falling: true, ..FEW_SAMPLES }),
    (
        "Late attach, 50 uses of each address",
        Workload { functions: 100_000, reuse: 50, is_attached_late: true, ..FEW_SAMPLES },
    ),
];

/// Seconds and megabytes.
fn cost(perf: &Perf, folder: &Path, recording: &str) -> [f64; 2] {
    let start = Instant::now();
    let peak = peak_private_memory(perf.report_command(folder, recording).stderr(Stdio::null()));
    [start.elapsed().as_secs_f64(), peak as f64 / 1e6]
}

pub fn report_costs(bench: &Bench) {
    table(&["Recording", "Mode", "Reader", "Original", "Injected"]);
    for (case, workload) in CASES {
        let inputs = bench.generate(workload);
        for (mode, flags) in &MODES[..3] {
            ours(flags)(&bench.fresh(&inputs));
            for perf in &bench.perfs {
                let [time, memory] = cost(perf, &bench.latest(), "perf.data");
                let [new_time, new_memory] = cost(perf, &bench.latest(), "out.data");
                let is_within = new_time <= 2.0 * time + 0.2 && new_memory <= 2.0 * memory + 50.0;
                let original = format!("{}, {memory:.0} MB", seconds(time));
                let injected = format!("{}, {new_memory:.0} MB", seconds(new_time));
                let remark = if is_within { "" } else { ": MISSED" };
                println!("| {case} | {mode} | {} | {original} | {injected}{remark} |", perf.name);
            }
        }
    }
}

/// How few and how small the files of `--pack` are when perf must unwind through them.
pub fn unwound_packs(bench: &Bench) {
    let base =
        Workload { functions: 40_000, samples: 20_000, has_stack_copies: true, ..FEW_SAMPLES };
    table(&["DWARF stacks, --pack", "Time", "ELF files", "Their bytes"]);
    for (case, workload) in [
        ("Each address used once", base),
        ("Each address used twice", Workload { reuse: 2, ..base }),
        ("Functions 60 KB apart", Workload { spacing: 60_000, ..base }),
    ] {
        let time = bench.race(&bench.generate(workload), &[ours(&["--pack"])])[0];
        let files = floor::elf_files(&bench.latest());
        let megabytes = files.iter().map(|(_, size)| size).sum::<u64>() as f64 / 1e6;
        println!("| {case} | {} | {} | {megabytes:.1} MB |", seconds(time), files.len());
    }
}
