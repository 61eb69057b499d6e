//! How time and memory grow with the DWARF stacks that are unwound.

use crate::growth::tenfold;
use crate::measure::{Bench, jitinject, peak_private_memory};
use crate::rows::{BY_FUNCTION, ONLY_SAMPLED, at_most, table};
use crate::workload::Workload;

const SAMPLES: u64 = 200_000;

pub fn growth(bench: &Bench) {
    let modes = [ONLY_SAMPLED, BY_FUNCTION];
    tenfold(bench, "DWARF stacks", SAMPLES, &modes, |samples| bench.generate(workload(samples)));

    let [less, more] = [SAMPLES, 10 * SAMPLES].map(|samples| {
        let inputs = bench.generate(workload(samples));
        let folder = bench.fresh(&inputs);
        peak_private_memory(&mut jitinject(&folder, BY_FUNCTION.1)) as f64 / 1e6
    });
    table(&["Peak private memory, MB", "Those stacks", "Ten times as many"]);
    println!("| {} | {less:.1} | {} |", BY_FUNCTION.0, at_most(more, 1.2 * less));
}

fn workload(samples: u64) -> Workload {
    Workload { functions: 10_000, samples, has_stack_copies: true, ..Workload::BASE }
}
