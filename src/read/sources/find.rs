//! Where dumps and maps are looked for, and opening them with care.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use rustc_hash::FxHashMap;

use crate::api::{Code, Error, Options, Result, Warning};
use crate::format::perf_map;
use crate::model::{LifeId, Recorded};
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
            list(folder, DEEPEST_SUBFOLDER, &mut listed, notes)
                .map_err(|error| Error::reading(folder, error))?;
        }
        // A folder that can be entered but not listed still gives the files that are asked for by name.
        let _ = list(recording.input.folder(), 0, &mut listed, notes);
        let mut by_name: FxHashMap<OsString, Vec<usize>> = FxHashMap::default();
        for (number, path) in listed.iter().enumerate() {
            let name = path.file_name().unwrap_or_default();
            by_name.entry(name.to_owned()).or_default().push(number);
        }
        Ok(Self { recording, options, listed, by_name })
    }

    /// The files that could be the one that `life` knew as `recorded`, in the order of preference.
    pub fn candidates(&self, life: LifeId, recorded: &Path) -> Vec<(FileId, PathBuf)> {
        let name = recorded.file_name().unwrap_or_default();
        let listed =
            self.by_name.get(name).into_iter().flatten().map(|&number| self.listed[number].clone());
        let life = &self.recording.processes.lives[life];
        let root = os::process_root(life.pid.0)
            .filter(|_| life.exited.is_none() && life.replaced.is_none());
        let inside = root.map(|root| root.join(recorded.strip_prefix("/").unwrap_or(recorded)));
        let paths = listed
            .chain([self.recording.input.folder().join(name), recorded.to_owned()])
            .chain(inside);
        let mut seen = rustc_hash::FxHashSet::default();
        paths.filter_map(|path| Some((id_at(&path).filter(|id| seen.insert(*id))?, path))).collect()
    }

    /// Where `candidates` looks, for people.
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

/// Adds the dumps and maps in `folder` and then those below it. Links to folders are not followed.
pub fn list(
    folder: &Path,
    depth: usize,
    found: &mut Vec<PathBuf>,
    notes: &mut Vec<String>,
) -> io::Result<()> {
    let mut files = Vec::new();
    let mut subfolders = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if depth > 0 && entry.file_type()?.is_dir() {
            subfolders.push(entry.path());
        } else if name.as_bytes().ends_with(b".dump")
            || perf_map::pid_in_name(name.as_bytes()).is_some()
        {
            files.push(entry.path());
        }
    }
    files.sort();
    subfolders.sort();
    found.append(&mut files);
    for subfolder in subfolders {
        if let Err(error) = list(&subfolder, depth - 1, found, notes) {
            notes.push(format!("{}: not searched: {error}", shown(&subfolder)));
        }
    }
    Ok(())
}
