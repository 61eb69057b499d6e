//! Outputs that are written to in place: devices, FIFOs and open descriptors.

use std::fs::File;
use std::io;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};

use super::folder_of;

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

pub fn standard_output() -> io::Result<File> {
    duplicate(io::stdout())
}

pub fn standard_input() -> io::Result<File> {
    duplicate(io::stdin())
}

/// Opens the system's name for a descriptor, such as `/dev/fd/3`, for writing.
pub fn open_descriptor(path: &Path) -> io::Result<File> {
    let is_own = ["/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|own| super::is_same_file(own.as_ref(), folder_of(path)));
    // A duplicate works where opening does not: on a socket, or on another user's pipe.
    match (path.file_name().and_then(|name| name.to_str()), is_own) {
        (Some("stdout"), _) | (Some("1"), true) => standard_output(),
        (Some("stderr"), _) | (Some("2"), true) => duplicate(io::stderr()),
        (Some("stdin"), _) => standard_input(),
        _ => File::options().append(true).custom_flags(libc::O_NOCTTY).open(path),
    }
}

/// Opens a FIFO or character device, and nothing that has taken its place meanwhile.
pub fn open_device(path: &Path) -> io::Result<File> {
    let file =
        File::options().write(true).custom_flags(libc::O_NOCTTY | libc::O_NOFOLLOW).open(path)?;
    match super::PathKind::of_type(file.metadata()?.file_type()) {
        super::PathKind::Fifo | super::PathKind::CharacterDevice => Ok(file),
        _ => Err(io::Error::other("it was replaced just now")),
    }
}

/// A writer that waits for room even if whoever shares the descriptor made it non-blocking.
pub struct BlockingWriter<'file>(pub &'file File);

impl Write for BlockingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    poll(&mut [PollFd::new(self.0, PollFlags::OUT)], None)?;
                }
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
