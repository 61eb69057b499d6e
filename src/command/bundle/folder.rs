//! Writes into a bundle's folder, and nowhere else.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::api::{Error, ErrorKind, Result};
use crate::os::{Folder, Kept, Mapped, StagedFolder, folder_of, is_same_file, put_copy};
use crate::read::recording::Input;
use crate::write::buildid_cache::{Cache, below_root};
use crate::write::recording::copy_kernel_files;

const RECORDING: &str = "perf.data";
/// Where perf looks for its build-id cache under `--symfs`.
const CACHE: &str = ".debug";

const SETTING: &str = "bundle's DIR";

pub struct BundleFolder {
    root: Folder,
}

impl BundleFolder {
    pub fn open(path: &Path, input: &Input) -> Result<Self> {
        let refuse = |path: &Path, cause| Err(Error::refused(path, cause, SETTING));
        let recording = path.join(RECORDING);
        if is_same_file(path, "/".as_ref()) {
            return refuse(
                path,
                "is the root folder, where a bundle would replace the system's files",
            );
        }
        let mut kept = Kept::default();
        kept.add_input(&input.path);
        kept.check(if path.is_file() { path } else { &recording }, SETTING)?;
        if is_same_file(path, folder_of(&input.path)) && recording.exists() {
            return refuse(&recording, "is probably the original recording, and would be replaced");
        }
        let root = fs::create_dir_all(path).and_then(|()| Folder::open(path));
        Ok(Self { root: root.map_err(|error| failed(path, error))? })
    }

    /// Copies `file` to where `--symfs` leads perf for `path`. False if that place is outside the
    /// folder or kept for something else.
    pub fn put_at(&self, path: &Path, file: &Mapped) -> Result<bool> {
        let Some(turns) = turns_on_the_way_to(path) else { return Ok(false) };
        let inside = below_root(path);
        let copy = || {
            // A path can only be followed back up through folders that exist.
            turns.iter().try_for_each(|turn| self.root.descend(turn.iter()).map(drop))?;
            let folder = self.root.descend(inside.parent().into_iter().flatten())?;
            put_copy(&folder, inside.file_name().unwrap_or_default(), file, file.access())
        };
        copy().map(|()| true).map_err(|error| failed(&self.root.path().join(&inside), error))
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
        let cannot_write = |error| failed(&self.root.path().join(RECORDING), error);
        if !input.is_directory {
            let copied = put_copy(&self.root, RECORDING.as_ref(), &input.main, input.access());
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
        staged.publish(&self.root, RECORDING.as_ref()).map_err(cannot_write)?;
        Ok(left_out)
    }
}

/// The folders that `path` backs out of with `..`. None if following it from the bundle's root
/// would leave the bundle, end at the root, or touch a name that the bundle keeps for itself.
fn turns_on_the_way_to(path: &Path) -> Option<Vec<PathBuf>> {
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
        if here == Path::new(RECORDING) || here == Path::new(CACHE) {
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
