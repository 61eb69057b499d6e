//! Finds out what an output path leads to.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use super::refusal::refused;
use crate::error::{Error, Result};
use crate::host::{self, Folder, is_standard_stream};

pub enum Place {
    /// Something that is written to as it is: a device, a FIFO or an open descriptor.
    Stream(File),
    /// A name that the finished output will take over.
    Name { parent: Folder, name: OsString, is_folder: bool },
}

/// What errors call the output at `path`.
pub fn label(path: &Path) -> &Path {
    if is_standard_stream(path) { Path::new("standard output") } else { path }
}

impl Place {
    /// Waits for a reader if `path` is a FIFO, as a shell would.
    pub fn open(path: &Path, flag: &str) -> Result<Self> {
        let failed = |error| Error::writing(label(path), &error, flag);
        if is_standard_stream(path) {
            return host::standard_output().map(Self::Stream).map_err(failed);
        }
        if let Some(opened) = host::open_descriptor(path) {
            return opened.map(Self::Stream).map_err(failed);
        }
        let name =
            path.file_name().ok_or_else(|| refused(path, "names a folder and no file", flag))?;
        // A trailing slash would have a link followed.
        let old = match fs::symlink_metadata(path.with_file_name(name)) {
            Ok(old) => Some(old),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(error) => return Err(failed(error)),
        };
        if let Some(old) = &old {
            let kind = old.file_type();
            if let Some(owner) =
                host::untrusted_owner(path, old.uid(), 0).filter(|_| kind.is_fifo())
            {
                return Err(refused(
                    path,
                    &format!("is a FIFO that user {owner} left in a world-writable folder"),
                    flag,
                ));
            } else if kind.is_fifo() || kind.is_char_device() {
                return host::open_device(path).map(Self::Stream).map_err(failed);
            } else if kind.is_block_device() || kind.is_socket() {
                return Err(refused(
                    path,
                    if kind.is_socket() { "is a socket" } else { "is a block device" },
                    flag,
                ));
            }
        }
        let parent = Folder::open(host::folder_of(path)).map_err(failed)?;
        Ok(Self::Name {
            parent,
            name: name.to_owned(),
            is_folder: old.is_some_and(|old| old.is_dir()),
        })
    }
}

/// Whether `path` is spelled as only a folder can be.
pub fn is_spelled_as_folder(path: &Path) -> bool {
    let spelling = path.as_os_str().as_bytes();
    spelling.ends_with(b"/") || spelling.ends_with(b"/.")
}
