//! What a path leads to.

use std::fs;
use std::fs::FileType;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::folder_of;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PathKind {
    /// `-`, for standard input or output.
    Standard,
    /// The system's name for an open descriptor, such as `/dev/stdin` or `/proc/12/fd/3`.
    Descriptor,
    File,
    Folder,
    Fifo,
    CharacterDevice,
    BlockDevice,
    Socket,
    Link,
    Missing,
}

impl PathKind {
    /// Follows links, but for those that name a descriptor.
    pub fn of(path: &Path) -> Self {
        let is_named =
            |names: &[&str]| names.iter().any(|name| path.file_name() == Some(name.as_ref()));
        let lists_descriptors = |folder: PathBuf| {
            (folder.starts_with("/proc") || folder.starts_with("/dev")) && folder.ends_with("fd")
                || folder == Path::new("/dev") && is_named(&["stdin", "stdout", "stderr"])
        };
        if path.as_os_str() == "-" {
            Self::Standard
        } else if fs::canonicalize(folder_of(path)).is_ok_and(lists_descriptors) {
            Self::Descriptor
        } else {
            fs::metadata(path).map_or(Self::Missing, |found| Self::of_type(found.file_type()))
        }
    }

    pub fn of_type(kind: FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Folder,
            _ if kind.is_symlink() => Self::Link,
            _ if kind.is_fifo() => Self::Fifo,
            _ if kind.is_socket() => Self::Socket,
            _ if kind.is_char_device() => Self::CharacterDevice,
            _ => Self::BlockDevice,
        }
    }

    /// Whether it is open already, and so lies in no folder.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Standard | Self::Descriptor)
    }
}
