//! The dumps that capture writes: their names, and the marker that leads a recording to them.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use rustix::fs::FlockOperation;
use rustix::time::ClockId;

use super::queue::Pending;
use crate::api::{Error, Result};
use crate::format::jitdump::{CAPTURE_MARK, HEADER_SIZE, Header, Load, Writer};
use crate::os::{Access, Folder, Marker};
use crate::resolve::ownership::ANY_FORK;
use crate::{os, runtime};

const MARK_OFFSET: usize = 16;
const NAMES_TO_TRY: u32 = 10_000;

/// The time on the clock of `perf record -k mono`.
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A past wall-clock time on that clock. It errs on the early side.
pub fn time_of(wall: SystemTime) -> Option<u64> {
    let now = now();
    Some(now.saturating_sub(wall.elapsed().ok()?.as_nanos().try_into().ok()?))
}

pub struct DumpFolder {
    folder: Folder,
    pub written: Vec<PathBuf>,
}

impl DumpFolder {
    /// Fails now, rather than after the command has run, if nothing can be written here.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            fs::create_dir_all(path)?;
            let folder = Folder::open(path)?;
            folder.stage(Access::PRIVATE)?;
            Ok(Self { folder, written: Vec::new() })
        };
        open().map_err(|error| cannot_write(path, error))
    }

    pub fn create(&mut self, pid: u32, machine: u16, time: u64) -> Result<Dump> {
        for number in 1..=NAMES_TO_TRY {
            let name = if number == 1 {
                format!("jit-{pid}.dump")
            } else {
                format!("jit-{pid}-{number}.dump")
            };
            let path = self.folder.path().join(&name);
            if is_left_by_capture(&path) && !self.written.contains(&path) {
                let _ = fs::remove_file(&path);
            }
            // A dump holds the memory of a process, so it is as private as that.
            let file = match self.folder.create_new(OsStr::new(&name), Access::PRIVATE) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                result => result.map_err(|error| cannot_write(&path, error))?,
            };
            // The lock tells another capture of the same process that this dump is in use.
            try_lock(&file);
            let mut writer = Writer::new(machine, pid, time);
            writer.bytes[MARK_OFFSET..][..4].copy_from_slice(&CAPTURE_MARK.to_ne_bytes());
            self.written.push(path.clone());
            return Ok(Dump { marker: Marker::new(&file), path, file, writer, pid, loads: 0 });
        }
        Err(cannot_write(self.folder.path(), io::ErrorKind::AlreadyExists.into()))
    }
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::writing(path, error, "--jit-dir")
}

fn try_lock(file: &File) -> bool {
    rustix::fs::flock(file, FlockOperation::NonBlockingLockExclusive).is_ok()
}

fn is_left_by_capture(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    fs::symlink_metadata(path).is_ok_and(|old| old.is_file() && old.uid() == user)
        && os::open_regular(path).is_ok_and(|file| {
            let mut header = [0; HEADER_SIZE];
            file.read_exact_at(&mut header, 0).is_ok()
                && Header::parse(&header).is_some_and(|header| header.padding == CAPTURE_MARK)
                && try_lock(&file)
        })
}

pub struct Dump {
    pub path: PathBuf,
    pub marker: io::Result<Marker>,
    file: File,
    writer: Writer,
    pid: u32,
    loads: u64,
}

impl Dump {
    /// `code` is empty for a function that has only a name. `is_shared` says that a fork may have
    /// written the entry.
    pub fn add(&mut self, entry: &Pending, code: &[u8], is_shared: bool) {
        let Pending { absent_at, time, start: address, size, ref name, .. } = *entry;
        match runtime::luajit::trace_start(name) {
            Some(start) => self.writer.line(absent_at, address, start.file, start.line as i32),
            None => self.writer.no_lines(absent_at, address),
        }
        let load = Load {
            pid: self.pid,
            tid: if is_shared { ANY_FORK } else { self.pid },
            address,
            size,
            index: self.loads,
            name,
            after_name: code,
        };
        self.writer.load(time, &load);
        self.loads += 1;
    }

    pub fn flush(&mut self) -> Result<()> {
        let bytes = std::mem::take(&mut self.writer.bytes);
        self.file.write_all(&bytes).map_err(|error| cannot_write(&self.path, error))
    }

    pub fn close(mut self) -> Result<()> {
        self.writer.close(now());
        self.flush()
    }
}
