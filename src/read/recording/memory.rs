//! What one process mapped, and when.

use std::ops::Range;

use crate::format::perf_data::side_band;
use crate::model::{MappedFileId, Moment, SharedId, Time};
use crate::util::{Probe, RangeIndex};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MappedFile {
    pub path: Vec<u8>,
    /// Only if the mapping states it.
    pub build_id: Option<Vec<u8>>,
}

impl MappedFile {
    pub fn name(&self) -> &[u8] {
        base_name(&self.path)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// Memory that a runtime can generate code in.
    Anonymous,
    File(MappedFileId),
    /// An ELF that an earlier injection wrote.
    Injected(MappedFileId),
}

#[derive(Clone)]
pub struct Mapping {
    pub moment: Moment,
    pub range: Range<u64>,
    pub backing: Backing,
    pub is_executable: bool,
    /// The memory that it shows, if other processes can map that too.
    pub shared: Option<SharedId>,
    /// Where it starts in its file or shared memory.
    pub offset: u64,
}

impl Mapping {
    /// `address` need not lie in the mapping.
    pub fn offset_of(&self, address: u64) -> u64 {
        self.offset.wrapping_add(address.wrapping_sub(self.range.start))
    }

    /// Whether perf found it there when it attached, so that nothing tells its age.
    pub fn predates_recording(&self) -> bool {
        self.moment.time == Time::START
    }

    pub fn file(&self) -> Option<MappedFileId> {
        match self.backing {
            Backing::Anonymous => None,
            Backing::File(file) | Backing::Injected(file) => Some(file),
        }
    }

    pub fn is_jit_memory(&self) -> bool {
        self.is_executable && self.backing == Backing::Anonymous
    }
}

pub(super) const DELETED: &[u8] = b" (deleted)";

pub(super) fn base_name(path: &[u8]) -> &[u8] {
    let path = path.strip_suffix(DELETED).unwrap_or(path);
    &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..]
}

pub fn is_dump_name(name: &[u8]) -> bool {
    name.starts_with(b"jit") && name.ends_with(b".dump")
}

pub(super) fn is_injected_name(name: &[u8]) -> bool {
    name.starts_with(b"jitted-") && name.ends_with(b".so")
}

/// No kernel reports an empty or wrapping user mapping, and perf can loop for ever when another is
/// added near one. But perf inject writes an empty one for a function without code.
pub(super) fn has_impossible_range(mapping: &side_band::Mapping) -> bool {
    mapping.start.checked_add(mapping.len).is_none()
        || mapping.len == 0 && !is_injected_name(base_name(mapping.path))
}

/// Runtimes that keep writing and executing apart map a nameless or deleted file twice.
pub(super) fn is_anonymous(mapping: &side_band::Mapping) -> bool {
    const PREFIXES: [&[u8]; 9] = [
        b"//anon",
        b"/dev/zero",
        b"/anon_hugepage",
        b"/SYSV",
        b"/memfd:",
        b"/dev/ashmem",
        b"[anon",
        b"[heap",
        b"[stack",
    ];
    let path = mapping.path;
    // The loader maps a deleted binary too, but privately.
    let is_scratch = mapping.is_shared
        && mapping.build_id.is_none()
        && path.ends_with(DELETED)
        && !is_dump_name(base_name(path));
    mapping.is_huge
        || path.is_empty()
        || is_scratch
        || PREFIXES.iter().any(|prefix| path.starts_with(prefix))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryKind {
    Unknown,
    File,
    JitMemory,
}

#[derive(Default)]
pub struct Memory {
    mappings: Vec<Mapping>,
    /// Of all mappings, files, and JIT memory. Boxed, since very many processes may map nothing.
    indexes: Option<Box<[RangeIndex<u32>; 3]>>,
    pub has_jit_memory: bool,
}

/// The mappings of one address before and after a moment.
#[derive(Default)]
pub struct View<'memory> {
    pub last: Option<&'memory Mapping>,
    pub last_file: Option<&'memory Mapping>,
    pub next: Option<&'memory Mapping>,
    pub next_file: Option<&'memory Mapping>,
}

impl Memory {
    pub(super) fn push(&mut self, mapping: Mapping) {
        self.mappings.push(mapping);
    }

    pub(super) fn pop(&mut self) {
        self.mappings.pop();
    }

    pub(super) fn finish(&mut self) {
        self.has_jit_memory = self.mappings.iter().any(Mapping::is_jit_memory);
        let index = |is_wanted: fn(&Mapping) -> bool| {
            let chosen = self.mappings.iter().enumerate().filter(|(_, mapping)| is_wanted(mapping));
            RangeIndex::new(chosen.map(|(id, mapping)| (id as u32, mapping.range.clone())))
        };
        let all = || {
            Box::new([
                index(|_| true),
                index(|mapping| mapping.file().is_some()),
                index(Mapping::is_jit_memory),
            ])
        };
        self.indexes = (!self.mappings.is_empty()).then(all);
    }

    /// In time order.
    pub fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    pub fn file_bounds(&self) -> &[u64] {
        self.indexes.as_deref().map_or(&[], |[_, files, _]| files.bounds())
    }

    /// What the address was at any time, with JIT memory taking precedence.
    pub fn kind(&self, probe: &Probe) -> MemoryKind {
        match self.indexes.as_deref() {
            Some([_, _, jit]) if jit.last(probe).is_some() => MemoryKind::JitMemory,
            Some([_, files, _]) if files.last(probe).is_some() => MemoryKind::File,
            _ => MemoryKind::Unknown,
        }
    }

    pub fn view(&self, probe: &Probe, moment: Moment) -> View<'_> {
        let Some([all, files, _]) = self.indexes.as_deref() else {
            return View::default();
        };
        let get = |id: Option<u32>| id.map(|id| &self.mappings[id as usize]);
        let happened = |id: u32| self.mappings[id as usize].moment <= moment;
        let any = all.around(probe, happened);
        let file = files.around(probe, happened);
        View {
            last: get(any.before),
            last_file: get(file.before),
            next: get(any.after),
            next_file: get(file.after),
        }
    }
}
