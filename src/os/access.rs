//! Who owns a file and who may read it.

use std::fs;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::geteuid;

use super::folder_of;

/// The permissions of an input, which bound those of the outputs made from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Access {
    mode: u32,
    group: u32,
}

impl Access {
    pub const PRIVATE: Self = Self { mode: 0o600, group: 0 };
    pub const PUBLIC: Self = Self { mode: 0o644, group: 0 };

    pub fn of(metadata: &Metadata) -> Self {
        Self { mode: metadata.mode() & 0o777, group: metadata.gid() }
    }

    /// What both `self` and `other` allow.
    pub fn and(self, other: Self) -> Self {
        Self { mode: self.mode & other.mode_in_group(self.group), group: self.group }
    }

    /// The mode for a new file that will belong to `group`.
    pub(super) fn mode_in_group(self, group: u32) -> u32 {
        let public = self.mode & 0o044 == 0o044;
        let shared = if group == self.group || public { self.mode & 0o044 } else { 0 };
        0o600 | shared
    }
}

/// The owner of `path`, if it lies where anyone could have planted it and that owner is neither
/// the user, root nor `trusted`. A link and the file that it leads to must both pass.
pub fn untrusted_owner(path: &Path, file_owner: u32, trusted: u32) -> Option<u32> {
    let is_open =
        |path: &Path| fs::metadata(folder_of(path)).is_ok_and(|folder| folder.mode() & 0o002 != 0);
    let is_stranger = |owner: &u32| ![0, geteuid().as_raw(), trusted].contains(owner);
    let link_owner = fs::symlink_metadata(path).map_or(file_owner, |link| link.uid());
    let planted_link = Some(link_owner).filter(is_stranger).filter(|_| is_open(path));
    planted_link.or_else(|| {
        let target = |_: &u32| fs::canonicalize(path).is_ok_and(|target| is_open(&target));
        Some(file_owner).filter(is_stranger).filter(target)
    })
}
