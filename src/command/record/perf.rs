//! The `perf record` process.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{fs, io};

use rustix::process::Pid;

use super::staging::{PARENT_VARIABLE, Staging};
use super::{PerfArguments, Request};
use crate::api::{Code, Error, ErrorKind, Result, Warning};
use crate::util::{printable, shown};

/// perf's workload. `__cmd_record` starts it once the events are on, which its line tells us, and
/// stops when it exits, which it does when its input is closed, even by our death.
const KEEPER: [&str; 3] = ["/bin/sh", "-c", "echo; read _; exit 0"];

/// The most that `kernel.perf_event_paranoid` can be for a user to record their own programs.
const MOST_PARANOID: i32 = 2;

/// Dropping it stops perf.
pub struct Recorder {
    perf: Child,
    program: PathBuf,
    command_line: String,
    log: PathBuf,
    /// Known once it has been waited for.
    status: Option<ExitStatus>,
}

impl Recorder {
    /// Returns when the process `pid` is being recorded.
    pub fn start(request: &Request, pid: u32, staging: &Staging) -> Result<Self> {
        let mut arguments = &request.perf_arguments.without_early_mappings();
        let mut recorder = Self::spawn(request, arguments, pid, staging)?;
        if recorder.is_recording() {
            return Ok(recorder);
        }
        if recorder.complaint().contains("synth") {
            // That flag is new in perf 5.16.
            arguments = &request.perf_arguments;
            recorder = Self::spawn(request, arguments, pid, staging)?;
            if recorder.is_recording() {
                return Ok(recorder);
            }
        }
        if recorder.paranoid_level() == Some(MOST_PARANOID) {
            // `evsel__fallback` gives up the kernel's samples but not its call chains, which
            // Linux 7.3 denies to such a user too.
            let _ = fs::remove_file(staging.recording());
            recorder = Self::spawn(request, &arguments.without_kernel_chains(), pid, staging)?;
            if recorder.is_recording() {
                return Ok(recorder);
            }
        }
        Err(recorder.refusal())
    }

    fn spawn(
        request: &Request,
        arguments: &PerfArguments,
        pid: u32,
        staging: &Staging,
    ) -> Result<Self> {
        let program = &request.perf;
        let log = staging.perf_log();
        let mut command = Command::new(program);
        command.arg("record").args(arguments.all()).arg("-o").arg(staging.recording());
        if !arguments.is_system_wide() {
            command.args(["-p", &pid.to_string()]);
        }
        // The keeper ignores the command's words, but `perf report --header` shows them.
        command.arg("--").args(KEEPER).args(&request.command);
        let words = command.get_args().map(|word| printable(word.as_bytes()));
        let command_line = format!("{} {}", shown(program), shell_words::join(words));

        let messages =
            File::create(&log).map_err(|error| Error::writing(&log, error, PARENT_VARIABLE))?;
        // In a group of its own, the terminal's signals do not reach it.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(messages).process_group(0);
        let perf = command.spawn().map_err(|error| cannot_run(program, error))?;
        Ok(Self { perf, program: program.clone(), command_line, log, status: None })
    }

    /// Waits until it is, or has exited.
    fn is_recording(&mut self) -> bool {
        let keeper = self.perf.stdout.as_mut();
        let has_started = keeper.is_some_and(|keeper| keeper.read_exact(&mut [0]).is_ok());
        if !has_started {
            self.wait();
        }
        has_started
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.perf)
    }

    /// For a caller that has waited for it among other children.
    pub fn note_exit(&mut self, status: ExitStatus) {
        self.status = Some(status);
    }

    /// Lets perf finish its file, and warns if it failed.
    pub fn stop(&mut self) -> Option<Warning> {
        let status = self.wait()?;
        // Once all its processes are gone, perf ends the keeper with SIGTERM, and then ends alike.
        if status.success() || status.signal() == Some(libc::SIGTERM) {
            return None;
        }
        let cause = format!("stopped early ({status}): {}", self.complaint());
        let advice = "the profile may be cut short, so read original/perf.log in its folder";
        Some(Warning::about(Code::RECORDING_TRUNCATED, &self.program, &cause, advice))
    }

    pub fn notes(&self) -> Vec<String> {
        let said = self.messages().into_iter().map(|line| format!("note: perf said: {line}"));
        [format!("note: ran {}", self.command_line)].into_iter().chain(said).collect()
    }

    fn wait(&mut self) -> Option<ExitStatus> {
        self.perf.stdin = None;
        if self.status.is_none() {
            self.status = self.perf.wait().ok();
        }
        self.status
    }

    fn messages(&self) -> Vec<String> {
        let log = fs::read(&self.log).unwrap_or_default();
        let lines = log.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        lines.filter(|line| !line.is_empty()).map(printable).collect()
    }

    /// perf's first words, without the list of flags that it can add.
    fn complaint(&self) -> String {
        let mut lines = self.messages();
        lines.retain(|line| !line.starts_with("[ perf record:"));
        let lines = lines.into_iter().take_while(|line| !line.starts_with("Usage:"));
        let complaint = lines.take(12).collect::<Vec<_>>().join(" ");
        if complaint.is_empty() { "it gave no reason".to_owned() } else { complaint }
    }

    /// `evsel__open_strerror` tells it whenever access is denied, whatever the reason.
    fn paranoid_level(&self) -> Option<i32> {
        self.messages().iter().find_map(|line| {
            let (_, rest) = line.split_once("perf_event_paranoid setting is ")?;
            rest.trim_end_matches([':', '.']).parse::<i32>().ok()
        })
    }

    /// Why perf did not start.
    fn refusal(&self) -> Error {
        let (cause, advice) = match self.paranoid_level() {
            Some(level) if level > MOST_PARANOID => (
                format!("may not record, as kernel.perf_event_paranoid is {level}"),
                format!(
                    "run `sudo sysctl kernel.perf_event_paranoid={MOST_PARANOID}`, or record as root"
                ),
            ),
            Some(level) => (
                format!("was denied its events, with kernel.perf_event_paranoid at {level}"),
                "kernel events need it at 1 and all CPUs at 0, so lower it with sysctl or record \
                 as root; a container also needs CAP_PERFMON"
                    .to_owned(),
            ),
            None => (
                format!("did not start recording: {}", self.complaint()),
                "check its arguments, and that `perf record true` works".to_owned(),
            ),
        };
        Error::new(ErrorKind::Read, &self.program, &cause, &advice)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.wait();
    }
}

fn cannot_run(perf: &Path, error: io::Error) -> Error {
    let advice = "install perf (linux-perf on Debian, linux-tools-generic on Ubuntu, perf on \
        Fedora), or name it with --perf";
    Error::new(ErrorKind::Read, perf, "cannot be run", advice).caused_by(error)
}
