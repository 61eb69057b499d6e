//! Where ELF files go, what they are called, and how the recording spells their paths.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io, path};

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::BuildId;
use crate::api::setting::ELF_DIR;
use crate::api::{Error, ErrorKind, Options, Result};
use crate::format::perf_data::side_band::PATH_MAX;
use crate::model::{JitFileId, Pid};
use crate::os::{Folder, file_id, folder_of, id_at};
use crate::read::recording::Recording;
use crate::resolve::symbols::Symbols;
use crate::write::elf::Kind;
use crate::write::plan::PlannedFile;

pub const PREFIX: &str = "jitted-";
pub const IMAGE_NAME: &str = "jitted-code.so";
const LONGEST_NAME: usize =
    "jitted-0123456789abcdef/jitted-4294967295-pack-0123456789abcdef.so".len();
/// A subfolder's name depends on the run, so a second or third is already rare.
const MOST_SUBFOLDERS: u32 = 1000;

fn folder_name(hash: &[u8]) -> String {
    format!("{PREFIX}{}", hex::encode(&hash[..8]))
}

pub fn push_name(out: &mut Vec<u8>, pid: Pid, file: &PlannedFile, build_id: &BuildId) {
    // Writing to a vector cannot fail.
    let _ = match file.kind {
        Kind::Single { number } | Kind::Movable { number } | Kind::AnchoredSingle { number } => {
            write!(out, "{PREFIX}{pid}-{number}.so")
        }
        Kind::SourceView => write!(out, "{IMAGE_NAME}"),
        Kind::Pack | Kind::AnchoredPack(_) => {
            write!(out, "{PREFIX}{pid}-pack-{}.so", hex::encode(&build_id[..8]))
        }
    };
}

/// A folder that gets ELF files.
pub struct ElfFolder {
    pub number: usize,
    /// Absolute.
    pub path: PathBuf,
    /// Where in it the files go instead, if any of their names is taken there.
    pub subfolder: Option<String>,
}

impl ElfFolder {
    pub fn destination(&self) -> PathBuf {
        self.subfolder.as_ref().map_or_else(|| self.path.clone(), |name| self.path.join(name))
    }

    pub fn open(&self) -> io::Result<Folder> {
        let folder = Folder::open(&self.path)?;
        match &self.subfolder {
            Some(name) => folder.descend([name.as_ref()]),
            None => Ok(folder),
        }
    }

    /// Appends the start of a recorded path, up to the file's name.
    pub fn push_recorded(&self, out: &mut Vec<u8>, kind: &Kind) {
        // perf's `map__new` takes the first for text maps and rewrites the others for Android. For
        // /tmp/jitted-*, its `__report_module` tells libdw that the file is laid out as its own are.
        const SPECIAL: [&[u8]; 3] = [b"/tmp/perf-", b"/data/app-lib/", b"/system/lib/"];
        let start = out.len();
        out.extend_from_slice(self.path.as_os_str().as_bytes());
        if !out.ends_with(b"/") {
            out.push(b'/');
        }
        if let Some(name) = &self.subfolder {
            out.extend(name.bytes().chain(*b"/"));
        }
        let folder = &out[start..];
        if SPECIAL.iter().any(|special| folder.starts_with(special))
            || (kind.is_anchored() && (folder == b"/tmp/" || folder.starts_with(b"/tmp/jitted-")))
        {
            out.splice(start..start, *b"/.");
        }
    }
}

pub struct ElfFolders {
    folders: Vec<ElfFolder>,
    /// Only of the JIT files that a file is made from.
    by_jit_file: FxHashMap<JitFileId, usize>,
    /// Of the recording and of each collision so far. It names the next subfolder, so a run that is
    /// repeated finds its own again, and another run nearly always gets another.
    hasher: blake3::Hasher,
    subfolders_tried: u32,
}

impl ElfFolders {
    pub fn new(
        needed: BTreeSet<JitFileId>,
        symbols: &Symbols,
        recording: &Recording,
        options: &Options,
    ) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        let processes = &recording.processes;
        for number in [processes.first_time.0, processes.last_time.0, recording.samples] {
            hasher.update(&number.to_le_bytes());
        }
        let mut all = Self {
            folders: Vec::new(),
            by_jit_file: FxHashMap::default(),
            hasher,
            subfolders_tried: 0,
        };
        let mut known = IndexSet::new();
        for matched in needed {
            let path = symbols.by_jit_file[matched].file.path();
            let folder = match &options.elf_dir {
                Some(folder) => folder,
                // A path through /proc/PID/root lasts only as long as the process.
                None if path.starts_with("/proc") => recording.input.folder(),
                None => folder_of(path),
            };
            let (number, is_new) = known.insert_full(folder);
            if is_new {
                all.folders.push(prepare(folder, number)?);
            }
            all.by_jit_file.insert(matched, number);
        }
        Ok(all)
    }

    pub fn of(&self, matched: JitFileId) -> &ElfFolder {
        &self.folders[self.by_jit_file[&matched]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &ElfFolder> {
        self.folders.iter()
    }

    /// Sends all files to a new subfolder, since the name of the one with `build_id` is taken.
    pub fn use_subfolder(&mut self, build_id: &BuildId) -> Result<()> {
        while self.subfolders_tried < MOST_SUBFOLDERS {
            self.subfolders_tried += 1;
            let name = folder_name(self.hasher.update(build_id).finalize().as_bytes());
            if self.claim(&name)? {
                self.folders.iter_mut().for_each(|folder| folder.subfolder = Some(name.clone()));
                return Ok(());
            }
        }
        let cause = "holds other files under every name that the ELF files could have";
        Err(Error::refused(&self.folders[0].path, cause, ELF_DIR))
    }

    /// Whether every folder now has a subfolder `name` that is safe to use.
    fn claim(&self, name: &str) -> Result<bool> {
        for ElfFolder { path, .. } in &self.folders {
            let claimed = Folder::open(path).and_then(|folder| folder.claim_folder(name.as_ref()));
            if !claimed.map_err(|error| Error::writing(path, error, ELF_DIR))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn prepare(folder: &Path, number: usize) -> Result<ElfFolder> {
    let path = resolve(folder).map_err(|error| Error::writing(folder, error, ELF_DIR))?;
    if "/.".len() + path.as_os_str().len() + "/".len() + LONGEST_NAME >= PATH_MAX {
        let cause = format!("is too long a path: a recording has room for {PATH_MAX} bytes");
        let advice = format!("choose a folder with a shorter path with {ELF_DIR}");
        return Err(Error::new(ErrorKind::OverLimit, &path, &cause, &advice));
    }
    Ok(ElfFolder { number, path, subfolder: None })
}

/// Makes `folder` if need be, and finds its canonical path.
fn resolve(folder: &Path) -> io::Result<PathBuf> {
    let metadata = fs::metadata(folder).or_else(|_| {
        fs::create_dir_all(folder)?;
        fs::metadata(folder)
    })?;
    if !metadata.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    // The links in /proc can lead into another mount namespace, where their text means nothing.
    let id = file_id(&metadata);
    let is_same = |path: &PathBuf| id_at(path) == Some(id);
    let canonical = fs::canonicalize(folder).ok().filter(is_same);
    canonical.map_or_else(|| path::absolute(folder), Ok)
}
