//! Two fresh runs of one program, compared by plain `perf diff`.

use std::process::Command;

use super::*;

const CLUSTER: &str = include_str!("../../programs/compared.js");
const LAMBDAS: &str = include_str!("../../programs/Compared.java");

/// The source with its slowdown switched on, and a line added above all functions.
fn slowed(source: &str) -> String {
    assert!(source.contains("SLOWDOWN = 1"));
    "// One more line.\n".to_owned() + &source.replace("SLOWDOWN = 1", "SLOWDOWN = 6")
}

/// Each run has a folder of its own.
fn record(file: &str, source: &str, workload: impl Fn(&Scratch, &mut Command)) -> Injected {
    let scratch = Scratch::new();
    scratch.write(file, source);
    let mut command = recorder().record_command(&scratch);
    workload(&scratch, command.args(["-k", "mono"]));
    output_of(&mut command);
    scratch.inject(&["--by-function", "--only-sampled"])
}

/// A row of `perf diff`. A function that one run lacks has only one of the numbers.
#[derive(Debug)]
struct Difference {
    baseline: Option<f64>,
    change: Option<f64>,
    file: String,
    symbol: String,
}

fn diff(perf: &Perf, one: &Injected, other: &Injected) -> Vec<Difference> {
    let home = Scratch::new();
    let mut command = perf.command(&home);
    let text =
        output_of(command.args(["diff", "-q", "-t", "\x01"]).args([&one.output, &other.output]));
    let row = |row: &str| {
        let [baseline, change, file, symbol] =
            row.split('\x01').map(str::trim).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let number = |text: &str| text.trim_end_matches('%').parse().ok();
        let symbol = symbol.strip_prefix("[.] ")?.to_owned();
        Some(Difference {
            baseline: number(baseline),
            change: number(change),
            file: file.to_owned(),
            symbol,
        })
    };
    text.lines().filter_map(row).collect()
}

fn assert_diff_finds(
    file: &str,
    source: &str,
    hot: &[&str],
    workload: impl Fn(&Scratch, &mut Command),
) {
    let first = record(file, source, &workload);
    let again = record(file, source, &workload);
    let slower = record(file, &slowed(source), &workload);
    for perf in perfs() {
        let rows = diff(perf, &first, &slower);
        assert_eq!(rows[0].symbol, hot[0], "{perf:?}: {rows:#?}");
        assert!(rows[0].baseline.is_some() && rows[0].change > Some(10.0), "{rows:#?}");

        let rows = diff(perf, &first, &again);
        for row in rows.iter().filter(|row| row.file.starts_with("jitted-")) {
            let is_hot = row.baseline.or(row.change).unwrap().abs() >= 3.0;
            assert!(
                !is_hot || row.baseline.is_some() && row.change.is_some(),
                "{row:?} is unpaired"
            );
        }
        for function in hot {
            assert_eq!(
                rows.iter().filter(|row| row.symbol == *function).count(),
                1,
                "{function}: {rows:#?}"
            );
        }
    }
}

#[test]
fn a_slower_method_of_a_node_cluster_is_the_first_row() {
    need(&["node"]);
    let hot = [
        "parse app.js in Body",
        "parse app.js in Header",
        "<anonymous> app.js in addFirst>steps.push{}",
        "<anonymous> app.js in addSecond>steps.push{}",
    ];
    assert_diff_finds("app.js", CLUSTER, &hot, |_, command| {
        command.args(["node", "--perf-prof", "app.js"]);
    });
}

#[test]
fn a_slower_lambda_of_the_jvm_is_the_first_row() {
    need(&["javac", "java"]);
    let agent = format!("-agentpath:{}", jvm_agent().display());
    let hot = [
        "Compared.lambda$main$1(int)",
        "Compared.lambda$main$0(int)",
        "Compared.lambda$main$2(int)",
    ];
    assert_diff_finds("Compared.java", LAMBDAS, &hot, |scratch, command| {
        output_of(scratch.program("javac").args(["-g", "Compared.java"]));
        command.env("JITDUMPDIR", scratch.dir()).args(["java", &agent, "Compared"]);
    });
}

#[test]
fn dwarf_stacks_stay_as_they_are_under_stable_names() {
    need(&["node"]);
    let scratch = Scratch::new();
    scratch.write("app.js", CLUSTER);
    let mut command = recorder().record_command(&scratch);
    command.args(["-k", "mono", "-F", "99", "--call-graph", "dwarf,4096", "node", "--perf-prof"]);
    output_of(command.args(["--perf-prof-unwinding-info", "app.js"]));
    let apart = scratch.inject_as("perf.data", "apart", &["--only-sampled"]);
    let merged = scratch.inject(&["--by-function", "--strict"]);
    assert_eq!(merged.warnings().iter().filter(|code| **code == "rows-apart").count(), 1);
    for perf in perfs() {
        let depths = |stacks: &[Printed]| -> Vec<usize> {
            let hot = stacks
                .iter()
                .filter(|sample| sample.frames.first().is_some_and(|leaf| leaf.contains("parse ")));
            hot.map(|sample| sample.frames.len()).collect()
        };
        let stacks = perf.stacks(&merged.output);
        assert!(
            stacks
                .iter()
                .any(|sample| sample.frames.len() > 1 && sample.frames[0] == "parse app.js in Body")
        );
        assert_eq!(depths(&stacks), depths(&perf.stacks(&apart.output)), "{perf:?}");
    }
}
