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
fn record(
    file: &str,
    source: &str,
    workload: impl Fn(&Scratch, &mut Command),
) -> (Scratch, Injected) {
    let scratch = Scratch::new();
    scratch.write(file, source);
    let mut command = recorder().record_command(&scratch);
    workload(&scratch, command.args(["-k", "mono"]));
    output_of(&mut command);
    let injected = scratch.inject(&["--by-function"]);
    (scratch, injected)
}

/// Writes the agent, and gives the JVM's option for it.
fn our_agent(scratch: &Scratch) -> String {
    scratch.run(&["jvm-agent", "agent.so"]).success();
    format!("-agentpath:{}=.", scratch.path("agent.so").display())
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
    let (_, first) = record(file, source, &workload);
    let (_, again) = record(file, source, &workload);
    let (_, slower) = record(file, &slowed(source), &workload);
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
    let hot = [
        "Compared.lambda$main$2/3(int)",
        "Compared.lambda$main$1/3(int)",
        "Compared.lambda$main$3/3(int)",
    ];
    assert_diff_finds("Compared.java", LAMBDAS, &hot, |scratch, command| {
        output_of(scratch.program("javac").args(["-g", "Compared.java"]));
        let agent = our_agent(scratch);
        command.args(["java", &agent, "Compared"]);
    });
}

/// `culprit` must be the first row, though most of its samples are in the code of `caller`.
fn assert_inlined_culprit_is_found(
    file: &str,
    source: &str,
    [culprit, caller]: [&str; 2],
    workload: impl Fn(&Scratch, &mut Command),
) {
    let first = record(file, source, &workload);
    let slower = record(file, &slowed(source), &workload);
    for perf in perfs() {
        let rows = diff(perf, &first.1, &slower.1);
        assert_eq!(rows[0].symbol, culprit, "{perf:?}: {rows:#?}");
        assert!(rows[0].baseline.is_some() && rows[0].change > Some(10.0), "{rows:#?}");
    }
    let compiled = slower.0.inject_as("perf.data", "compiled", &["--only-sampled"]);
    let (hottest, _) =
        report_rows(perf(), &compiled.output).into_iter().max_by_key(|row| row.1).unwrap();
    assert!(!hottest.contains("culprit"), "it was not inlined");
    let stacks = perf().stacks(&slower.1.output);
    assert!(
        stacks
            .iter()
            .any(|sample| sample.frames.get(..2).is_some_and(|top| top == [culprit, caller]))
    );
}

#[test]
fn a_slower_inlined_function_of_node_is_the_first_row() {
    need(&["node"]);
    let source = include_str!("../../programs/inlined.js");
    let names = ["culprit app.js", "run app.js"];
    assert_inlined_culprit_is_found("app.js", source, names, |_, command| {
        command.args(["-g", "node", "--perf-prof", "app.js"]);
    });
}

#[test]
fn a_slower_inlined_method_of_the_jvm_is_the_first_row() {
    need(&["javac", "java"]);
    let source = include_str!("../../programs/Inlined.java");
    let names = ["Inlined.culprit(int)", "Inlined.run(int)"];
    assert_inlined_culprit_is_found("Inlined.java", source, names, |scratch, command| {
        output_of(scratch.program("javac").arg("Inlined.java"));
        let agent = our_agent(scratch);
        command.args(["-g", "java", &agent, "-XX:+PreserveFramePointer", "Inlined"]);
    });
}

#[test]
fn dwarf_stacks_become_call_chains_whose_rows_merge() {
    need(&["node"]);
    let (scratch, injected) = record("app.js", CLUSTER, |_, command| {
        command.args(["-F", "199", "--call-graph", "dwarf,8192", "node", "--perf-prof"]);
        command.args(["--perf-prof-unwinding-info", "--interpreted-frames-native-stack", "app.js"]);
    });
    let size = |path: &Path| path.metadata().unwrap().len();
    assert!(size(&injected.output) * 5 < size(&scratch.path("perf.data")));
    for perf in perfs() {
        let rows = report_rows(perf, &injected.output);
        assert_eq!(
            rows.iter().filter(|(name, _)| name.starts_with("parse ")).count(),
            2,
            "{rows:?}"
        );
        let mut stacks = perf.stacks(&injected.output);
        stacks.retain(|sample| sample.frames[0].starts_with("parse "));
        // The module's own code calls it, and Node's loader that.
        let is_whole = |sample: &&Printed| {
            sample.frames[1].ends_with(" app.js") && sample.frames[2].contains("_compile ")
        };
        assert!(stacks.iter().filter(is_whole).count() * 10 > stacks.len() * 9, "{stacks:?}");
    }
}
