//! CPython, whose switches are set only when they are wanted.

use super::*;

const IS_SWITCHED: &str = "import sys; print(sys.is_stack_trampoline_active())";

fn python() -> PathBuf {
    // A version manager can put a name on PATH that does not run.
    let runs = |python: &PathBuf| {
        Scratch::new().program(python).arg("-V").output().is_ok_and(|run| run.status.success())
    };
    let usual = [checkout("target/python/bin/python3.13"), "python3.13".into()];
    usual.into_iter().find(runs).unwrap_or_else(|| skip("python3.13 is not installed"))
}

#[test]
fn a_script_and_its_worker_have_their_callers() {
    let scratch = Scratch::new();
    let script = format!(
        "#!/usr/bin/env -S {} -B
import os
def crunch():
    s = 1
    for i in range(6_000_000): s = (s * 31 + i) % 1000003
if not os.fork():
    crunch()
    os._exit(0)
os.wait()",
        python().display()
    );
    fs::set_permissions(scratch.write("app", script), fs::Permissions::from_mode(0o755)).unwrap();
    let run = Run::of(record(&scratch).args(JSON).args(["--strict", "./app"])).success();
    assert!(!run.stderr.contains("Python"), "{}", run.stderr);
    assert_tidy(&scratch, &["app"]);
    for perf in perfs() {
        let (in_worker, all) = samples_in(perf, &scratch.path("profile/perf.data"), "py::crunch");
        assert!(in_worker * 2 > all, "{in_worker} of {all} with {perf:?}");
    }
}

#[test]
fn behind_a_shell_it_is_switched_on_only_if_that_is_asked_for() {
    let scratch = Scratch::new();
    let start = format!("'{}' -c '{IS_SWITCHED}; sum(range(5_000_000))'", python().display());
    let run = Run::of(record(&scratch).args(["sh", "-c", &start])).success();
    assert_eq!(run.stdout, "False\n");
    assert!(run.stderr.contains("add --switch python"), "{}", run.stderr);

    let script = format!("{start}; PYTHON_JIT=1 {start}; CINDERX_JIT_ALL=1 {start}");
    let run = Run::of(record(&scratch).args(["--switch", "python", "sh", "-c", &script])).success();
    assert_eq!(run.stdout, "True\nFalse\nFalse\n");
    assert!(run.stderr.contains("PYTHON_JIT"), "{}", run.stderr);
}

#[test]
fn a_failure_names_the_flag_that_leaves_it_alone() {
    let scratch = Scratch::new();
    let fail = format!("{IS_SWITCHED}; sys.exit(4)");
    let run = Run::of(record(&scratch).arg(python()).args(["-c", &fail])).exits(4);
    assert_eq!(run.stdout, "True\n");
    assert!(run.stderr.contains("--no-switch python"), "{}", run.stderr);

    let mut command = record(&scratch);
    let run = Run::of(command.arg("--no-switch=python").arg(python()).args(["-c", &fail])).exits(4);
    assert_eq!(run.stdout, "False\n");
    assert!(!run.stderr.contains("--no-switch python"), "{}", run.stderr);
}

#[test]
fn one_that_ignores_its_environment_is_told_so() {
    let scratch = Scratch::new();
    let mut command = record(&scratch);
    let run = Run::of(command.arg(python()).args(["-I", "-c", "sum(range(5_000_000))"])).success();
    assert!(run.stderr.contains("without -E or -I"), "{}", run.stderr);
}
