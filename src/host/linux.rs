//! What only Linux offers. `portable.rs` has the same items for other hosts.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use memmap2::{Mmap, MmapOptions};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::time::ClockId;

use super::signals::Caught;
use crate::limits::ANCESTORS;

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

/// The user whose files a running process makes.
pub fn process_user(pid: u32) -> Option<u32> {
    status_number(pid, "Uid:")
}

pub fn child_pids(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse).collect()
}

/// The ELF machine of the program that a process runs, which can be a 32-bit one.
pub fn process_machine(pid: u32) -> Option<u16> {
    let mut start = [0; 20];
    File::open(format!("/proc/{pid}/exe")).ok()?.read_exact_at(&mut start, 0).ok()?;
    start.starts_with(b"\x7fELF").then(|| u16::from_ne_bytes([start[18], start[19]]))
}

/// When a process started, which tells it from a later one with its PID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Birth {
    ticks_since_boot: u64,
}

impl Birth {
    /// `None` once the process has exited, even if its parent has yet to wait for it.
    pub fn of(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let after_name = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
        let fields: Vec<_> = after_name.split_whitespace().collect();
        let (state, threads, ticks) = (*fields.first()?, *fields.get(17)?, fields.get(19)?);
        let has_exited = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
        (!has_exited).then_some(Self { ticks_since_boot: ticks.parse().ok()? })
    }

    pub fn time(self) -> SystemTime {
        let uptime =
            Duration::try_from(rustix::time::clock_gettime(ClockId::Boottime)).unwrap_or_default();
        let born = Duration::from_millis(
            self.ticks_since_boot * 1000 / rustix::param::clock_ticks_per_second(),
        );
        SystemTime::now() - uptime.saturating_sub(born)
    }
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
    let mut ancestors = std::iter::successors(Some(pid), |&pid| parent_pid(pid)).take(ANCESTORS);
    let is_child = ancestors.any(|ancestor| ancestor == std::process::id());
    match (process_user(pid), scope.trim()) {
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

/// Tells which files in a folder are opened, and which of a chosen few are written. Hearing of
/// every write would slow down a program that keeps its data in the folder.
pub struct FolderWatch {
    descriptor: OwnedFd,
    followed: HashMap<i32, OsString>,
}

impl FolderWatch {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        inotify::add_watch(&descriptor, folder, WatchFlags::OPEN | WatchFlags::MOVED_TO)?;
        Ok(Self { descriptor, followed: HashMap::new() })
    }

    /// Reports writes to `file` under `name` from now on.
    pub fn follow(&mut self, file: &File, name: &OsStr) -> io::Result<()> {
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let watch = inotify::add_watch(&self.descriptor, path, WatchFlags::MODIFY)?;
        self.followed.insert(watch, name.to_owned());
        Ok(())
    }

    pub fn forget(&mut self, name: &OsStr) {
        for (watch, _) in self.followed.extract_if(|_, followed| followed == name) {
            let _ = inotify::remove_watch(&self.descriptor, watch);
        }
    }

    /// Waits for such files or for a signal, for at most `patience`. `None` means that there were
    /// too many to list.
    pub fn wait(&self, patience: Duration, signals: &Caught) -> Option<Vec<OsString>> {
        let timeout = Timespec::try_from(patience).ok();
        let sources = [self.descriptor.as_fd(), signals.as_fd()];
        let mut sources = sources.each_ref().map(|source| PollFd::new(source, PollFlags::IN));
        let _ = rustix::event::poll(&mut sources, timeout.as_ref());
        let (mut buffer, mut names) = ([MaybeUninit::uninit(); 8192], Vec::new());
        let mut events = inotify::Reader::new(&self.descriptor, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) || names.len() > 1000 {
                return None;
            }
            let in_folder =
                event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).to_owned());
            names.extend(in_folder.or_else(|| self.followed.get(&event.wd()).cloned()));
        }
        Some(names)
    }
}
