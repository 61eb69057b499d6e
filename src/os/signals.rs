//! What the command does about signals. The library leaves them to its caller.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::{io, mem, ptr, thread};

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
        // SignalQueue rather than ignored, because a command would inherit that.
        let harmless = heeded([SIGXFSZ]).chain([SIGCHLD]);
        SignalDelivery::with_pipe(
            read,
            write,
            WithOrigin::default(),
            heeded(ENDING).chain(harmless),
        )
        .map(Self)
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

/// Ends this process as `signal` would have, without a core dump.
pub fn die_by(signal: c_int) -> ! {
    let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Core, no_core);
    // SAFETY: restoring the default action and raising a signal have no preconditions.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
