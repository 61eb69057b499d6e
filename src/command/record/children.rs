//! Waits for the command, and passes signals on to it.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, getpgid, getpgrp, kill_process};

use super::cleaner::Cleaner;
use super::perf::Recorder;
use crate::os;
use crate::os::signals::{GroupWitness, Received, SignalQueue};

/// How long descendants get to exit after the command. A shell dies of Ctrl-C at once, while the
/// server below it is still shutting down.
const GRACE: Duration = Duration::from_secs(1);
const GRACE_AFTER_SIGNAL: Duration = Duration::from_secs(10);

/// `timeout` signals its child and then its group, and systemd signals each process in turn.
const ONE_SIGNALLING: Duration = Duration::from_millis(20);

pub struct Ending {
    pub status: ExitStatus,
    was_signalled: bool,
}

pub fn wait(
    command: Pid,
    recorder: &mut Recorder,
    signals: &mut SignalQueue,
    witness: &mut GroupWitness,
) -> Ending {
    let mut was_signalled = false;
    loop {
        let received: Vec<_> = signals.take().collect();
        if !received.is_empty() {
            was_signalled = true;
            pass_on(received, command, signals, witness);
        }
        if let Some(status) = reap(Some(command), recorder) {
            return Ending { status, was_signalled: was_signalled || signals.take().count() > 0 };
        }
        sleep(signals, None);
    }
}

/// Sends the command those signals that did not reach it through its process group.
fn pass_on(
    mut received: Vec<Received>,
    command: Pid,
    signals: &mut SignalQueue,
    witness: &mut GroupWitness,
) {
    thread::sleep(ONE_SIGNALLING);
    let mut delivered = witness.take();
    received.extend(signals.take());
    if getpgid(Some(command)) != Ok(getpgrp()) {
        delivered.clear();
    }
    for Received { signal, sender } in received {
        if sender != Some(number(command)) && !delivered.contains(&signal) {
            let _ = kill_process(command, signal);
            delivered.push(signal);
        }
    }
}

/// Orphans have become our children. Returns whether any is still running.
pub fn wait_for_orphans(
    ending: &Ending,
    recorder: &mut Recorder,
    cleaner: &Cleaner,
    signals: &mut SignalQueue,
) -> bool {
    let deadline = Instant::now() + if ending.was_signalled { GRACE_AFTER_SIGNAL } else { GRACE };
    let own = [number(recorder.pid()), cleaner.pid()];
    loop {
        // A further signal ends the wait.
        let is_interrupted = signals.take().count() > 0;
        reap(None, recorder);
        if os::child_pids(std::process::id()).iter().all(|child| own.contains(child)) {
            return false;
        }
        if is_interrupted || Instant::now() >= deadline {
            return true;
        }
        sleep(signals, Some(deadline.saturating_duration_since(Instant::now())));
    }
}

/// Waits for the children that have exited, and returns the status of `command` if it is one.
fn reap(command: Option<Pid>, recorder: &mut Recorder) -> Option<ExitStatus> {
    let mut found = None;
    while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
        let status = ExitStatus::from_raw(status.as_raw());
        if Some(pid) == command {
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
