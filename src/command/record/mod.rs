//! `jitinject record`: runs a command under perf, and gathers all that injection needs in a folder.
//!
//! The command is our child and not perf's, which attaches to it before its exec. So it has the
//! user's streams and environment, and gets Ctrl-C without the SIGTERM that perf would add.
//!
//! The library of `src/preload` switches on each runtime from inside. All that is written goes to a
//! staging folder, and reaches the profile's folder only when the command has ended.

mod arguments;
mod children;
mod cleaner;
mod folder;
mod gather;
pub mod library;
mod limitations;
mod perf;
#[path = "../../preload/protocol.rs"]
mod protocol;
mod staging;
mod switches;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

pub use arguments::PerfArguments;
use cleaner::Cleaner;
pub use folder::ProfileFolder;
use gather::ForkTree;
use perf::Recorder;
use rustix::process::{Pid, Signal};
use staging::Staging;
pub use switches::{Agent, PYTHON, RUNTIMES, Switches};

use crate::api::{Error, ErrorKind, Result, Warning};
use crate::os;
use crate::os::HeldCommand;
use crate::os::signals::{GroupWitness, SignalQueue};
use crate::read::recording::{Input, Recording};

pub struct Request {
    /// Not empty.
    pub command: Vec<OsString>,
    pub perf: PathBuf,
    pub perf_arguments: PerfArguments,
    pub switches: Switches,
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
    /// An error if the run's files could not be put there.
    pub folder: Result<ProfileFolder>,
    pub warnings: Vec<Warning>,
    /// What was set and run, and what perf said.
    pub notes: Vec<String>,
}

/// Fails only if the command was not started. `output` is the profile's folder, if one was chosen.
pub fn record(request: &Request, output: Option<&Path>) -> Result<Outcome> {
    let program = Path::new(&request.command[0]);
    let cannot_start = |error: io::Error| {
        let advice = "check the command and PATH";
        Error::new(ErrorKind::Read, program, "cannot be run", advice).caused_by(error)
    };
    let mut signals = SignalQueue::new().map_err(cannot_start)?;
    let mut staging = Staging::new(&request.switches, request.perf_arguments.has_dwarf_stacks())?;
    let variables = request.switches.variables(program, &staging);
    let mut notes = request.switches.notes(&variables);

    os::adopt_orphans().map_err(cannot_start)?;
    let mut command = Command::new(program);
    command.args(&request.command[1..]).envs(variables);
    os::signals::pass_on_ignored(&mut command);
    let held = HeldCommand::new(command).map_err(cannot_start)?;
    // Only now, so that the command has the mask that it would have alone.
    signals.unblock();
    let pid = held.pid();
    let mut cleaner = Cleaner::start(pid, staging.root()).map_err(cannot_start)?;
    let started = Recorder::start(request, pid, &staging);
    let mut witness = GroupWitness::start().map_err(cannot_start)?;
    if let Some(received) = signals.take().next() {
        return Ok(Outcome::Interrupted(received.signal));
    }
    let mut recorder = started?;
    let began = SystemTime::now();
    let child = held.release().map_err(cannot_start)?;

    let ending = children::wait(Pid::from_child(&child), &mut recorder, &mut signals, &mut witness);
    drop(witness);
    cleaner.forget_command();
    if children::wait_for_orphans(&ending, &mut recorder, &cleaner, &mut signals) {
        staging.keep_library();
    }
    let mut warnings = Vec::from_iter(recorder.stop());
    notes.extend(recorder.notes());

    warnings.extend(staging.complete_files());
    // If the recording cannot be read, injecting it says why.
    if let Ok(input) = Input::open(&staging.recording())
        && let Ok(recording) = Recording::read(&input)
    {
        let fork_tree = ForkTree::of(&recording, pid, request.perf_arguments.is_system_wide());
        warnings.extend(fork_tree.gather(began, &staging, request.force));
        warnings.extend(limitations::of(&fork_tree, request, &staging.notes(), ending.status));
    }
    let folder = ProfileFolder::claim_after_run(output, &mut warnings);
    let folder = staging.publish(folder);
    Ok(Outcome::Recorded(Recorded { status: ending.status, folder, warnings, notes }))
}
