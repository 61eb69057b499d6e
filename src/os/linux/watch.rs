//! Waiting for files to be opened and written.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify;
use rustix::fs::inotify::{CreateFlags, ReadFlags, WatchFlags};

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

    /// Waits for such files or for a signal, for at most `longest`. `None` means that there were
    /// too many to list.
    pub fn wait(&self, longest: Duration, signals: impl AsFd) -> Option<Vec<OsString>> {
        let timeout = Timespec::try_from(longest).ok();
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
