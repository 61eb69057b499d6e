//! Memory-mapped input.

use std::fs::{File, Metadata};
use std::hash::BuildHasher;
use std::ops::Deref;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};
use rustc_hash::FxBuildHasher;

use super::truncation::TruncationGuard;
use super::{Access, FileId, PathKind, file_id};
use crate::api::{Error, ErrorKind, Result};

/// A file as it was when opened. It holds no descriptor, so thousands can be open at once.
///
/// Another process can still change the bytes. Every reader therefore checks its bounds on each
/// pass, and a run calls [`Mapped::check_unchanged`] before it publishes its result.
pub struct Mapped {
    // Dropped before the mapping that it guards.
    guard: TruncationGuard,
    map: Mmap,
    path: PathBuf,
    metadata: Metadata,
    ends: u64,
}

impl Mapped {
    pub fn open(path: &Path) -> Result<Self> {
        Self::of_file(&open_regular(path)?, path)
    }

    pub fn of_file(file: &File, path: &Path) -> Result<Self> {
        let failed = |error| Error::reading(path, error);
        let metadata = file.metadata().map_err(failed)?;
        let len = usize::try_from(metadata.len())
            .map_err(|_| failed(io::ErrorKind::FileTooLarge.into()))?;
        // SAFETY: the bytes are only ever treated as untrusted data, and `TruncationGuard` keeps pages
        // readable if the file shrinks.
        let map = unsafe { MmapOptions::new().len(len).map(file) }.map_err(failed)?;
        let guard = TruncationGuard::new(&map);
        Ok(Self { guard, ends: hash_of_ends(&map), map, path: path.to_owned(), metadata })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> FileId {
        file_id(&self.metadata)
    }

    pub fn owner(&self) -> u32 {
        self.metadata.uid()
    }

    pub fn access(&self) -> Access {
        Access::of(&self.metadata)
    }

    /// When the file was last written, in seconds of wall-clock time.
    pub fn modified(&self) -> i64 {
        self.metadata.mtime()
    }

    /// Unmaps its pages until they are read again, which the process's end would do on one core.
    pub fn release_pages(&self) {
        // SAFETY: nothing is written to the mapping, so its pages come back with the file's bytes.
        let _ = unsafe { self.map.unchecked_advise(UncheckedAdvice::DontNeed) };
    }

    /// Whether the file still starts and ends as it did. It is cheap enough to ask before each
    /// of many outputs, as reading the end is what shows that the file was cut.
    pub fn is_intact(&self) -> bool {
        hash_of_ends(&self.map) == self.ends && !self.guard.was_cut()
    }

    /// Fails if the file shrank or was rewritten in place. Growing and being replaced are harmless.
    pub fn check_unchanged(&self) -> Result<()> {
        let shrank = fs::metadata(&self.path)
            .is_ok_and(|now| file_id(&now) == self.id() && now.len() < self.metadata.len());
        if shrank || !self.is_intact() {
            let cause = "shrank or was rewritten while it was being read";
            return Err(Error::input_changed(&self.path, cause));
        }
        Ok(())
    }
}

impl Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

fn hash_of_ends(bytes: &[u8]) -> u64 {
    let len = bytes.len().min(512);
    FxBuildHasher.hash_one([&bytes[..len], &bytes[bytes.len() - len..]])
}

/// Opens a regular file, without ever waiting on a FIFO or waking a device.
pub fn open_regular(path: &Path) -> Result<File> {
    let failed = |error| Error::reading(path, error);
    let require_regular = |metadata: Metadata| {
        let what = match PathKind::of_type(metadata.file_type()) {
            PathKind::File => return Ok(()),
            PathKind::Folder => "a folder",
            PathKind::Fifo => "a FIFO",
            PathKind::Socket => "a socket",
            _ => "a device",
        };
        let cause = format!("is {what}, where a regular file was expected");
        Err(Error::new(ErrorKind::WrongFormat, path, &cause, "check the path"))
    };
    require_regular(fs::metadata(path).map_err(failed)?)?;
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path).map_err(failed)?;
    require_regular(file.metadata().map_err(failed)?)?;
    Ok(file)
}
