//! A command that has its process, but does not start until it is let go.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::thread::JoinHandle;
use std::{io, process, thread};

/// Dropping it ends the process before it has run anything.
pub struct HeldCommand {
    pid: u32,
    gate: UnixStream,
    /// `Command::spawn` returns only after the exec.
    spawner: JoinHandle<io::Result<Child>>,
}

impl HeldCommand {
    pub fn new(mut command: Command) -> io::Result<Self> {
        let (mut gate, mut far_side) = UnixStream::pair()?;
        let inherited_gate = gate.as_raw_fd();
        // SAFETY: the closure makes only system calls, and closes a descriptor that nothing else in
        // the child uses. Left open, it would keep the child waiting after its parent's death.
        unsafe {
            command.pre_exec(move || {
                libc::close(inherited_gate);
                far_side.write_all(&process::id().to_ne_bytes())?;
                far_side.read_exact(&mut [0])
            });
        }
        let spawner = thread::Builder::new().spawn(move || command.spawn())?;
        let mut pid = [0; 4];
        match gate.read_exact(&mut pid) {
            Ok(()) => Ok(Self { pid: u32::from_ne_bytes(pid), gate, spawner }),
            Err(error) => Err(outcome_of(spawner).err().unwrap_or(error)),
        }
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Fails if the program cannot be run.
    pub fn release(mut self) -> io::Result<Child> {
        // If the process was killed meanwhile, waiting for it tells so.
        let _ = self.gate.write_all(&[0]);
        outcome_of(self.spawner)
    }
}

fn outcome_of(spawner: JoinHandle<io::Result<Child>>) -> io::Result<Child> {
    spawner.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
