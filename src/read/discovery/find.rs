//! Where dumps and maps are looked for, and opening them with care.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::WalkDir;

use crate::api::{Code, Error, Options, Result, Warning};
use crate::format::perf_map;
use crate::model::{ImageId, Pid, Recorded};
use crate::os;
use crate::os::{FileId, Mapped, id_at};
use crate::read::jit_file::{Format, Parsed};
use crate::read::recording::Recording;
use crate::util::shown;

const DEEPEST_SUBFOLDER: usize = 16;

pub struct Finder<'run> {
    pub recording: &'run Recording<'run>,
    options: &'run Options,
    /// Every likely file in the `--jit-dir` folders and then beside the recording.
    pub listed: Vec<PathBuf>,
    by_name: FxHashMap<OsString, Vec<usize>>,
}

pub fn name_of(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

impl<'run> Finder<'run> {
    pub fn new(
        recording: &'run Recording,
        options: &'run Options,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let mut listed = Vec::new();
        for folder in &options.jit_dirs {
            list(folder, DEEPEST_SUBFOLDER, is_likely, &mut listed, notes)
                .map_err(|error| Error::reading(folder, error))?;
        }
        // A folder that can be entered but not listed still gives the files that are asked for by name.
        let _ = list(recording.input.folder(), 0, is_likely, &mut listed, notes);
        let mut by_name: FxHashMap<OsString, Vec<usize>> = FxHashMap::default();
        for (number, path) in listed.iter().enumerate() {
            let name = path.file_name().unwrap_or_default();
            by_name.entry(name.to_owned()).or_default().push(number);
        }
        Ok(Self { recording, options, listed, by_name })
    }

    /// The listed files that have the name of `recorded`, in the order of preference.
    pub fn namesakes(&self, recorded: &Path) -> Vec<(FileId, PathBuf)> {
        let numbers = self.by_name.get(recorded.file_name().unwrap_or_default());
        existing(numbers.into_iter().flatten().map(|&number| self.listed[number].clone()))
    }

    /// The further files that could be the one that `image` knew as `recorded`.
    pub fn at_known_paths(&self, image: ImageId, recorded: &Path) -> Vec<(FileId, PathBuf)> {
        let name = recorded.file_name().unwrap_or_default();
        let image = &self.recording.processes.images[image];
        let is_running = image.exited.is_none() && image.replaced.is_none();
        let root = if is_running { os::process_root(image.pid.0) } else { None };
        let inside = root.map(|root| root.join(recorded.strip_prefix("/").unwrap_or(recorded)));
        existing(
            [self.recording.input.folder().join(name), recorded.to_owned()]
                .into_iter()
                .chain(inside),
        )
    }

    /// The files in the `--jit-dir` folders that begin like a map, though not named like one.
    pub fn renamed_maps(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for folder in &self.options.jit_dirs {
            // The first listing has told of any trouble.
            let is_other = |name: &[u8]| !is_likely(name) && !name.ends_with(b".so");
            let _ = list(folder, DEEPEST_SUBFOLDER, is_other, &mut paths, &mut Vec::new());
        }
        paths.retain(|path| {
            let mut head = [0; 256];
            let len = os::open_regular(path).ok().and_then(|file| file.read_at(&mut head, 0).ok());
            perf_map::lines(&head[..len.unwrap_or(0)])
                .next()
                .is_some_and(|line| line.entry.is_some())
        });
        paths
    }

    /// Where a file is looked for, for people.
    pub fn search_paths(&self, recorded: &Path) -> Vec<PathBuf> {
        let jit_dirs = self.options.jit_dirs.iter().map(PathBuf::as_path);
        let folders = jit_dirs.chain([self.recording.input.folder()]);
        let name: &OsStr = recorded.file_name().unwrap_or_default();
        let mut paths: Vec<PathBuf> =
            folders.map(|folder| folder.join(name)).chain([recorded.to_owned()]).collect();
        paths.dedup();
        paths
    }

    pub fn read(&self, path: &Path, format: Format) -> Result<Parsed, Warning> {
        self.parse(self.open(path)?, format)
    }

    pub fn open(&self, path: &Path) -> Result<Mapped, Warning> {
        // One at a time, so that many threads do not need many descriptors.
        static OPENING: Mutex<()> = Mutex::new(());
        let turn = OPENING.lock();
        let file = Mapped::open(path).map_err(unreadable)?;
        drop(turn);
        match os::untrusted_owner(path, file.owner(), self.recording.input.main.owner()) {
            Some(owner) if !self.options.force => {
                let cause = format!(
                    "not used, since it lies in a world-writable folder and belongs to user {owner}"
                );
                Err(Warning::about(
                    Code::SOURCE_UNTRUSTED,
                    path,
                    &cause,
                    "pass --force if you trust it",
                ))
            }
            _ => Ok(file),
        }
    }

    pub fn parse(&self, file: Mapped, format: Format) -> Result<Parsed, Warning> {
        let header = &self.recording.header;
        Parsed::read(file, format, Recorded { arch: header.arch(), endian: header.endian })
            .map_err(unreadable)
    }
}

fn unreadable(error: Error) -> Warning {
    error.into_warning(Code::SOURCE_UNREADABLE)
}

fn existing(paths: impl Iterator<Item = PathBuf>) -> Vec<(FileId, PathBuf)> {
    let mut seen = FxHashSet::default();
    paths.filter_map(|path| Some((id_at(&path).filter(|id| seen.insert(*id))?, path))).collect()
}

/// Whether runtimes give a dump or map such a name.
pub fn is_likely(name: &[u8]) -> bool {
    name.ends_with(b".dump") || perf_map::pid_in_name(name).is_some()
}

/// The first number in a name such as `jit-PID.dump`.
pub fn number_in_name(name: &[u8]) -> Option<Pid> {
    let digits = name.split(|byte| !byte.is_ascii_digit()).find(|digits| !digits.is_empty())?;
    str::from_utf8(digits).ok()?.parse().ok().map(Pid)
}

/// Adds the wanted files in `folder` and then those below it. Links to folders are not followed.
pub fn list(
    folder: &Path,
    depth: usize,
    is_wanted: fn(&[u8]) -> bool,
    found: &mut Vec<PathBuf>,
    notes: &mut Vec<String>,
) -> io::Result<()> {
    // With the slash, a file in the folder's place is an error.
    let root = folder.join("");
    let mut files = Vec::new();
    for entry in WalkDir::new(&root).min_depth(1).max_depth(depth + 1) {
        match entry {
            Ok(entry) => {
                if !entry.file_type().is_dir() && is_wanted(entry.file_name().as_bytes()) {
                    files.push(entry.into_path());
                }
            }
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                let cause = error.into_io_error().unwrap_or(io::ErrorKind::Other.into());
                if path == folder {
                    return Err(cause);
                }
                notes.push(format!("{}: not searched: {cause}", shown(&path)));
            }
        }
    }
    files.sort_by(|a, b| (a.parent(), a).cmp(&(b.parent(), b)));
    found.append(&mut files);
    Ok(())
}
