//! `jitinject record` with real runtimes and real perf.

mod as_alone;
mod folder;
mod java;
mod passing;
mod python;
mod refusals;
mod runtimes;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;
use serde_json::Value;

/// What is allowed wherever perf can record at all.
const EVENT: &str = "--perf-args=-e cpu-clock:u -F 999";

const JSON: [&str; 2] = ["--json", "profile/report.json"];

const SPIN: &str =
    "function spin() { let x = 1; for (let i = 1; i < 3e7; i++) x = x * 3 % i; } spin()";

/// `jitinject record` with the oldest perf, or a skip. Add flags, `--` and the command.
fn record(scratch: &Scratch) -> Command {
    record_with(scratch, &recorder().path)
}

/// To fill perf's cache anew in each test would take longer than the rest.
fn record_with(scratch: &Scratch, perf: &Path) -> Command {
    let mut command = record_with_cache(scratch, perf);
    command.arg("--perf-args=-N");
    command
}

fn record_with_cache(scratch: &Scratch, perf: &Path) -> Command {
    let mut command = scratch.command();
    command.args(["record", EVENT, "--perf"]).arg(perf);
    for variable in ["NODE_OPTIONS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"] {
        command.env_remove(variable);
    }
    command
}

fn write_script(scratch: &Scratch, name: &str, body: &str) -> PathBuf {
    let path = scratch.write(name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

fn compile(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) {
    need(&["gcc"]);
    let source = scratch.write(format!("../{name}.c"), source);
    output_of(scratch.program("gcc").arg(source).args(flags).args(["-o", name]));
}

/// The oldest Node that is installed, and the newest.
fn nodes() -> Vec<PathBuf> {
    let newest = checkout("target/node-newest/node_modules/node/bin/node");
    [tool("node"), newest].into_iter().filter(|node| node.exists()).collect()
}

/// Runs a shell script alone and then recorded. Both must print the same and end alike.
#[track_caller]
fn assert_as_alone(scratch: &Scratch, script: &str) -> Run {
    let alone = Run::of(scratch.program("sh").args(["-c", script]));
    let run = Run::of(record(scratch).args(["-q", "--", "sh", "-c", script]));
    assert_eq!((&run.stdout, &run.stderr), (&alone.stdout, &alone.stderr), "{script}");
    assert_eq!(run.status, alone.status, "{script}");
    run
}

fn copy_program(scratch: &Scratch, name: &str) -> PathBuf {
    scratch.write(name, fs::read(checkout("tests/programs").join(name)).unwrap())
}

fn report(scratch: &Scratch) -> Value {
    serde_json::from_slice(&scratch.read("profile/report.json")).unwrap()
}

/// How many samples have a frame with `name` in it, and how many there are in all.
fn samples_in(perf: &Perf, data: &Path, name: &str) -> (usize, usize) {
    let stacks = perf.stacks(data);
    let has_name = |stack: &&Printed| stack.frames.iter().any(|frame| frame.contains(name));
    (stacks.iter().filter(has_name).count(), stacks.len())
}

/// Checks that the run left `own` files, the profile, and nothing else here, at home or in `/tmp`.
#[track_caller]
fn assert_tidy(scratch: &Scratch, own: &[&str]) {
    let mut files = scratch.files();
    files.retain(|file| !file.starts_with("profile/"));
    assert_eq!(files, own);
    assert_eq!(fs::read_dir(scratch.home()).unwrap().count(), 0);
    let sources = report(scratch)["sources"].as_array().unwrap().clone();
    assert!(!sources.is_empty());
    for source in sources {
        let path = Path::new(source["path"].as_str().unwrap());
        assert_eq!(path.parent().unwrap(), Path::new("profile/original"));
        assert!(!Path::new("/tmp").join(path.file_name().unwrap()).exists(), "{path:?}");
    }
}
