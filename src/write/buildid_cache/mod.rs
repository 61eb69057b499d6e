//! perf's build-id cache: a file lies in `NAME/ID/`, and `.build-id/` has a link to that by id.

use std::path::{Path, PathBuf};
use std::{fs, io};

use object::Object;

use crate::api::setting::BUILDID_DIR;
use crate::api::{Error, Result};
use crate::os::{Access, Folder, Mapped, put_copy};
use crate::read::binaries::{below_root, link_of};

pub struct Cache {
    root: Folder,
}

impl Cache {
    pub fn open(path: &Path) -> Result<Self> {
        let root = fs::create_dir_all(path).and_then(|()| Folder::open(path));
        root.map(Self::in_folder).map_err(|error| Error::writing(path, error, BUILDID_DIR))
    }

    pub fn in_folder(root: Folder) -> Self {
        Self { root }
    }

    /// Enters the ELF at an absolute path: by a hard link where one can be made, else by a copy.
    pub fn enter(&self, elf: &Path, build_id: &[u8], access: Access) -> Result<()> {
        let failed = |error| Error::writing(self.root.path(), error, BUILDID_DIR);
        let entry = self.root.descend(entry_of(elf, build_id).iter()).map_err(failed)?;
        if entry.hard_link("elf".as_ref(), elf).is_err() {
            put_copy(&entry, "elf".as_ref(), &Mapped::open(elf)?, access).map_err(failed)?;
        }
        self.link(elf, build_id).map_err(failed)
    }

    /// Enters a copy of what perf knows as `name`, and returns where it now lies. `leaf` is the
    /// file name that perf expects for its kind.
    pub fn enter_copy(
        &self,
        name: &Path,
        build_id: &[u8],
        leaf: &str,
        file: &Mapped,
    ) -> io::Result<PathBuf> {
        let entry = self.root.descend(entry_of(name, build_id).iter())?;
        put_copy(&entry, leaf.as_ref(), file, file.access())?;
        self.link(name, build_id)?;
        Ok(entry.path().join(leaf))
    }

    fn link(&self, name: &Path, build_id: &[u8]) -> io::Result<()> {
        let link = link_of(build_id);
        let folder = self.root.descend(link.parent().into_iter().flatten())?;
        let target = Path::new("../..").join(entry_of(name, build_id));
        folder.symlink(link.file_name().unwrap_or_default(), &target)
    }
}

/// `None` if there is no ELF file with one at `path`.
pub fn build_id_at(path: &Path) -> Option<Vec<u8>> {
    let file = Mapped::open(path).ok()?;
    Some(object::File::parse(&*file).ok()?.build_id().ok()??.to_vec())
}

fn entry_of(name: &Path, build_id: &[u8]) -> PathBuf {
    below_root(name).join(hex::encode(build_id))
}
