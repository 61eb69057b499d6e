//! Hosts other than Linux, which analyse recordings but never run the recorded processes.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};

use super::FileId;

pub const FOLDER_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

fn needs_linux<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "this needs Linux"))
}

pub fn create_unnamed(_folder: &OwnedFd, _mode: Mode) -> io::Result<Option<File>> {
    Ok(None)
}

pub fn link_unnamed(_file: &File, _folder: &OwnedFd, _name: &OsStr) -> io::Result<()> {
    needs_linux()
}

pub fn process_root(_pid: u32) -> Option<PathBuf> {
    None
}

pub fn inner_pid(_pid: u32) -> Option<u32> {
    None
}

pub fn parent_pid(_pid: u32) -> Option<u32> {
    None
}

pub fn process_user(_pid: u32) -> Option<u32> {
    None
}

pub fn is_fork_holding(_pid: u32, _file: FileId) -> bool {
    false
}

pub fn child_pids(_pid: u32) -> Vec<u32> {
    Vec::new()
}

pub fn process_machine(_pid: u32) -> Option<u16> {
    None
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartTime {}

impl StartTime {
    pub fn of(_pid: u32) -> Option<Self> {
        None
    }

    pub fn time(self) -> SystemTime {
        match self {}
    }
}

pub fn adopt_orphans() -> io::Result<()> {
    needs_linux()
}

pub fn process_memory(_pid: u32) -> io::Result<File> {
    needs_linux()
}

pub fn ptrace_advice(_pid: u32) -> String {
    "run capture on the Linux host that is being recorded".to_owned()
}

pub struct Marker;

impl Marker {
    pub fn new(_dump: &File) -> io::Result<Self> {
        needs_linux()
    }
}

pub struct FolderWatch;

impl FolderWatch {
    pub fn new(_folder: &Path) -> io::Result<Self> {
        needs_linux()
    }

    pub fn follow(&mut self, _file: &File, _name: &OsStr) -> io::Result<()> {
        needs_linux()
    }

    pub fn forget(&mut self, _name: &OsStr) {}

    pub fn wait(&self, _patience: Duration, _signals: impl AsFd) -> Option<Vec<OsString>> {
        None
    }
}
