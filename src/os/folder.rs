//! Making files in a folder without being led out of it.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use super::temporary::TemporaryName;
use super::{Access, Staged, system};

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An open folder. Nothing that is made through it follows a link in it.
pub struct Folder {
    path: PathBuf,
    pub(super) descriptor: OwnedFd,
    /// The group that new files here get.
    pub(super) group: u32,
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
        let mut path = self.path.clone();
        let mut descriptor = self.descriptor.try_clone()?;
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
    }

    /// Lets `make` create `name`, by way of a rename if it is taken.
    pub(super) fn replace(
        &self,
        name: &OsStr,
        make: impl Fn(&OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        match make(name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                TemporaryName::make(self, make)?.1.rename(self, name)
            }
            result => result,
        }
    }
}
