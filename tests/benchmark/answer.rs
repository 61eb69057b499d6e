//! The time from a recording of tsc to something that a person can read.

use std::path::Path;
use std::time::Instant;

use crate::measure::{Bench, Contender, Perf, command, median, run};
use crate::rows::{MODES, SAMPLED_BY_FUNCTION, at_most, ours, seconds, table, tsc_inputs};

/// Our way to a finished flame graph, beside the first two steps of perf's.
pub fn flame_graph(bench: &Bench) {
    let Some(newest) = bench.perfs.last() else { return };
    let (_, flags) = SAMPLED_BY_FUNCTION;
    let to_graph: Contender = Box::new(|folder| {
        ours(flags)(folder);
        let mut draw = command(env!("CARGO_BIN_EXE_jitinject"), folder);
        run(draw
            .args(["flamegraph", "-o", "out.svg", "out.data"])
            .env("PATH", newest.first_on_path()));
    });
    let to_script: Contender = Box::new(|folder| {
        newest.inject(folder);
        newest.script(folder, "out.data");
    });
    let times = bench.race(&tsc_inputs(bench), &[to_graph, to_script]);
    table(&["Reader", "jitinject and flamegraph", "perf inject and perf script", "Ratio"]);
    let ratio = at_most(times[0] / times[1], 0.5);
    println!("| {} | {} | {} | {ratio} |", newest.name, seconds(times[0]), seconds(times[1]));
}

/// What each mode's output costs `perf report`, beside the recording that was not injected.
pub fn report(bench: &Bench) {
    let inputs = tsc_inputs(bench);
    table(&["Report alone", "Reader", "Original", "Injected", "Ratio"]);
    for (mode, flags) in MODES {
        ours(flags)(&bench.fresh(&inputs));
        let target = if (mode, flags) == SAMPLED_BY_FUNCTION { 1.2 } else { 2.0 };
        for perf in &bench.perfs {
            let [original, injected] = report_times(perf, &bench.latest());
            let ratio = at_most(injected / original, target);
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
