//! Finds the very file that was recorded, and its debug data, on this machine.

use std::ops::Range;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSegment};

use super::{below_root, link_of};
use crate::api::{ErrorKind, Result};
use crate::os::{Mapped, folder_of};
use crate::util::path_of;

/// Where distributions keep separate debug files.
const DEBUG_ROOT: &str = "/usr/lib/debug";
/// The most of a build id that a recording holds.
const ID_SIZE: usize = 20;
const MOST_SEGMENTS: usize = 64;

pub struct Binary {
    pub file: Mapped,
    pub build_id: Option<Vec<u8>>,
    debug_link: Option<PathBuf>,
    segments: Vec<Segment>,
}

/// The bytes of a file that are loaded, and the address that they were linked for.
struct Segment {
    offsets: Range<u64>,
    address: u64,
}

impl Binary {
    /// Opens an ELF that has `wanted` as its build id, or says why this is not one. A recording can
    /// name any file, and nothing but an ELF may be carried off on its word.
    fn open(path: &Path, wanted: Option<&[u8]>) -> Result<Self, String> {
        let file = Mapped::open(path).map_err(|error| match error.kind() {
            ErrorKind::WrongFormat => "is not a regular file",
            _ if path.try_exists().is_ok_and(|exists| !exists) => "was not found",
            _ => "cannot be read",
        })?;
        Self::of(file, wanted)
    }

    pub fn of(file: Mapped, wanted: Option<&[u8]>) -> Result<Self, String> {
        let elf = object::File::parse(&*file).map_err(|_| "is not an ELF file")?;
        let build_id = elf.build_id().ok().flatten().filter(|id| id.len() > 1);
        let build_id = build_id.map(|id| id[..id.len().min(ID_SIZE)].to_vec());
        let debug_link = elf.gnu_debuglink().ok().flatten();
        let debug_link = debug_link.and_then(|(name, _)| path_of(name).file_name());
        let debug_link = debug_link.map(PathBuf::from);
        let segments = elf.segments().take(MOST_SEGMENTS).map(|segment| {
            let (offset, len) = segment.file_range();
            Segment { offsets: offset..offset.saturating_add(len), address: segment.address() }
        });
        let segments = segments.collect();
        match wanted {
            Some(wanted) if !build_id.as_ref().is_some_and(|id| is_same_id(id, wanted)) => {
                let found = build_id.map_or("none".to_owned(), |id| hex::encode(&id));
                Err(format!(
                    "has changed: its build id is {found}, but {} was recorded",
                    hex::encode(wanted)
                ))
            }
            _ => Ok(Self { file, build_id, debug_link, segments }),
        }
    }

    /// The file at `path` if it is still the recorded one, else its copy in a cache.
    pub fn find(path: &Path, wanted: Option<&[u8]>, caches: &[PathBuf]) -> Result<Self, String> {
        Self::open(path, wanted)
            .or_else(|reason| wanted.and_then(|id| Self::cached(id, "elf", caches)).ok_or(reason))
    }

    pub fn cached(build_id: &[u8], leaf: &str, caches: &[PathBuf]) -> Option<Self> {
        cached_paths(build_id, leaf, caches).find_map(|path| Self::open(&path, Some(build_id)).ok())
    }

    /// The address that the file's symbols and CFI give to the byte at `offset`.
    pub fn linked_address(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.offsets.contains(&offset))?;
        segment.address.checked_add(offset - segment.offsets.start)
    }

    /// The separate debug file of this binary, which was recorded at `path`, and the place below a
    /// symfs root where perf looks for it.
    pub fn debug_file(&self, path: &Path, caches: &[PathBuf]) -> Option<(Mapped, PathBuf)> {
        let build_id = self.build_id.as_deref()?;
        let with_ending = |path: PathBuf| {
            let mut path = path.into_os_string();
            path.push(".debug");
            PathBuf::from(path)
        };
        let by_id = with_ending(Path::new(DEBUG_ROOT).join(link_of(build_id)));
        let mirrored = Path::new(DEBUG_ROOT).join(below_root(path));
        let linked = self.debug_link.iter().flat_map(|name| {
            let beside = folder_of(path);
            [beside.join(name), beside.join(".debug").join(name), folder_of(&mirrored).join(name)]
        });
        let cached = caches.iter().map(|cache| cache.join(link_of(build_id)).join("debug"));
        let debug = [by_id.clone(), with_ending(mirrored.clone()), mirrored.clone()]
            .into_iter()
            .chain(linked)
            .chain(cached)
            .filter_map(|path| Self::open(&path, Some(build_id)).ok())
            .find(|debug| debug.file.id() != self.file.id())?;
        Some((debug.file, by_id))
    }
}

/// Where the caches would hold a file. Old versions of perf link to the file, not to its folder.
fn cached_paths(build_id: &[u8], leaf: &str, caches: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let links = caches.iter().map(move |cache| cache.join(link_of(build_id)));
    links.flat_map(move |link| [link.join(leaf), link])
}

/// Old recordings pad a short id with zeros.
fn is_same_id(found: &[u8], recorded: &[u8]) -> bool {
    recorded.strip_prefix(found).is_some_and(|padding| padding.iter().all(|&byte| byte == 0))
}
