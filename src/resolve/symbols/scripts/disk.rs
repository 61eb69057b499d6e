//! Reads scripts, maps and sources. A copy that `record` kept stands in for the file itself.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use walkdir::WalkDir;

use crate::api::{Code, Error, Options, Warning};
use crate::os::{self, folder_of};
use crate::util::limits;

/// The folder of the kept copies, beside the recording. Each has its whole path below that.
pub const KEPT_FOLDER: &str = "scripts";
/// Tells it from a project's own folder of that name.
pub const KEPT_MARK: &str = ".kept-by-jitinject";

const DEEPEST_SUBFOLDER: usize = 16;
/// Of the files with one name, so many are tried: those whose folders are most like the script's.
const NAMESAKES_TO_TRY: usize = 8;

pub struct Disk {
    kept: Option<PathBuf>,
    jit_dirs: Vec<PathBuf>,
    /// Who owns the recording, unless anyone's files are trusted.
    trusted: Option<u32>,
    /// The files in the folders that are searched for dumps, by name.
    listed: OnceLock<FxHashMap<OsString, Vec<PathBuf>>>,
}

/// A file that was found, and may yet be read.
#[derive(Clone)]
pub struct Found {
    /// The path that it stands for.
    pub path: PathBuf,
    /// Where it really is.
    pub stored: PathBuf,
    pub is_kept: bool,
    modified: Option<SystemTime>,
}

impl Found {
    /// Whether it may have been rebuilt since `then`.
    pub fn is_newer_than(&self, then: Option<SystemTime>) -> bool {
        !self.is_kept && self.modified.zip(then).is_some_and(|(modified, then)| modified > then)
    }
}

/// The folder of kept copies in `folder`, if it has one.
pub fn kept_in(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(KEPT_FOLDER)).filter(|kept| kept.join(KEPT_MARK).exists())
}

/// Where the copy of `path` lies in such a folder.
pub fn kept_name(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

impl Disk {
    pub fn new(options: &Options, trusted: Option<u32>) -> Self {
        let kept = kept_in(folder_of(&options.input));
        Self { kept, jit_dirs: options.jit_dirs.clone(), trusted, listed: OnceLock::new() }
    }

    pub fn find(&self, path: &Path) -> Option<Found> {
        self.find_as(path, path)
    }

    /// Finds `stored`, whose copy is kept as that of `path`.
    pub fn find_as(&self, stored: &Path, path: &Path) -> Option<Found> {
        let copy = self.kept.as_ref().map(|kept| kept.join(kept_name(path)));
        if let Some(copy) = copy.filter(|copy| copy.is_file()) {
            return Some(Found { path: path.into(), stored: copy, is_kept: true, modified: None });
        }
        let modified = stored.metadata().ok()?.modified().ok();
        Some(Found { path: path.into(), stored: stored.into(), is_kept: false, modified })
    }

    pub fn read(&self, found: &Found) -> Result<Vec<u8>, Warning> {
        let path = &found.stored;
        let unreadable = |error: Error| error.into_warning(Code::SOURCE_MAP_LOST);
        let failed = |error| unreadable(Error::reading(path, error));
        let file = os::open_regular(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(failed)?;
        if let Some(owner) =
            self.trusted.and_then(|it| os::untrusted_owner(path, metadata.uid(), it))
        {
            let cause = format!(
                "not used, since it lies in a world-writable folder and belongs to user {owner}"
            );
            let advice = "pass --force if you trust it";
            return Err(Warning::about(Code::SOURCE_UNTRUSTED, path, &cause, advice));
        }
        if metadata.len() > limits::SOURCE_MAP_BYTES {
            return Err(over_limit(path));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(metadata.len()).read_to_end(&mut bytes).map_err(failed)?;
        Ok(bytes)
    }

    /// The folder of the copies, if `found` is one and its file now holds something else.
    pub fn kept_folder_if_changed(&self, found: &Found) -> Option<&Path> {
        if !found.is_kept {
            return None;
        }
        let present = self.read(&Found { stored: found.path.clone(), ..found.clone() }).ok()?;
        if present == self.read(found).ok()? { None } else { self.kept.as_deref() }
    }

    /// The files in the searched folders that have the name of `path`, but for that one itself.
    pub fn namesakes(&self, path: &Path) -> Vec<&Path> {
        let listed = self.listed.get_or_init(|| self.list());
        let all = path.file_name().and_then(|name| listed.get(name));
        let mut all: Vec<_> = all.into_iter().flatten().map(PathBuf::as_path).collect();
        all.sort_by_cached_key(|other| (std::cmp::Reverse(likeness(path, other)), *other));
        all.truncate(NAMESAKES_TO_TRY);
        all.retain(|other| path.is_relative() || !os::is_same_file(path, other));
        all
    }

    /// A folder that cannot be listed has been warned of, when dumps were looked for.
    fn list(&self) -> FxHashMap<OsString, Vec<PathBuf>> {
        let mut listed = FxHashMap::<_, Vec<_>>::default();
        for folder in &self.jit_dirs {
            let walk = WalkDir::new(folder).max_depth(DEEPEST_SUBFOLDER + 1).into_iter();
            for entry in walk.filter_entry(|entry| !self.is_kept_folder(entry.path())).flatten() {
                if !entry.file_type().is_dir() {
                    listed.entry(entry.file_name().into()).or_default().push(entry.into_path());
                }
            }
        }
        listed
    }

    fn is_kept_folder(&self, path: &Path) -> bool {
        path.ends_with(KEPT_FOLDER)
            && self.kept.as_ref().is_some_and(|kept| os::is_same_file(kept, path))
    }
}

/// How many of their last parts two paths share.
fn likeness(one: &Path, other: &Path) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(one, other)| one == other).count()
}

pub fn over_limit(path: &Path) -> Warning {
    let cause = "is over the limit on scripts and source maps";
    Warning::about(Code::SOURCE_MAP_LOST, path, cause, "split the bundle")
}
