//! Files that get their name only once they are whole.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

pub const FOLDER_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::PATH).union(OFlags::CLOEXEC);

/// A file without a name in `folder`, unless the system cannot make one and name it later.
pub fn create_unnamed(folder: &OwnedFd, mode: Mode) -> io::Result<Option<File>> {
    static HAS_PROC: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/self/fd").is_dir());
    if !*HAS_PROC {
        return Ok(None);
    }
    match rustix::fs::openat(folder, c".", OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, mode) {
        Ok(descriptor) => Ok(Some(descriptor.into())),
        Err(Errno::OPNOTSUPP | Errno::ISDIR | Errno::INVAL) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub fn link_unnamed(file: &File, folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
    // Linking by descriptor is faster, but before Linux 6.10 it needs a capability.
    static BY_DESCRIPTOR: AtomicBool = AtomicBool::new(true);
    if BY_DESCRIPTOR.load(Ordering::Relaxed) {
        match rustix::fs::linkat(file, c"", folder, name, AtFlags::EMPTY_PATH) {
            Err(Errno::NOENT | Errno::PERM | Errno::INVAL) => {
                BY_DESCRIPTOR.store(false, Ordering::Relaxed)
            }
            result => return Ok(result?),
        }
    }
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(rustix::fs::linkat(CWD, path, folder, name, AtFlags::SYMLINK_FOLLOW)?)
}
