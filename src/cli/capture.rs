//! `jitinject capture`.

use std::path::PathBuf;

use super::console::Console;
use super::{args, child};
use crate::api::{Code, Warning};
use crate::command::capture::{Captured, Subject, capture};
use crate::util::{counted, shown};

pub fn run(arguments: args::Capture) -> anyhow::Result<u8> {
    let console = Console::new(arguments.quiet, arguments.verbose);
    let program = arguments.command.first().map(PathBuf::from);
    let subject = arguments.pid.map_or(Subject::Command(arguments.command), Subject::Running);
    let captured = match capture(subject, &arguments.jit_dir, &|warning| console.warning(&warning))
    {
        Ok(captured) => captured,
        Err(error) => return child::not_run(error, program.as_deref()),
    };
    if captured.without_code > 0 {
        let unread = captured.without_code;
        let all = counted(captured.functions, "function");
        let cause = format!("{unread} of {all} were gone or unreadable when reported");
        let effect = "they keep their names, but cannot be annotated";
        console.warning(&Warning::new(Code::CODE_UNREAD, &cause, effect));
    }
    console.summary(|| summary(&captured));
    Ok(captured.status.map_or(0, child::end_like))
}

fn summary(captured: &Captured) -> Vec<String> {
    let place = match captured.dumps.as_slice() {
        [] => return vec!["Captured nothing: no process wrote to a perf map in /tmp.".to_owned()],
        [only] => shown(only),
        dumps => counted(dumps.len() as u64, "dump"),
    };
    vec![format!("Captured {} in {place}.", counted(captured.functions, "function"))]
}
