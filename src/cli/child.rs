//! Ending as a shell would after the command that `capture` or `record` was given.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use super::{FAILURE, console};
use crate::api::{Error, ErrorKind};
use crate::os::signals;

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// The exit status for an error that says that `program` could not be run. Any other is passed on.
pub fn not_run(error: Error, program: Option<&Path>) -> anyhow::Result<u8> {
    if error.kind() != ErrorKind::Read || Some(error.path()) != program {
        return Err(error.into());
    }
    let status = if exists(error.path()) { CANNOT_RUN } else { NOT_FOUND };
    console::error(&error.into());
    Ok(status)
}

/// The command's exit status. If a signal ended it, that signal ends this process too.
pub fn end_like(status: ExitStatus) -> u8 {
    if let Some(signal) = status.signal() {
        signals::die_by(signal);
    }
    status.code().map_or(FAILURE, |code| code as u8)
}

fn exists(program: &Path) -> bool {
    if program.as_os_str().as_bytes().contains(&b'/') {
        return program.exists();
    }
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}
