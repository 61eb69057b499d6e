//! The source line of every sample.

use super::*;

/// For runtimes whose rows mean what they seem to.
fn dumps(name: &str) {
    in_every_mode(name, |case, perf, input, _| {
        case.check("check-lines", perf, input, "out");
    });
}

/// Against V8's own log.
fn javascript(name: &str) {
    in_every_mode(name, |case, perf, _, injected| {
        assert_eq!(injected.stderr, "");
        assert_true_to_log(&case.check("check-truth", perf, "truth.jsonl", "out"));
        // Older ones expand inlined frames only in DWARF stacks.
        if perf.version >= (7, 0) {
            let mut checker = case.program("python3");
            checker.arg(checkout("../shared/tools/check-truth")).env("PERF", &perf.path);
            let run = Run::of(checker.args(["truth.jsonl", "out", "--inlined"]));
            assert_true_to_log(&run.success().json());
        }
    });
}

fn javascript_by_function(name: &str) {
    let case = Case::unpack(name);
    let injected = case.inject_as("perf.data", "out", &["--by-function", "--strict"]);
    assert_eq!(injected.stderr, "");
    for perf in perfs() {
        println!("{perf:?}");
        assert_true_to_log(&case.check("check-truth", perf, "truth.jsonl", "out"));
    }
}

#[track_caller]
fn assert_true_to_log(shares: &serde_json::Value) {
    println!("{shares}");
    let share = |verdict: &str| shares[verdict].as_f64().unwrap();
    assert!(share("exact") >= 98.0 && share("wrong") <= 0.2, "{shares}");
}

cases!(dumps: tiny_plain tiny_move julia dart spidermonkey_src);
cases!(javascript: node20_modules node24_modules node26_modules);
cases!(javascript_by_function: node20_modules node24_modules node26_modules);

#[test]
fn each_multiplication_of_hotspot_has_its_own_line() {
    need(&["python3", "objdump", "addr2line"]);
    let case = Case::unpack("jvm17-lines");
    case.inject(&["--elf-dir", "elves"]);
    let mut checker = case.program("python3");
    checker.arg(checkout("../shared/tools/check-constants"));
    Run::of(checker.args(["elves", "Lines.java", "Mixer.java"])).success();
}
