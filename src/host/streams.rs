//! Outputs that are written to in place: devices, FIFOs and open descriptors.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};

use super::folder_of;

/// Whether `path` stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

pub fn standard_output() -> io::Result<File> {
    duplicate(io::stdout())
}

pub fn standard_input_metadata() -> io::Result<Metadata> {
    duplicate(io::stdin())?.metadata()
}

/// Opens `path` for writing if it is the system's name for a descriptor, such as `/dev/fd/3`.
pub fn open_descriptor(path: &Path) -> Option<io::Result<File>> {
    let (folder, name) = (fs::canonicalize(folder_of(path)).ok()?, path.file_name()?.to_str()?);
    let is_own = ["/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|own| fs::canonicalize(own).is_ok_and(|own| own == folder));
    let is_anyones = folder.starts_with("/proc") && folder.ends_with("fd");
    // A duplicate works where opening does not: on a socket, or on another user's pipe.
    match (folder == Path::new("/dev"), is_own, name) {
        (true, _, "stdout") | (_, true, "1") => Some(standard_output()),
        (true, _, "stderr") | (_, true, "2") => Some(duplicate(io::stderr())),
        (true, _, "stdin") => Some(duplicate(io::stdin())),
        _ => (is_own || is_anyones)
            .then(|| File::options().append(true).custom_flags(libc::O_NOCTTY).open(path)),
    }
}

/// Opens a FIFO or character device, and nothing that has taken its place meanwhile.
pub fn open_device(path: &Path) -> io::Result<File> {
    let file =
        File::options().write(true).custom_flags(libc::O_NOCTTY | libc::O_NOFOLLOW).open(path)?;
    let kind = file.metadata()?.file_type();
    if kind.is_fifo() || kind.is_char_device() {
        Ok(file)
    } else {
        Err(io::Error::other("it was replaced just now"))
    }
}

/// A writer that waits for room even if whoever shares the descriptor made it non-blocking.
pub struct Patient<'file>(pub &'file File);

impl Write for Patient<'_> {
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
