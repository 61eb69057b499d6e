//! With `--jit` the standard streams are the default, as in `perf inject`. Without it they are not.

use super::*;

/// The samples of the stale `perf.data`, and those of `fresh`.
const STALE: usize = 4;
const FRESH: usize = 5;

fn stale_and_fresh() -> Scratch {
    let scratch = sound();
    workload().0.sample(PID, at(7), CODE).write(scratch.path("fresh"));
    scratch
}

/// Runs a script in which `$0` is jitinject, and which must succeed in silence.
#[track_caller]
fn shell(scratch: &Scratch, script: &str) -> Run {
    let binary = env!("CARGO_BIN_EXE_jitinject");
    let run = Run::of(scratch.program("sh").args(["-c", script, binary])).success();
    assert_eq!(run.stderr, "", "{script}");
    run
}

fn samples_in(scratch: &Scratch, name: &str) -> usize {
    PerfData::read(scratch.path(name)).samples().len()
}

#[test]
fn with_jit_a_missing_file_is_the_standard_stream() {
    for (script, samples) in [
        ("cat fresh | \"$0\" --jit | cat >out", FRESH),
        ("{ sleep 0.2; cat fresh; } | \"$0\" -j >out", FRESH),
        ("\"$0\" --jit -o out <fresh", FRESH),
        ("\"$0\" --jit -i fresh >out <perf.data", FRESH),
        ("\"$0\" --jit >out </dev/null", STALE),
        ("\"$0\" --jit >out <&-", STALE),
    ] {
        let scratch = stale_and_fresh();
        shell(&scratch, script);
        assert_eq!(samples_in(&scratch, "out"), samples, "{script}");
        assert!(!scratch.files().iter().any(|name| name.ends_with(".jitted")), "{script}");
    }
}

#[test]
fn with_jit_a_terminal_is_neither_read_nor_written() {
    let scratch = stale_and_fresh();
    Run::of(&mut on_terminal(&scratch, "--jit")).success();
    assert_eq!(samples_in(&scratch, "perf.data.jitted"), STALE);
}

#[test]
fn with_jit_printed_json_keeps_standard_output() {
    let scratch = stale_and_fresh();
    let report = shell(&scratch, "\"$0\" --jit -i fresh --json -").json();
    assert_eq!(report["samples"]["total"], FRESH);
    assert_eq!(samples_in(&scratch, "fresh.jitted"), FRESH);
}

#[test]
fn without_jit_the_streams_are_left_alone() {
    for script in
        ["\"$0\" >out <fresh", "{ \"$0\" >out; cmp - fresh; } <fresh", "\"$0\" | cat >out"]
    {
        let scratch = stale_and_fresh();
        shell(&scratch, script);
        assert_eq!(samples_in(&scratch, "perf.data.jitted"), STALE, "{script}");
        assert_eq!(scratch.read("out"), b"", "{script}");
    }
}

#[test]
fn perf_reads_the_names_at_the_end_of_a_pipe() {
    let scratch = stale_and_fresh();
    let run = shell(&scratch, "cat fresh | \"$0\" --jit");
    let names = perf().names(&scratch.write("out", run.stdout_bytes));
    assert_eq!(names.iter().filter(|name| *name == "hot").count(), 3, "{names:?}");
}
