//! How injection grows with V8's log, on real runs of a generated program.

use std::fs;

use tempfile::TempDir;

use crate::growth::tenfold;
use crate::measure::{Bench, command, run};
use crate::rows::{BY_FUNCTION, DEFAULT, ONLY_SAMPLED, PACK};

/// Each copy gets optimised code of its own, with two functions inlined.
const PART: &str = "
function inner_N(x) { return Math.imul(x, N) ^ (x >>> 3); }
function middle_N(x) { return inner_N(x) + 1; }
function outer_N(x) { for (let i = 0; i < 2000; i++) x = middle_N(x) | 0; return x; }
for (let round = 0; round < 30; round++) outer_N(round);
";
const PARTS_PER_SCRIPT: u64 = 10;

pub fn growth(bench: &Bench) {
    let modes = [DEFAULT, ONLY_SAMPLED, PACK, BY_FUNCTION];
    tenfold(bench, "Scripts in V8's log, each with 30 functions", 50, &modes, record);
}

fn record(scripts: u64) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for script in 0..scripts {
        let numbers = script * PARTS_PER_SCRIPT..(script + 1) * PARTS_PER_SCRIPT;
        let text: String = numbers.map(|number| PART.replace('N', &number.to_string())).collect();
        fs::write(folder.path().join(format!("{script}.js")), text).unwrap();
    }
    let main = format!("for (let n = 0; n < {scripts}; n++) require(`./${{n}}.js`)");
    let mut perf = command("perf", folder.path());
    perf.args(["record", "-N", "-k", "mono", "-e", "cpu-clock:u", "-F", "999", "-g", "node"]);
    run(perf.args(["--perf-prof", "--log-code", "--log-source-position", "-e", &main]));
    folder
}
