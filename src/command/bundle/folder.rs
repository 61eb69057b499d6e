//! Writes into a bundle's folder, and nowhere else.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::api::{Error, ErrorKind, Result};
use crate::format::sniff::{FileKind, sniff};
use crate::os::{Folder, Mapped, ProtectedPaths, StagedFolder, folder_of, is_same_file, put_copy};
use crate::read::binaries::below_root;
use crate::read::recording::Input;
use crate::write::buildid_cache::Cache;
use crate::write::recording::copy_kernel_files;

pub const RECORDING: &str = "perf.data";
/// Where perf looks for its build-id cache under `--symfs`.
const CACHE: &str = ".debug";

const SETTING: &str = "bundle's DIR";

pub struct BundleFolder {
    root: Folder,
    /// The recording's.
    name: OsString,
    /// The names of the other runs' recordings that share the folder.
    others: Vec<OsString>,
}

/// Each run has its own, since a source file has no id to tell its versions apart.
pub fn sources_folder(recording: &OsStr) -> OsString {
    [recording, ".src".as_ref()].join(OsStr::new(""))
}

impl BundleFolder {
    pub fn open(path: &Path, name: &OsStr, input: &Input) -> Result<Self> {
        let refuse = |path: &Path, cause| Err(Error::refused(path, cause, SETTING));
        let recording = path.join(name);
        if is_same_file(path, "/".as_ref()) {
            return refuse(
                path,
                "is the root folder, where a bundle would replace the system's files",
            );
        }
        let mut protected = ProtectedPaths::default();
        protected.add_input(&input.path);
        protected.check(if path.is_file() { path } else { &recording }, SETTING)?;
        if is_same_file(path, folder_of(&input.path)) && recording.exists() {
            return refuse(&recording, "is probably the original recording, and would be replaced");
        }
        if name == CACHE || name != RECORDING && recording.exists() && !is_recording(&recording) {
            return Err(Error::refused(&recording, "is not a recording's place", "--name"));
        }
        let root = fs::create_dir_all(path).and_then(|()| Folder::open(path));
        let root = root.map_err(|error| failed(path, error))?;
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let recordings = entries.filter(|entry| is_recording(&entry.path()));
        let others = recordings.map(|entry| entry.file_name()).filter(|other| other != name);
        Ok(Self { root, name: name.to_owned(), others: others.collect() })
    }

    /// Whether another run may need a different file that lies where `file` would go for `path`.
    pub fn keeps_another(&self, path: &Path, file: &Mapped) -> bool {
        let old = || Mapped::open(&self.root.path().join(below_root(path)));
        !self.others.is_empty() && old().is_ok_and(|old| *old != **file)
    }

    /// Copies `file` to where `--symfs` leads perf for `path`. False if that place is outside the
    /// folder or kept for something else.
    pub fn put_at(&self, path: &Path, file: &Mapped) -> Result<bool> {
        let is_reserved = |name: &Path| {
            let mut recordings = self.others.iter().chain([&self.name]);
            name == Path::new(CACHE)
                || recordings
                    .any(|recording| name == recording || name == sources_folder(recording))
        };
        match turns_on_the_way_to(path, is_reserved) {
            Some(turns) => put_below(&self.root, path, &turns, file).map(|()| true),
            None => Ok(false),
        }
    }

    /// The same for a source file, and perf's `--prefix`.
    pub fn put_source(&self, path: &Path, file: &Mapped) -> Result<bool> {
        let Some(turns) = turns_on_the_way_to(path, |_| false) else { return Ok(false) };
        let name = sources_folder(&self.name);
        let sources = self.root.descend([&*name]);
        let sources = sources.map_err(|error| failed(&self.root.path().join(&name), error))?;
        put_below(&sources, path, &turns, file).map(|()| true)
    }

    /// The path of the recording that `input` is about to replace, unless they are the same.
    pub fn replaced_recording(&self, input: &Input) -> Option<PathBuf> {
        let path = self.root.path().join(&self.name);
        let old = is_recording(&path).then(|| Input::open(&path).ok())??;
        old.files().map(|file| &file[..]).ne(input.files().map(|file| &file[..])).then_some(path)
    }

    /// Copies `file` into the bundle's own build-id cache, and returns where it lies.
    pub fn put_by_id(
        &self,
        name: &Path,
        build_id: &[u8],
        leaf: &str,
        file: &Mapped,
    ) -> Result<PathBuf> {
        let cache = self.root.descend([OsStr::new(CACHE)]).map(Cache::in_folder);
        let entered = cache.and_then(|cache| cache.enter_copy(name, build_id, leaf, file));
        entered.map_err(|error| failed(&self.root.path().join(CACHE), error))
    }

    /// Returns the entries of the recording's folder that were left out.
    pub fn put_recording(&self, input: &Input) -> Result<Vec<PathBuf>> {
        let cannot_write = |error| failed(&self.root.path().join(&self.name), error);
        if !input.is_directory {
            let copied = put_copy(&self.root, &self.name, &input.main, input.access());
            return copied.map(|()| Vec::new()).map_err(cannot_write);
        }
        let staged = StagedFolder::new(&self.root, input.access()).map_err(cannot_write)?;
        for file in input.files() {
            let name = Path::new(file.path().file_name().unwrap_or_default());
            let written =
                staged.create(name, input.access()).and_then(|mut copy| copy.write_all(file));
            file.check_unchanged()?;
            written.map_err(cannot_write)?;
        }
        let left_out = copy_kernel_files(input, &staged, cannot_write)?;
        staged.publish(&self.root, &self.name).map_err(cannot_write)?;
        Ok(left_out)
    }
}

fn is_recording(path: &Path) -> bool {
    let file = Mapped::open(path).or_else(|_| Mapped::open(&path.join("data")));
    file.is_ok_and(|file| sniff(&file) == FileKind::Recording)
}

fn put_below(root: &Folder, path: &Path, turns: &[PathBuf], file: &Mapped) -> Result<()> {
    let inside = below_root(path);
    let copy = || {
        // A path can only be followed back up through folders that exist.
        turns.iter().try_for_each(|turn| root.descend(turn.iter()).map(drop))?;
        let folder = root.descend(inside.parent().into_iter().flatten())?;
        put_copy(&folder, inside.file_name().unwrap_or_default(), file, file.access())
    };
    copy().map_err(|error| failed(&root.path().join(&inside), error))
}

/// The folders that `path` backs out of with `..`. None if following it from the bundle's root
/// would leave the bundle, end at the root, or touch a name that the bundle keeps for itself.
fn turns_on_the_way_to(path: &Path, is_reserved: impl Fn(&Path) -> bool) -> Option<Vec<PathBuf>> {
    let mut here = PathBuf::new();
    let mut turns = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => here.push(name),
            Component::ParentDir => {
                turns.push(here.clone());
                here.pop().then_some(())?;
            }
            _ => {}
        }
        if is_reserved(&here) {
            return None;
        }
    }
    here.file_name().map(|_| turns)
}

fn failed(path: &Path, error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::NotADirectory || error.raw_os_error() == Some(libc::ELOOP) {
        let cause = "cannot be written: a link or a file lies where a folder is needed";
        return Error::new(ErrorKind::Refused, path, cause, "bundle into an empty folder");
    }
    Error::writing(path, error, SETTING)
}
