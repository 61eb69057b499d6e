//! `jitinject capture`.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use super::console::Console;
use super::{FAILURE, args, console};
use crate::api::{Code, ErrorKind, Warning};
use crate::command::capture::{Captured, Subject, capture};
use crate::os::signals;
use crate::util::{counted, shown};

// What a shell gives for the same faults.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(arguments: args::Capture) -> anyhow::Result<u8> {
    let console = Console::new(arguments.quiet, arguments.verbose);
    let program = arguments.command.first().map(PathBuf::from);
    let subject = arguments.pid.map_or(Subject::Command(arguments.command), Subject::Running);
    let captured =
        match (capture(subject, &arguments.jit_dir, &|warning| console.warning(&warning)), program)
        {
            (Err(error), Some(program))
                if error.kind() == ErrorKind::Read && error.path() == program =>
            {
                console::error(&error.into());
                return Ok(if exists(&program) { CANNOT_RUN } else { NOT_FOUND });
            }
            (outcome, _) => outcome?,
        };
    if captured.without_code > 0 {
        let unread = captured.without_code;
        let all = counted(captured.functions, "function");
        let cause = format!("{unread} of {all} were gone or unreadable when reported");
        let effect = "they keep their names, but cannot be annotated";
        console.warning(&Warning::new(Code::CODE_UNREAD, &cause, effect));
    }
    console.summary(|| summary(&captured));
    let Some(status) = captured.status else { return Ok(0) };
    if let Some(signal) = status.signal() {
        signals::die_by(signal);
    }
    Ok(status.code().map_or(FAILURE, |code| code as u8))
}

fn exists(program: &Path) -> bool {
    if program.as_os_str().as_bytes().contains(&b'/') {
        return program.exists();
    }
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}

fn summary(captured: &Captured) -> Vec<String> {
    let place = match captured.dumps.as_slice() {
        [] => return vec!["Captured nothing: no process wrote to a perf map in /tmp.".to_owned()],
        [only] => shown(only),
        dumps => counted(dumps.len() as u64, "dump"),
    };
    vec![format!("Captured {} in {place}.", counted(captured.functions, "function"))]
}
