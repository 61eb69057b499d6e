//! `jitinject capture`: turns the perf maps of live processes into jitdumps, code included.

mod dump;
mod follower;
mod maps;
mod process_tree;
mod queue;
mod tail;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use dump::DumpFolder;
use maps::Maps;
use process_tree::ProcessTree;
use rustix::process::{Pid, WaitOptions};

use crate::api::{Error, ErrorKind, Result, Warning};
use crate::os;
use crate::os::StartTime;
use crate::os::signals::SignalQueue;

/// Runtimes write their maps here whatever `TMPDIR` says, because perf looks nowhere else.
const MAP_FOLDER: &str = "/tmp";

pub enum Subject {
    Command(Vec<OsString>),
    Running(u32),
}

#[derive(Default)]
pub struct Captured {
    /// How the command ended, if there was one.
    pub status: Option<ExitStatus>,
    pub dumps: Vec<PathBuf>,
    pub functions: u64,
    /// How many of the functions were gone, or unreadable, by the time that their entry was read.
    pub without_code: u64,
}

/// Follows `subject` and its descendants until it exits. Once a command has started, every fault
/// is a warning: the command's work matters more than its profile.
pub fn capture(
    subject: Subject,
    jit_dir: &Path,
    warn: &(dyn Fn(Warning) + Sync),
) -> Result<Captured> {
    let signals = SignalQueue::new().map_err(|error| {
        let cause = "cannot be followed, because signals cannot be caught";
        let advice = "raise the limit on open files";
        Error::new(ErrorKind::Read, Path::new(MAP_FOLDER), cause, advice).caused_by(error)
    })?;
    match subject {
        Subject::Command(words) => run(&words, jit_dir, signals, warn),
        Subject::Running(pid) => attach(pid, jit_dir, signals, warn),
    }
}

fn run(
    words: &[OsString],
    jit_dir: &Path,
    mut signals: SignalQueue,
    warn: &dyn Fn(Warning),
) -> Result<Captured> {
    let program = Path::new(words.first().map_or("".as_ref(), OsString::as_os_str));
    let cannot_start = |error| {
        let advice = "check the command and PATH";
        Error::new(ErrorKind::Read, program, "cannot be run", advice).caused_by(error)
    };
    let dumps = DumpFolder::open(jit_dir)?;
    let mut maps =
        Maps::new(MAP_FOLDER.into(), None, ProcessTree::below(std::process::id()), dumps, warn)?;
    os::adopt_orphans().map_err(cannot_start)?;
    let command = Command::new(program).args(words.iter().skip(1)).spawn().map_err(cannot_start)?;
    let pid = Pid::from_child(&command);
    loop {
        maps.step(&signals);
        for heard in signals.take() {
            if heard.sender.is_some_and(|sender| sender != command.id()) {
                let _ = rustix::process::kill_process(pid, heard.signal);
            }
        }
        if let Some(status) = reap(pid, || maps.drain(&signals)) {
            return Ok(Captured { status: Some(status), ..maps.finish() });
        }
    }
}

/// Waits for the children that have exited, adopted ones included, and returns the status of
/// `command` if it is among them. `last_look` runs while they can still be told from strangers.
fn reap(command: Pid, last_look: impl FnOnce()) -> Option<ExitStatus> {
    use rustix::process::{WaitId, WaitIdOptions, wait, waitid};
    let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    waitid(WaitId::All, only_look).ok()??;
    last_look();
    let mut exited = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?);
    exited.find(|(pid, _)| *pid == command).map(|(_, status)| ExitStatus::from_raw(status.as_raw()))
}

fn attach(
    pid: u32,
    jit_dir: &Path,
    mut signals: SignalQueue,
    warn: &dyn Fn(Warning),
) -> Result<Captured> {
    let process = PathBuf::from(format!("/proc/{pid}"));
    let absent =
        || Error::new(ErrorKind::Read, &process, "is not a running process", "check the PID");
    let start_time = StartTime::of(pid).ok_or_else(absent)?;
    os::process_memory(pid).map_err(|error| {
        let advice = os::ptrace_advice(pid);
        Error::new(ErrorKind::Read, &process, "its memory cannot be read", &advice).caused_by(error)
    })?;
    let folder = os::process_root(pid).ok_or_else(absent)?.join(MAP_FOLDER.trim_start_matches('/'));
    // Both the start of a process and the time of a file are rounded to a clock tick.
    let started = start_time.time() - Duration::from_millis(50);
    let mut maps = Maps::new(
        folder,
        Some(started),
        ProcessTree::below(pid),
        DumpFolder::open(jit_dir)?,
        warn,
    )?;
    maps.look_at_all();
    while StartTime::of(pid) == Some(start_time) && signals.take().next().is_none() {
        maps.step(&signals);
    }
    maps.drain(&signals);
    Ok(maps.finish())
}
