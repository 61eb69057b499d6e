//! perf's build-id cache: a file lies in `NAME/ID/`, and `.build-id/` has a link to that by id.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::{env, io};

use crate::error::{Error, Result};
use crate::host::{Access, Folder, Mapped};
use crate::text::hex;

const FLAG: &str = "--buildid-dir";
const BLOCK: usize = 64 << 10;

pub struct Cache {
    root: Folder,
}

impl Cache {
    pub fn open(path: &Path) -> Result<Self> {
        let root = fs::create_dir_all(path).and_then(|()| Folder::open(path));
        root.map(Self::in_folder).map_err(|error| Error::writing(path, &error, FLAG))
    }

    pub fn in_folder(root: Folder) -> Self {
        Self { root }
    }

    /// Enters the ELF at an absolute path: by a hard link where one can be made, else by a copy.
    pub fn enter(&self, elf: &Path, build_id: &[u8], access: Access) -> Result<()> {
        let failed = |error: io::Error| Error::writing(self.root.path(), &error, FLAG);
        let entry = self.root.descend(entry_of(elf, build_id).iter()).map_err(failed)?;
        if entry.hard_link("elf".as_ref(), elf).is_err() {
            put(&entry, "elf".as_ref(), &Mapped::open(elf)?, access).map_err(failed)?;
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
        put(&entry, leaf.as_ref(), file, file.access())?;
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

/// Makes `name` in `folder` a whole copy of `file`. A small one that is there already is kept.
pub fn put(folder: &Folder, name: &OsStr, file: &Mapped, access: Access) -> io::Result<()> {
    if file.len() <= BLOCK && folder.holds(name, file, access) {
        return Ok(());
    }
    let staged = folder.stage(access)?;
    let written = write_with_holes(&staged.file, file);
    file.check_unchanged().map_err(io::Error::other)?;
    written?;
    staged.publish(folder, name).map(drop)
}

/// Some of our ELFs are mostly one hole, which should cost a copy no space either.
fn write_with_holes(file: &File, bytes: &[u8]) -> io::Result<()> {
    static ZEROS: [u8; BLOCK] = [0; BLOCK];
    for (number, block) in bytes.chunks(BLOCK).enumerate() {
        if block != ZEROS {
            file.write_all_at(block, (number * BLOCK) as u64)?;
        }
    }
    if bytes.ends_with(&ZEROS) { file.set_len(bytes.len() as u64) } else { Ok(()) }
}

fn entry_of(name: &Path, build_id: &[u8]) -> PathBuf {
    below_root(name).join(hex(build_id))
}

/// `.build-id/` and the id, split after its first byte.
pub fn link_of(build_id: &[u8]) -> PathBuf {
    let (first, rest) = build_id.split_at(build_id.len().min(1));
    [".build-id", &hex(first), &hex(rest)].iter().collect()
}

/// `path` as a relative one that cannot climb out of the folder that it is joined to.
pub fn below_root(path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => drop(inside.pop()),
            _ => {}
        }
    }
    inside
}

/// The cache that perf itself uses for this user.
pub fn perfs_own() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = variable("HOME");
    let configurations = match variable("PERF_CONFIG") {
        Some(only) => vec![only],
        None => home
            .iter()
            .map(|home| home.join(".perfconfig"))
            .chain(["/etc/perfconfig".into()])
            .collect(),
    };
    let configured =
        |path: &PathBuf| configured_folder(&String::from_utf8_lossy(&Mapped::open(path).ok()?));
    variable("PERF_BUILDID_DIR")
        .or_else(|| configurations.iter().find_map(configured))
        .or_else(|| Some(home?.join(".debug")))
}

/// The last `dir` in the `[buildid]` sections of a perf configuration file.
fn configured_folder(configuration: &str) -> Option<PathBuf> {
    let (mut is_in_section, mut found) = (false, None);
    for line in configuration.lines() {
        let line = line.split(['#', ';']).next().unwrap_or_default().trim();
        if line.starts_with('[') {
            is_in_section = line.eq_ignore_ascii_case("[buildid]");
        } else if let Some((key, value)) = line.split_once('=')
            && is_in_section
            && key.trim().eq_ignore_ascii_case("dir")
        {
            found = Some(value.trim().trim_matches('"'));
        }
    }
    found.filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_cannot_climb_out() {
        assert_eq!(below_root("/../../a/./b/../c".as_ref()), Path::new("a/c"));
        assert_eq!(below_root("a/../..".as_ref()), Path::new(""));
    }

    #[test]
    fn holes_anywhere_leave_the_bytes_as_they_were() {
        let (hole, data) = (&[0; BLOCK][..], &[1; BLOCK][..]);
        for parts in
            [[hole, data, hole], [data, hole, &[0]], [hole, hole, &[1]], [&[1], hole, hole]]
        {
            let (bytes, file) = (parts.concat(), tempfile::NamedTempFile::new().unwrap());
            write_with_holes(file.as_file(), &bytes).unwrap();
            assert!(fs::read(file.path()).unwrap() == bytes);
        }
    }

    #[test]
    fn only_the_buildid_section_names_the_cache() {
        let text = "[buildid]\n# dir = /old\n\tdir = \"/my cache\" ; note\n[other]\ndir = /no\n";
        assert_eq!(configured_folder(text), Some("/my cache".into()));
        assert_eq!(configured_folder("[other]\ndir = /no\n"), None);
    }
}
