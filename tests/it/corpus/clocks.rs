//! Recordings whose clock is not that of their dumps.

use super::*;

/// For clocks that the checker cannot convert: the workload runs alpha, beta, gamma (placed over
/// alpha) and beta for equal times.
fn shares(name: &str) {
    in_every_mode(name, |_, perf, _, injected| {
        let names = perf.names(&injected.output);
        for (function, expected) in [("alpha", 25.0), ("beta", 50.0), ("gamma", 25.0)] {
            let count = names.iter().filter(|name| name.contains(function)).count();
            let share = 100.0 * count as f64 / names.len() as f64;
            assert!((share - expected).abs() <= 2.0, "{function} has {share:.1}%");
        }
    });
}

cases!(shares: rec_no_clock rec_realtime rec_monotonic_raw tiny_tsc);

#[test]
fn node_without_a_clock_names_its_hot_function() {
    in_every_mode("node20-no-clock", |_, perf, _, injected| {
        let names = perf.names(&injected.output);
        let hot = names.iter().filter(|name| name.contains("hotLoop")).count() as u64;
        let in_jit_code = ["jit_named", "jit_unnamed"].map(|key| &injected.json["samples"][key]);
        let in_jit_code: u64 = in_jit_code.iter().map(|count| count.as_u64().unwrap()).sum();
        assert!(hot * 10 >= in_jit_code * 8 && hot > 100, "{hot} of {in_jit_code}");
    });
}
