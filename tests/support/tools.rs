//! Outside programs, and what happens when one is missing.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io, thread};

/// A path in the repository.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Says that the running test, or part of it, is skipped; fails it if `JITINJECT_REQUIRE_TOOLS=1`.
pub fn skip(reason: &str) {
    let is_required = env::var_os("JITINJECT_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    assert!(!is_required, "{reason}, and JITINJECT_REQUIRE_TOOLS=1 forbids skipping");
    let test = thread::current().name().unwrap_or("a test").to_owned();
    // The test harness captures only the printing macros.
    io::stderr().write_all(format!("SKIPPED {test}: {reason}\n").as_bytes()).unwrap();
}

pub(super) fn on_path(name: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Finds a program on `PATH`, or skips: `let Some(node) = tool("node") else { return };`.
pub fn tool(name: &str) -> Option<PathBuf> {
    let path = on_path(name);
    if path.is_none() {
        skip(&format!("{name} is not installed"));
    }
    path
}

/// Finds every program on `PATH`, or skips: `if !have(&["gcc", "gdb"]) { return; }`.
pub fn have(names: &[&str]) -> bool {
    names.iter().all(|name| tool(name).is_some())
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    super::Run::of(command).success().stdout
}
