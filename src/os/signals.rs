//! What the command does about signals. The library leaves them to its caller.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::{fs, io, mem, ptr, thread};

use rustix::process::Signal;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Cause;

const ENDING: [c_int; 8] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, libc::SIGALRM, libc::SIGXCPU];

/// Those of `signals` that the caller has not chosen to ignore, as `nohup` does.
fn heeded(signals: impl IntoIterator<Item = c_int>) -> impl Iterator<Item = c_int> {
    signals.into_iter().filter(|&signal| {
        // SAFETY: this only queries, into a valid all-zero struct.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action) == 0
                && action.sa_sigaction != libc::SIG_IGN
        }
    })
}

/// Makes a signal remove temporary files before it ends the process, and makes a file size limit
/// an error that can be reported.
pub fn clean_up_on_signal() -> io::Result<()> {
    // SAFETY: ignoring a signal has no preconditions.
    unsafe { libc::signal(SIGXFSZ, libc::SIG_IGN) };
    let mut signals = Signals::new(heeded(ENDING))?;
    thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            super::temporary::abandon_all();
            die_by(signal);
        }
    })?;
    Ok(())
}

/// Signals, caught and queued. Its descriptor is readable when one has come or a child has exited.
pub struct SignalQueue(SignalDelivery<UnixStream, WithOrigin>);

pub struct Received {
    pub signal: Signal,
    /// The process that sent it. One from a terminal has none, and reached the whole process group.
    pub sender: Option<u32>,
}

impl SignalQueue {
    pub fn new() -> io::Result<Self> {
        let (read, write) = UnixStream::pair()?;
        // Caught rather than ignored, because a command would inherit that.
        let harmless = heeded([SIGXFSZ]).chain([SIGCHLD]);
        SignalDelivery::with_pipe(
            read,
            write,
            WithOrigin::default(),
            heeded(ENDING).chain(harmless),
        )
        .map(Self)
    }

    /// Lets them through even if the caller had blocked them, as a supervisor can.
    pub fn unblock(&self) {
        change_mask(libc::SIG_UNBLOCK, &ENDING);
        change_mask(libc::SIG_UNBLOCK, &[SIGCHLD]);
    }

    /// The ending signals that have come since the last call.
    pub fn take(&mut self) -> impl Iterator<Item = Received> {
        self.0.pending().filter(|origin| ENDING.contains(&origin.signal)).filter_map(|origin| {
            let sender = origin.process.filter(|_| matches!(origin.cause, Cause::Sent(_)));
            let sender = sender.map(|process| process.pid as u32);
            Some(Received { signal: Signal::from_named_raw(origin.signal)?, sender })
        })
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }
}

/// Those that this process takes over, although its caller had them ignored.
static IGNORED_AT_START: OnceLock<Vec<c_int>> = OnceLock::new();

/// Rust's runtime ignores SIGPIPE before `main`, so only a constructor can see how it was.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_IGNORED: extern "C" fn() = {
    extern "C" fn note() {
        let ignored = [libc::SIGPIPE, SIGCHLD].into_iter();
        let _ = IGNORED_AT_START.set(ignored.filter(|&one| heeded([one]).count() == 0).collect());
    }
    note
};

/// Lets `command` start with the signals ignored that it would have inherited so from our caller.
pub fn pass_on_ignored(command: &mut Command) {
    // SAFETY: the closure only reads a static and ignores signals.
    unsafe {
        command.pre_exec(|| {
            for &signal in IGNORED_AT_START.get().into_iter().flatten() {
                libc::signal(signal, libc::SIG_IGN);
            }
            Ok(())
        });
    }
}

fn change_mask(how: c_int, signals: &[c_int]) {
    // SAFETY: the set is valid throughout, and these calls are allowed between fork and exec.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(how, &set, ptr::null_mut());
    }
}

/// An idle process in our process group, in which signals stay pending. Nothing else tells a signal
/// to the whole group from one to us alone.
pub struct GroupWitness(Child);

impl GroupWitness {
    pub fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r _"]);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the closure only changes the signal mask.
        unsafe {
            shell.pre_exec(|| {
                change_mask(libc::SIG_BLOCK, &ENDING);
                Ok(())
            });
        }
        shell.spawn().map(Self)
    }

    /// The signals that the group has got since the last call.
    pub fn take(&mut self) -> Vec<Signal> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()));
        if let Ok(fresh) = Self::start() {
            *self = fresh;
        }
        let status = status.unwrap_or_default();
        let field = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
        let pending = u128::from_str_radix(field.unwrap_or_default().trim(), 16).unwrap_or(0);
        let numbers = ENDING.into_iter().filter(|signal| pending >> (signal - 1) & 1 != 0);
        numbers.filter_map(Signal::from_named_raw).collect()
    }
}

impl Drop for GroupWitness {
    fn drop(&mut self) {
        // If it has been waited for among other children, its PID can be another's.
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }
}

/// Ends this process as `signal` would have, without a core dump.
pub fn die_by(signal: c_int) -> ! {
    let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Core, no_core);
    change_mask(libc::SIG_UNBLOCK, &[signal]);
    // SAFETY: restoring the default action and raising a signal have no preconditions.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
