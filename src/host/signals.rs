//! What the command does about signals. The library leaves them to its caller.

use std::ffi::c_int;
use std::{io, mem, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::iterator::{Signals, SignalsInfo};
use signal_hook::low_level::siginfo::Cause;

const ENDING: [c_int; 8] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, libc::SIGALRM, libc::SIGXCPU];

/// The ending signals that the caller has not chosen to ignore, as `nohup` does.
fn heeded() -> impl Iterator<Item = c_int> {
    ENDING.into_iter().filter(|&signal| {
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
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let mut signals = Signals::new(heeded())?;
    thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            super::staged::abandon_all();
            die_by(signal);
        }
    })?;
    Ok(())
}

/// Ending signals, caught and queued until someone listens.
pub struct Caught(SignalsInfo<WithOrigin>);

impl Caught {
    pub fn new() -> io::Result<Self> {
        SignalsInfo::new(heeded()).map(Self)
    }

    /// Calls `heard` on another thread with each signal, and whether a process sent it. One that
    /// a terminal sent has already reached the whole process group.
    pub fn listen(mut self, heard: impl Fn(c_int, bool) + Send + 'static) -> io::Result<()> {
        let listen = move || {
            for origin in self.0.forever() {
                heard(origin.signal, matches!(origin.cause, Cause::Sent(_)));
            }
        };
        thread::Builder::new().spawn(listen).map(drop)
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
