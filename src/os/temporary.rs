//! Names that outlive neither an error nor a signal.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::Folder;

static TEMPORARY_NAMES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub fn temporary_names() -> MutexGuard<'static, Vec<PathBuf>> {
    TEMPORARY_NAMES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every temporary name, and lets no new one be made. For a process about to die.
pub fn abandon_all() {
    let names = temporary_names();
    names.iter().for_each(|path| remove(path));
    std::mem::forget(names);
}

fn remove(path: &Path) {
    if fs::remove_file(path).is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
        let _ = fs::remove_dir_all(path);
    }
}

/// A name that is removed when it is dropped or a signal ends the run.
pub struct TemporaryName {
    path: PathBuf,
}

impl TemporaryName {
    pub fn make<T>(
        folder: &Folder,
        make: impl Fn(&OsStr) -> io::Result<T>,
    ) -> io::Result<(T, Self)> {
        let mut names = temporary_names();
        let made = tempfile::Builder::new()
            .prefix(".jitinject-")
            .suffix(".tmp")
            .disable_cleanup(true)
            .make_in(folder.path(), |path| make(path.file_name().unwrap_or_default()))?;
        let path = made.path().to_owned();
        names.push(path.clone());
        Ok((made.into_parts().0, Self { path }))
    }

    pub fn name(&self) -> OsString {
        self.path.file_name().unwrap_or_default().to_owned()
    }

    /// Swaps places with `name`, whose old contents are then removed with this name.
    pub fn exchange(self, folder: &Folder, name: &OsStr) -> io::Result<()> {
        let at = &folder.descriptor;
        let names = temporary_names();
        let swapped = rustix::fs::renameat_with(at, self.name(), at, name, RenameFlags::EXCHANGE);
        drop(names);
        match swapped {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Err(io::Error::other(
                "this file system cannot replace it in one step, so remove it first",
            )),
            result => Ok(result?),
        }
    }

    pub fn rename(self, folder: &Folder, name: &OsStr) -> io::Result<()> {
        Ok(rustix::fs::renameat(&folder.descriptor, self.name(), &folder.descriptor, name)?)
    }
}

impl Drop for TemporaryName {
    fn drop(&mut self) {
        remove(&self.path);
        temporary_names().retain(|path| *path != self.path);
    }
}
