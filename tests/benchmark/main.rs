//! Times jitinject beside `perf inject --jit`, and prints the tables of `docs/performance.md`.
//!
//! `cargo bench --test benchmark [-- ROW...]`. It reports missed targets, and never fails on one.

mod afterwards;
mod answer;
mod capture;
mod cleanup;
mod floor;
mod growth;
mod jvm;
mod measure;
mod overhead;
mod rows;
mod unwinding;
mod v8_log;
mod workload;

use std::process::ExitCode;

use measure::Bench;

type Row = (&'static str, fn(&Bench));

const ROWS: &[Row] = &[
    ("tsc", rows::tsc),
    ("flame-graph", answer::flame_graph),
    ("report", answer::report),
    ("small", rows::small),
    ("no-jit", rows::no_jit),
    ("large", rows::large),
    ("samples", growth::samples),
    ("unwinding", unwinding::growth),
    ("processes", growth::processes),
    ("containers", growth::containers),
    ("reuse", growth::reuse),
    ("forks", growth::forks),
    ("functions", growth::functions),
    ("floor", growth::floor),
    ("memory", growth::memory),
    ("afterwards", afterwards::report_costs),
    ("unwound", afterwards::unwound_packs),
    ("v8-log", v8_log::growth),
    ("inline-trees", jvm::inline_trees),
    ("jvm-agent", jvm::agent_cost),
    ("record", overhead::programs),
    ("start", overhead::start),
    ("capture", capture::slowdown),
];

fn main() -> ExitCode {
    let (flags, wanted): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    // `cargo test --all-targets` also starts this program, on a debug build.
    if !flags.iter().any(|flag| flag == "--bench") {
        eprintln!("skipped: the benchmark runs under `cargo bench --test benchmark`");
        return ExitCode::SUCCESS;
    }
    let names: Vec<_> = ROWS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no row {unknown}; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    let bench = Bench::new();
    for &(name, row) in ROWS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}\n");
            row(&bench);
        }
    }
    ExitCode::SUCCESS
}
