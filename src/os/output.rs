//! Finds out what an output path leads to.

use std::ffi::OsString;
use std::fs;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::streams::{open_descriptor, open_device};
use super::{Folder, PathKind, folder_of, standard_output, untrusted_owner};
use crate::api::{Error, Result};

pub enum Output {
    /// Something that is written to as it is: a device, a FIFO or an open descriptor.
    Stream(File),
    /// A name that the finished output will take over.
    Name { parent: Folder, name: OsString, is_folder: bool },
}

/// What errors call the output at `path`.
pub fn label(path: &Path) -> &Path {
    if PathKind::of(path) == PathKind::Standard { Path::new("standard output") } else { path }
}

impl Output {
    /// Waits for a reader if `path` is a FIFO, as a shell would.
    pub fn open(path: &Path, setting: &str) -> Result<Self> {
        let failed = |error| Error::writing(label(path), error, setting);
        match PathKind::of(path) {
            PathKind::Standard => return standard_output().map(Self::Stream).map_err(failed),
            PathKind::Descriptor => return open_descriptor(path).map(Self::Stream).map_err(failed),
            _ => {}
        }
        let refused = |cause: &str| Error::refused(path, cause, setting);
        let name = path.file_name().ok_or_else(|| refused("names a folder and no file"))?;
        // A trailing slash would have a link followed.
        let old = match fs::symlink_metadata(path.with_file_name(name)) {
            Ok(old) => Some(old),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(error) => return Err(failed(error)),
        };
        let kind = old.as_ref().map_or(PathKind::Missing, |old| PathKind::of_type(old.file_type()));
        match (kind, old.and_then(|old| untrusted_owner(path, old.uid(), 0))) {
            (PathKind::Fifo, Some(owner)) => Err(refused(&format!(
                "is a FIFO that user {owner} left in a world-writable folder"
            ))),
            (PathKind::Fifo | PathKind::CharacterDevice, _) => {
                open_device(path).map(Self::Stream).map_err(failed)
            }
            (PathKind::Socket, _) => Err(refused("is a socket")),
            (PathKind::BlockDevice, _) => Err(refused("is a block device")),
            _ => {
                let parent = Folder::open(folder_of(path)).map_err(failed)?;
                Ok(Self::Name {
                    parent,
                    name: name.to_owned(),
                    is_folder: kind == PathKind::Folder,
                })
            }
        }
    }
}

/// Whether `path` is spelled as only a folder can be.
pub fn is_spelled_as_folder(path: &Path) -> bool {
    let spelling = path.as_os_str().as_bytes();
    spelling.ends_with(b"/") || spelling.ends_with(b"/.")
}
