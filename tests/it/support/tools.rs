//! Outside programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::skip;

/// A path in the repository.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(super) fn on_path(name: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Finds a program on `PATH`, or skips.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    let Some(path) = on_path(name) else { skip(&format!("{name} is not installed")) };
    path
}

/// Skips unless every program is on `PATH`.
#[track_caller]
pub fn need(names: &[&str]) {
    for name in names {
        tool(name);
    }
}

/// The program with which hotspot reads recordings, or a skip.
#[track_caller]
pub fn hotspot_parser() -> &'static Path {
    let path = Path::new("/usr/lib/x86_64-linux-gnu/libexec/hotspot-perfparser");
    if !path.is_file() {
        skip("hotspot is not installed");
    }
    path
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    super::Run::of(command).success().stdout
}
