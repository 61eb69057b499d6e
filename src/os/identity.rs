//! Telling files apart, whatever paths lead to them.

use std::fs;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Device and inode: equal for every path and link to one file.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct FileId(u64, u64);

pub fn file_id(metadata: &Metadata) -> FileId {
    FileId(metadata.dev(), metadata.ino())
}

/// `None` if there is no file.
pub fn id_at(path: &Path) -> Option<FileId> {
    fs::metadata(path).ok().as_ref().map(file_id)
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    id_at(a).is_some_and(|id| id_at(b) == Some(id))
}
