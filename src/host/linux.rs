//! What only Linux offers. `portable.rs` has the same items for other hosts.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use memmap2::{Mmap, MmapOptions};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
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

/// The root folder that a running process sees.
pub fn process_root(pid: u32) -> Option<PathBuf> {
    Some(PathBuf::from(format!("/proc/{pid}/root"))).filter(|root| root.is_dir())
}

/// The last number on a line of `/proc/PID/status`.
fn status_number(pid: u32, field: &str) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .split_whitespace()
        .last()?
        .parse()
        .ok()
}

/// The PID that a running process has in its own namespace.
pub fn inner_pid(pid: u32) -> Option<u32> {
    status_number(pid, "NSpid:")
}

pub fn parent_pid(pid: u32) -> Option<u32> {
    status_number(pid, "PPid:")
}

/// Keeps the descendants of this process its descendants when their parents exit.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// A file whose offsets are the addresses of a running process.
pub fn process_memory(pid: u32) -> io::Result<File> {
    File::open(format!("/proc/{pid}/mem"))
}

/// Which setting stops this process from reading the memory of `pid`.
pub fn ptrace_advice(pid: u32) -> String {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let user = rustix::process::geteuid().as_raw();
    let is_child = parent_pid(pid) == Some(std::process::id());
    match (status_number(pid, "Uid:"), scope.trim()) {
        (Some(owner), _) if owner != user && user != 0 => {
            format!("it belongs to user {owner}, so run as that user or with CAP_SYS_PTRACE")
        }
        (_, "1") if !is_child => {
            "kernel.yama.ptrace_scope is 1, which allows only one's own children, \
            so use `capture -- COMMAND` or set it to 0"
                .to_owned()
        }
        (_, scope @ ("2" | "3")) => {
            format!("kernel.yama.ptrace_scope is {scope}, and must be 0 or 1")
        }
        _ => {
            "it is not dumpable (set-user-ID, an unreadable binary, PR_SET_DUMPABLE) or a security \
            module forbids ptrace, so run with CAP_SYS_PTRACE"
                .to_owned()
        }
    }
}

/// The mapping of a dump that tells a recording where the dump is.
pub struct Marker {
    _mapping: Mmap,
}

impl Marker {
    pub fn new(dump: &File) -> io::Result<Self> {
        // SAFETY: the mapping is never read.
        unsafe { MmapOptions::new().len(1).map_exec(dump) }
            .map(|mapping| Self { _mapping: mapping })
    }
}

/// Tells which files in a folder are being written.
pub struct FolderWatch(OwnedFd);

impl FolderWatch {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        inotify::add_watch(
            &descriptor,
            folder,
            WatchFlags::MODIFY | WatchFlags::CREATE | WatchFlags::MOVED_TO,
        )?;
        Ok(Self(descriptor))
    }

    /// Waits for writes, for at most `patience`. `None` means that there were too many to list.
    pub fn wait(&self, patience: Duration) -> Option<Vec<OsString>> {
        let timeout = Timespec::try_from(patience).ok();
        let _ = rustix::event::poll(&mut [PollFd::new(&self.0, PollFlags::IN)], timeout.as_ref());
        let (mut buffer, mut names) = ([MaybeUninit::uninit(); 8192], Vec::new());
        let mut events = inotify::Reader::new(&self.0, &mut buffer);
        while let Ok(event) = events.next() {
            names.push(OsStr::from_bytes(event.file_name()?.to_bytes()).to_owned());
            if names.len() > 1000 {
                return None;
            }
        }
        Some(names)
    }
}
