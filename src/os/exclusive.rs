//! Giving a file a name only if no other file has it, even while other runs try the same.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::{Access, Folder, Staged, system, untrusted_owner};

const COMPARED_BYTES: u64 = 128 << 10;

/// What has a name, compared with a file that wants it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Nothing,
    Same,
    /// The user's own file with the same bytes, which more people can read than should.
    TooReadable,
    /// Other bytes, no regular file, or a file that a stranger could change later.
    Different,
}

impl Folder {
    /// Compares what has `name` with the `len` bytes that `write` gives.
    pub fn existing(
        &self,
        name: &OsStr,
        len: u64,
        access: Access,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Existing> {
        let status = match rustix::fs::statat(&self.descriptor, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(Existing::Nothing),
            status => status?,
        };
        let is_regular = rustix::fs::FileType::from_raw_mode(status.st_mode).is_file();
        if !is_regular || status.st_size as u64 != len {
            return Ok(Existing::Different);
        }
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match rustix::fs::openat(&self.descriptor, name, flags, Mode::empty()) {
            Err(Errno::ACCESS | Errno::LOOP | Errno::NOENT) => return Ok(Existing::Different),
            opened => File::from(opened?),
        };
        let old = file.metadata()?;
        let is_own = old.uid() == geteuid().as_raw();
        if !is_own && untrusted_owner(&self.path().join(name), old.uid(), 0).is_some() {
            return Ok(Existing::Different);
        }
        let mut comparison =
            Comparison(BufReader::with_capacity(len.min(COMPARED_BYTES) as usize, file));
        if write(&mut comparison).is_err() {
            return Ok(Existing::Different);
        }
        let is_too_readable = old.mode() & 0o7777 & !access.mode_in_group(old.gid()) != 0;
        Ok(if is_own && is_too_readable { Existing::TooReadable } else { Existing::Same })
    }

    /// Makes the folder `name`. Returns false if a link, a file or a stranger's folder has the name.
    pub fn claim_folder(&self, name: &OsStr) -> io::Result<bool> {
        match rustix::fs::mkdirat(&self.descriptor, name, Mode::from(0o777)) {
            Err(Errno::EXIST) => {}
            made => return Ok(made.map(|()| true)?),
        }
        let path = self.path().join(name);
        let old = path.symlink_metadata()?;
        let may_write = rustix::fs::access(&path, rustix::fs::Access::WRITE_OK).is_ok();
        Ok(old.is_dir() && may_write && untrusted_owner(&path, old.uid(), 0).is_none())
    }
}

impl Staged {
    /// Gives the file its name in the folder that staged it. Returns false if the name is taken.
    pub fn publish_if_free(self, folder: &Folder, name: &OsStr) -> io::Result<bool> {
        let named = match &self.name {
            Some(temporary) => rename_if_free(folder, &temporary.name(), name),
            None => system::link_unnamed(&self.file, &folder.descriptor, name),
        };
        match named {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            named => named.map(|()| true),
        }
    }
}

/// May leave the old name as well.
fn rename_if_free(folder: &Folder, old: &OsStr, new: &OsStr) -> io::Result<()> {
    let at = &folder.descriptor;
    match rustix::fs::renameat_with(at, old, at, new, RenameFlags::NOREPLACE) {
        // NFS takes no flags.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
        renamed => return Ok(renamed?),
    }
    match rustix::fs::linkat(at, old, at, new, AtFlags::empty()) {
        // Some FUSE file systems have no links either. An empty file then reserves the name.
        Err(Errno::PERM | Errno::NOSYS | Errno::NOTSUP) => {}
        linked => return Ok(linked?),
    }
    folder.create_new(new, Access::PRIVATE)?;
    Ok(rustix::fs::renameat(at, old, at, new)?)
}

/// Fails at the first byte written that is not the file's next.
struct Comparison(BufReader<File>);

impl Write for Comparison {
    fn write(&mut self, new: &[u8]) -> io::Result<usize> {
        let old = self.0.fill_buf()?;
        let len = old.len().min(new.len());
        if old[..len] != new[..len] {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.0.consume(len);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
