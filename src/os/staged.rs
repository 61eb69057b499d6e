//! Outputs that appear whole or not at all.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::Mode;
use rustix::io::Errno;

use super::temporary::{TemporaryName, temporary_names};
use super::{Access, Folder, system};

/// A file being written. Dropping it leaves nothing behind.
pub struct Staged {
    pub file: File,
    pub(super) name: Option<TemporaryName>,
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

    /// Gives the file its name in the folder that staged it.
    pub fn publish(self, folder: &Folder, name: &OsStr) -> io::Result<()> {
        match self.name {
            Some(temporary) => temporary.rename(folder, name),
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
