//! A run that cannot start says what to do, runs nothing and leaves nothing.

use super::*;

#[track_caller]
fn assert_refused(perf: &Path, flags: &[&str], status: i32, phrases: &[&str]) {
    let scratch = Scratch::new();
    let run = Run::of(record_with(&scratch, perf).args(flags).args(["--", "touch", "ran"]));
    let said = run.exits(status).stderr;
    assert!(phrases.iter().all(|phrase| said.contains(phrase)), "{said}");
    assert_eq!(fs::read_dir(scratch.dir()).unwrap().count(), 0);
}

#[test]
fn without_perf_the_packages_are_named() {
    assert_refused("no-such-perf".as_ref(), &[], 1, &["install perf", "linux-perf", "--perf"]);
}

#[test]
fn a_paranoid_kernel_is_told_from_a_container_that_denies_events() {
    let scratch = Scratch::new();
    for (level, advice) in [(4, "sysctl kernel.perf_event_paranoid=2"), (2, "CAP_PERFMON")] {
        let says = format!("echo 'perf_event_paranoid setting is {level}:' >&2; exit 255");
        let perf = write_script(&scratch, &format!("perf-{level}"), &says);
        assert_refused(&perf, &[], 1, &[advice]);
    }
}

#[test]
fn perfs_own_complaint_is_passed_on() {
    assert_refused(&recorder().path, &["--perf-args", "-e no-such-event"], 1, &["no-such-event"]);
}

#[test]
fn arguments_that_would_lose_the_recording_are_bad_usage() {
    for words in ["-o x", "-ox", "--output=x", "--switch-output", "-p 1", "'open"] {
        assert_refused("perf".as_ref(), &["--perf-args", words], 2, &["--perf-args"]);
    }
}

#[test]
fn an_agent_that_is_not_there_is_found_out_first() {
    assert_refused("perf".as_ref(), &["--jvm-agent", "absent.so"], 1, &["absent.so"]);
}

#[test]
fn a_command_that_cannot_be_run_gives_what_a_shell_would() {
    let scratch = Scratch::new();
    scratch.write("text", "");
    Run::of(record(&scratch).arg("no-such-program")).exits(127);
    Run::of(record(&scratch).arg("./text")).exits(126);
    assert!(!scratch.path("profile").exists());
}
