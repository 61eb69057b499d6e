//! Outputs that appear whole or not at all.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use super::{Access, system};

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An open folder. Nothing that is made through it follows a link in it.
pub struct Folder {
    path: PathBuf,
    descriptor: OwnedFd,
    /// The group that new files here get.
    group: u32,
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::new(path.to_owned(), rustix::fs::open(path, system::FOLDER_FLAGS, Mode::empty())?)
    }

    fn new(path: PathBuf, descriptor: OwnedFd) -> io::Result<Self> {
        let status = rustix::fs::fstat(&descriptor)?;
        let inherits_group = status.st_mode & 0o2000 != 0 || !cfg!(target_os = "linux");
        let group = if inherits_group { status.st_gid } else { getegid().as_raw() };
        Ok(Self { path, descriptor, group })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the folder below this one that `names` lead to, and makes it if need be.
    pub fn descend<'name>(
        &self,
        names: impl IntoIterator<Item = &'name OsStr>,
    ) -> io::Result<Self> {
        let (mut path, mut descriptor) = (self.path.clone(), self.descriptor.try_clone()?);
        for name in names {
            let open = || {
                rustix::fs::openat(
                    &descriptor,
                    name,
                    system::FOLDER_FLAGS | OFlags::NOFOLLOW,
                    Mode::empty(),
                )
            };
            descriptor = open().or_else(|_| {
                match rustix::fs::mkdirat(&descriptor, name, Mode::from(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => open(),
                    Err(error) => Err(error),
                }
            })?;
            path.push(name);
        }
        Self::new(path, descriptor)
    }

    /// Starts a file that has no name yet and is no more readable than `access` allows.
    pub fn stage(&self, access: Access) -> io::Result<Staged> {
        let mode = self.mode(access);
        if let Some(file) = system::create_unnamed(&self.descriptor, mode)? {
            return Ok(Staged { file, name: None });
        }
        let (file, name) = TemporaryName::make(self, |name| self.create_new(name, access))?;
        Ok(Staged { file, name: Some(name) })
    }

    /// Creates a file under its final name, which must be free.
    pub fn create_new(&self, name: &OsStr, access: Access) -> io::Result<File> {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.descriptor, name, flags, self.mode(access))?.into())
    }

    fn mode(&self, access: Access) -> Mode {
        Mode::from_raw_mode(access.mode_in_group(self.group) as _)
    }

    /// Whether `name` is already the user's own file with just these bytes, and not too readable.
    pub fn holds(&self, name: &OsStr, bytes: &[u8], access: Access) -> bool {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let Ok(mut file) =
            rustix::fs::openat(&self.descriptor, name, flags, Mode::empty()).map(File::from)
        else {
            return false;
        };
        let is_alike = file.metadata().is_ok_and(|old| {
            (old.is_file() && old.len() == bytes.len() as u64 && old.uid() == geteuid().as_raw())
                && old.mode() & 0o7777 & !access.mode_in_group(old.gid()) == 0
        });
        is_alike && {
            let mut old = vec![0; bytes.len()];
            file.read_exact(&mut old).is_ok() && old == bytes
        }
    }

    pub fn hard_link(&self, name: &OsStr, original: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, original, &self.descriptor, name, AtFlags::empty())?)
    }

    pub fn symlink(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        self.replace(name, |name| Ok(rustix::fs::symlinkat(target, &self.descriptor, name)?))
            .map(drop)
    }

    /// Lets `make` create `name`, by way of a rename if it is taken, and says whether it was.
    fn replace(&self, name: &OsStr, make: impl Fn(&OsStr) -> io::Result<()>) -> io::Result<bool> {
        match make(name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                TemporaryName::make(self, make)?.1.rename(self, name).map(|()| true)
            }
            result => result.map(|()| false),
        }
    }
}

/// A file being written. Dropping it leaves nothing behind.
pub struct Staged {
    pub file: File,
    name: Option<TemporaryName>,
}

impl Staged {
    /// Brings out errors that a network file system keeps back until the file is closed. Those
    /// are the file systems without unnamed files, so others are spared the wait.
    pub fn settle(&self) -> io::Result<()> {
        if self.name.is_some() { self.file.sync_data() } else { Ok(()) }
    }

    /// Puts the file in place of the folder `name`, which is removed.
    pub fn publish_over_folder(self, folder: &Folder, name: &OsStr) -> io::Result<()> {
        let link = |name: &OsStr| system::link_unnamed(&self.file, &folder.descriptor, name);
        let temporary = match self.name {
            Some(temporary) => temporary,
            None => TemporaryName::make(folder, link)?.1,
        };
        temporary.exchange(folder, name)
    }

    /// Gives the file its name in the folder that staged it. Returns whether it is known to have
    /// replaced another.
    pub fn publish(self, folder: &Folder, name: &OsStr) -> io::Result<bool> {
        match self.name {
            Some(temporary) => temporary.rename(folder, name).map(|()| false),
            None => folder
                .replace(name, |name| system::link_unnamed(&self.file, &folder.descriptor, name)),
        }
    }
}

/// A folder being filled. Dropping it leaves nothing behind.
pub struct StagedFolder {
    contents: Folder,
    name: TemporaryName,
}

impl StagedFolder {
    pub fn new(parent: &Folder, access: Access) -> io::Result<Self> {
        let readable = access.mode_in_group(parent.group);
        let mode = Mode::from_raw_mode((readable | (readable & 0o444) >> 2) as _);
        let make = |name: &OsStr| Ok(rustix::fs::mkdirat(&parent.descriptor, name, mode)?);
        let ((), name) = TemporaryName::make(parent, make)?;
        Ok(Self { contents: parent.descend([&*name.name()])?, name })
    }

    /// Creates a file at a relative `path`.
    pub fn create(&self, path: &Path, access: Access) -> io::Result<File> {
        // Held so that nothing is added while a signal has the folder removed.
        let _names = temporary_names();
        let folder = self.contents.descend(path.parent().into_iter().flatten())?;
        folder.create_new(path.file_name().unwrap_or_default(), access)
    }

    /// Puts the folder in place of whatever `name` was, which is removed.
    pub fn publish(self, parent: &Folder, name: &OsStr) -> io::Result<()> {
        let names = temporary_names();
        let renamed =
            rustix::fs::renameat(&parent.descriptor, self.name.name(), &parent.descriptor, name);
        drop(names);
        match renamed {
            Err(Errno::NOTEMPTY | Errno::EXIST | Errno::NOTDIR) => self.name.exchange(parent, name),
            result => Ok(result?),
        }
    }
}

static TEMPORARY_NAMES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn temporary_names() -> MutexGuard<'static, Vec<PathBuf>> {
    TEMPORARY_NAMES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every temporary name, and lets no new one be made. For a process about to die.
pub(super) fn abandon_all() {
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
struct TemporaryName {
    path: PathBuf,
}

impl TemporaryName {
    fn make<T>(folder: &Folder, make: impl Fn(&OsStr) -> io::Result<T>) -> io::Result<(T, Self)> {
        let mut names = temporary_names();
        let made = tempfile::Builder::new()
            .prefix(".jitinject-")
            .suffix(".tmp")
            .disable_cleanup(true)
            .make_in(&folder.path, |path| make(path.file_name().unwrap_or_default()))?;
        let path = made.path().to_owned();
        names.push(path.clone());
        Ok((made.into_parts().0, Self { path }))
    }

    fn name(&self) -> OsString {
        self.path.file_name().unwrap_or_default().to_owned()
    }

    /// Swaps places with `name`, whose old contents are then removed with this name.
    fn exchange(self, folder: &Folder, name: &OsStr) -> io::Result<()> {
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

    fn rename(self, folder: &Folder, name: &OsStr) -> io::Result<()> {
        Ok(rustix::fs::renameat(&folder.descriptor, self.name(), &folder.descriptor, name)?)
    }
}

impl Drop for TemporaryName {
    fn drop(&mut self) {
        remove(&self.path);
        temporary_names().retain(|path| *path != self.path);
    }
}
