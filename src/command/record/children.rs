//! Waits for the command, and passes signals on to it.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, kill_process};

use super::perf::Recorder;
use crate::os;
use crate::os::signals::SignalQueue;

/// How long descendants get to exit after the command. A shell dies of Ctrl-C at once, while the
/// runtime below it is still writing its dump or map.
const GRACE: Duration = Duration::from_secs(1);
const GRACE_AFTER_SIGNAL: Duration = Duration::from_secs(10);

pub fn wait(command: Pid, recorder: &mut Recorder, signals: &mut SignalQueue) -> ExitStatus {
    let mut was_signalled = false;
    let status = loop {
        for received in signals.take() {
            was_signalled = true;
            // One from the terminal has reached the command already.
            if received.sender.is_some_and(|sender| sender != number(command)) {
                let _ = kill_process(command, received.signal);
            }
        }
        if let Some(status) = reap(command, recorder) {
            break status;
        }
        sleep(signals, None);
    };

    was_signalled |= signals.take().count() > 0;
    let deadline = Instant::now() + if was_signalled { GRACE_AFTER_SIGNAL } else { GRACE };
    let perf = number(recorder.pid());
    // Orphans have become our children. A further signal ends the wait for them.
    while signals.take().count() == 0 && Instant::now() < deadline {
        reap(command, recorder);
        if os::child_pids(std::process::id()).iter().all(|&child| child == perf) {
            break;
        }
        sleep(signals, Some(deadline.saturating_duration_since(Instant::now())));
    }
    status
}

/// Waits for the children that have exited, and returns the status of `command` if it is one.
fn reap(command: Pid, recorder: &mut Recorder) -> Option<ExitStatus> {
    let mut found = None;
    while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
        let status = ExitStatus::from_raw(status.as_raw());
        if pid == command {
            found = Some(status);
        } else if pid == recorder.pid() {
            recorder.note_exit(status);
        }
    }
    found
}

/// Until a signal comes or a child exits.
fn sleep(signals: &SignalQueue, at_most: Option<Duration>) {
    let timeout = at_most.and_then(|time| Timespec::try_from(time).ok());
    let _ = poll(&mut [PollFd::new(signals, PollFlags::IN)], timeout.as_ref());
}

fn number(pid: Pid) -> u32 {
    pid.as_raw_pid().unsigned_abs()
}
