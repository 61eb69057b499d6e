//! `jitinject record`: runs a command under perf, and gathers all that injection needs in a folder.
//!
//! The command is our child and not perf's, which attaches to it before its exec. So it has the
//! user's streams and environment, and gets Ctrl-C without the SIGTERM that perf would add.

mod agent;
mod arguments;
mod children;
mod environment;
mod folder;
mod gather;
pub mod library;
mod perf;
mod shortfalls;
mod words;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;
use std::{env, io, path};

pub use agent::Agent;
pub use arguments::PerfArguments;
use environment::Environment;
pub use environment::switched_programs;
pub use folder::ProfileFolder;
use gather::ForkTree;
use perf::Recorder;
use rustix::process::{Pid, Signal};

use crate::api::{Error, ErrorKind, Result, Warning};
use crate::os;
use crate::os::HeldCommand;
use crate::os::signals::SignalQueue;
use crate::read::recording::{Input, Recording};
use crate::runtime::Setup;

pub struct Request {
    /// Not empty.
    pub command: Vec<OsString>,
    pub perf: PathBuf,
    pub perf_arguments: PerfArguments,
    pub agent: Agent,
    /// The names of the programs whose variables are left as they are.
    pub unswitched: Vec<String>,
    /// Whether to gather other users' files from world-writable folders.
    pub force: bool,
}

pub enum Outcome {
    Recorded(Recorded),
    /// A signal came before the command had started.
    Interrupted(Signal),
}

pub struct Recorded {
    /// How the command ended.
    pub status: ExitStatus,
    pub warnings: Vec<Warning>,
    /// What was set and run, and what perf said.
    pub notes: Vec<String>,
}

/// Fails only if the command was not started. After that, every fault is a warning.
pub fn record(request: &Request, folder: &ProfileFolder) -> Result<Outcome> {
    let program = Path::new(&request.command[0]);
    let cannot_start = |error: io::Error| {
        let advice = "check the command and PATH";
        Error::new(ErrorKind::Read, program, "cannot be run", advice).caused_by(error)
    };
    let mut signals = SignalQueue::new().map_err(cannot_start)?;
    let words = words::of(&request.command);
    let perf_arguments = request.perf_arguments.suited_to(&words);
    let jvm_agent = request.agent.find(&request.perf)?;
    let assignment = |(name, value): (OsString, OsString)| [name, value].join(OsStr::new("="));
    let inherited: Vec<_> = env::vars_os().map(assignment).collect();
    let setup = Setup {
        dump_folder: &path::absolute(folder.inputs()).map_err(cannot_start)?,
        has_dwarf_stacks: perf_arguments.has_dwarf_stacks(),
        can_write_here: tempfile::tempfile_in(".").is_ok(),
        jvm_agent: jvm_agent.as_deref(),
        words: &words,
        inherited: &inherited,
    };
    let environment = Environment::new(&setup, &request.unswitched);
    let mut notes = environment.notes();

    os::adopt_orphans().map_err(cannot_start)?;
    let mut command = Command::new(program);
    command.args(&request.command[1..]).envs(&environment.variables);
    let held = HeldCommand::new(command).map_err(cannot_start)?;
    let pid = held.pid();
    let started = Recorder::start(request, &perf_arguments, pid, folder);
    if let Some(received) = signals.take().next() {
        return Ok(Outcome::Interrupted(received.signal));
    }
    let mut recorder = started?;
    let began = SystemTime::now();
    let child = held.release().map_err(cannot_start)?;
    let status = children::wait(Pid::from_child(&child), &mut recorder, &mut signals);
    let mut warnings = Vec::from_iter(recorder.stop());
    notes.extend(recorder.notes());

    // If the recording cannot be read, injecting it says why.
    if let Ok(input) = Input::open(&folder.original())
        && let Ok(recording) = Recording::read(&input)
    {
        let fork_tree = ForkTree::of(&recording, pid, perf_arguments.is_system_wide());
        warnings.extend(fork_tree.gather(began, &folder.inputs(), request.force));
        warnings.extend(shortfalls::of(&fork_tree, &setup, &environment));
    }
    Ok(Outcome::Recorded(Recorded { status, warnings, notes }))
}
