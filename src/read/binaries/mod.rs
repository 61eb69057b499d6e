//! The native binaries that a recording's processes mapped, as far as this machine has them.

mod binary;
mod cache;
pub mod kernel;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use binary::Binary;
pub use cache::{below_root, link_of, usual_caches};
use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use crate::api::Options;
use crate::format::perf_data::feature;
use crate::model::MappedFileId;
use crate::os::{Mapped, open_regular};
use crate::read::recording::{Backing, Mapping, Recording};
use crate::util::path_of;

/// Opens each binary when it is first asked for, so that making this costs next to nothing.
pub struct Binaries<'run> {
    recording: &'run Recording<'run>,
    given_cache: Option<PathBuf>,
    caches: OnceLock<Vec<PathBuf>>,
    /// The header's ids by path. A path has several if its file was replaced during the recording.
    listed: FxHashMap<&'run [u8], Vec<&'run [u8]>>,
    opened: IndexVec<MappedFileId, OnceLock<Option<Box<Binary>>>>,
    may_be_native: IndexVec<MappedFileId, OnceLock<bool>>,
}

/// A byte of a native binary.
#[derive(Clone, Copy)]
pub struct Place<'run> {
    pub file: MappedFileId,
    pub binary: &'run Binary,
    /// Where it lies in the file.
    pub offset: u64,
    /// The address that the file's symbols and CFI give to it.
    pub linked_address: u64,
}

impl<'run> Binaries<'run> {
    pub fn new(recording: &'run Recording<'run>, options: &Options) -> Self {
        Self {
            recording,
            given_cache: options.buildid_dir.clone(),
            caches: OnceLock::new(),
            listed: ids_by_path(recording),
            opened: recording.processes.files.iter().map(|_| OnceLock::new()).collect(),
            may_be_native: recording.processes.files.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    /// The very file that was mapped, from its path or a build-id cache. The vdso is one too.
    pub fn get(&self, file: MappedFileId) -> Option<&Binary> {
        self.opened[file].get_or_init(|| self.open(file).map(Box::new)).as_deref()
    }

    /// What `address` is in `mapping`, if that is of a binary at hand.
    pub fn place(&self, mapping: &Mapping, address: u64) -> Option<Place<'_>> {
        let Backing::File(file) = mapping.backing else { return None };
        let binary = self.get(file)?;
        let offset = mapping.offset_of(address);
        Some(Place { file, binary, offset, linked_address: binary.linked_address(offset)? })
    }

    /// The separate file with the symbols of `file`, if one is installed.
    pub fn debug_file(&self, file: MappedFileId) -> Option<Mapped> {
        let path = path_of(&self.recording.processes.files[file].path);
        Some(self.get(file)?.debug_file(path, self.caches())?.0)
    }

    /// Whether `file` is an ELF file, as opposed to another that a runtime runs code in.
    pub fn is_native(&self, file: MappedFileId) -> bool {
        let path = path_of(&self.recording.processes.files[file].path);
        !self.build_ids(file).is_empty() || Binary::find(path, None, &[]).is_ok()
    }

    /// False only if `file` is at hand and no ELF file, as .NET's precompiled assemblies are.
    pub fn may_be_native(&self, file: MappedFileId) -> bool {
        let path = path_of(&self.recording.processes.files[file].path);
        *self.may_be_native[file]
            .get_or_init(|| self.is_native(file) || open_regular(path).is_err())
    }

    fn open(&self, file: MappedFileId) -> Option<Binary> {
        let path = path_of(&self.recording.processes.files[file].path);
        match self.build_ids(file)[..] {
            [id] if kernel::cache_leaf(path).is_some() => {
                Binary::of(kernel::find(path, id, self.caches())?, Some(id)).ok()
            }
            [id] => Binary::find(path, Some(id), self.caches()).ok(),
            [] if path == Path::new(kernel::VDSO) => kernel::unlisted_vdso(&self.recording.header),
            [] if path.is_absolute() => {
                // perf lists only the binaries that it saw samples in. For the others, all that
                // tells of a rebuild is the file's age.
                let binary = Binary::find(path, None, &[]).ok()?;
                (binary.file.modified() <= self.recording.input.main.modified()).then_some(binary)
            }
            _ => None,
        }
    }

    fn build_ids(&self, file: MappedFileId) -> Vec<&'run [u8]> {
        let file = &self.recording.processes.files[file];
        match file.build_id.as_deref() {
            Some(id) if is_real(id) => vec![id],
            _ => self.listed.get(&*file.path).cloned().unwrap_or_default(),
        }
    }

    fn caches(&self) -> &[PathBuf] {
        self.caches.get_or_init(|| self.given_cache.iter().cloned().chain(usual_caches()).collect())
    }
}

/// Two ids are enough to show that a path is ambiguous.
fn ids_by_path<'run>(recording: &Recording<'run>) -> FxHashMap<&'run [u8], Vec<&'run [u8]>> {
    let mut listed: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (path, id) in listed_build_ids(recording) {
        let ids = listed.entry(path).or_default();
        if ids.len() < 2 && !ids.contains(&id) {
            ids.push(id);
        }
    }
    listed
}

/// Each path in the header's table, with its build id.
pub fn listed_build_ids<'run>(
    recording: &Recording<'run>,
) -> impl Iterator<Item = (&'run [u8], &'run [u8])> {
    let endian = recording.header.endian;
    let table = recording.header.feature(feature::BUILD_ID).unwrap_or_default();
    feature::build_id_entries(table, endian)
        .filter_map(move |entry| feature::build_id_entry(entry, endian))
        .filter(|(_, id)| is_real(id))
}

/// perf writes zeros for a file that has no id.
pub fn is_real(build_id: &[u8]) -> bool {
    build_id.len() > 1 && build_id.iter().any(|&byte| byte != 0)
}
