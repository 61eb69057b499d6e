//! The processes of a recording. Each fork and exec begins a process image, with its own memory.

use std::fmt;
use std::path::PathBuf;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::memory::Memory;
use super::{MappedFile, Mapping, MemoryKind, MovedText};
use crate::format::perf_data::side_band::Inode;
use crate::model::{ImageId, MappedFileId, Moment, Pid, Time};
use crate::util::{Probe, limits, printable};

pub struct ProcessImage {
    pub pid: Pid,
    /// `None` if it began before the recording.
    pub born: Option<Moment>,
    /// When its main thread exited.
    pub exited: Option<Time>,
    /// When an exec or another process took its PID.
    pub replaced: Option<Time>,
    /// The image that forked it, at `born`.
    pub parent: Option<ImageId>,
    /// The parent that perf found it to have, if it began before the recording.
    pub early_parent: Option<Pid>,
    /// The image that its exec ended. perf goes on seeing that one's mappings.
    pub before_exec: Option<ImageId>,
    /// The oldest image that it descends from by forks alone.
    pub fork_tree: ImageId,
    pub command: Box<[u8]>,
    /// Its program, as opposed to its libraries.
    pub executable: Option<MappedFileId>,
    pub memory: Memory,
    /// Whether its process had a second thread. Only a PID's first image is told.
    pub has_threads: bool,
    pub has_forked: bool,
    /// Whether it is a fork tree's oldest image, and some process of the fork tree outlives the recording.
    pub(super) has_survivors: bool,
    /// Whether an earlier injection gave it, or the image that forked it, mappings.
    pub is_injected: bool,
}

impl ProcessImage {
    /// The image that forked it, or that its exec ended.
    pub fn predecessor(&self) -> Option<ImageId> {
        self.parent.or(self.before_exec)
    }

    /// Whether the recording tells nothing of how it began or what it had mapped by then. The later
    /// pieces of `--switch-output` show a command's children so: see `record__synthesize_workload`.
    pub fn is_undescribed(&self) -> bool {
        let has_start = self.memory.mappings().first().is_some_and(Mapping::predates_recording);
        let is_process = (1..u32::MAX).contains(&self.pid.0);
        self.born.is_none() && self.command.is_empty() && !has_start && is_process
    }
}

impl fmt::Display for ProcessImage {
    /// Such as "process 12 (node)".
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.command {
            b"" => write!(out, "process {}", self.pid),
            command => write!(out, "process {} ({})", self.pid, printable(command)),
        }
    }
}

/// A mapping of a jitdump, which tells where the dump was.
pub struct Marker {
    pub image: ImageId,
    /// `None` if it was mapped before the recording began.
    pub time: Option<Time>,
    pub address: u64,
    pub inode: Option<Inode>,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Processes {
    pub images: IndexVec<ImageId, ProcessImage>,
    pub files: IndexVec<MappedFileId, MappedFile>,
    pub markers: Vec<Marker>,
    pub moved_text: Vec<MovedText>,
    /// The earliest time of any record, and the latest.
    pub first_time: Time,
    pub last_time: Time,
    by_pid: FxHashMap<Pid, Vec<ImageId>>,
    /// Each thread but the main ones, with its process. Sorted.
    pub(super) threads: Vec<(Pid, Pid)>,
}

impl Processes {
    /// In the order of their births.
    pub fn images_of(&self, pid: Pid) -> &[ImageId] {
        self.by_pid.get(&pid).map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub fn image_at(&self, pid: Pid, moment: Moment) -> Option<ImageId> {
        let images = self.images_of(pid);
        images[..images.partition_point(|&id| self.images[id].born <= Some(moment))].last().copied()
    }

    /// The processes that had a thread with this id, as their main one or not.
    pub fn with_thread(&self, tid: Pid) -> impl Iterator<Item = Pid> {
        let first = self.threads.partition_point(|&(thread, _)| thread < tid);
        let others = self.threads[first..].iter().take_while(move |(thread, _)| *thread == tid);
        let main = (!self.images_of(tid).is_empty()).then_some(tid);
        main.into_iter().chain(others.map(|&(_, pid)| pid))
    }

    /// Whether its process, and every fork that could hold its files open, ended in the recording.
    pub fn has_ended(&self, id: ImageId) -> bool {
        let image = &self.images[id];
        let last = self.images_of(image.pid).last();
        !self.images[image.fork_tree].has_survivors
            && last.is_some_and(|&last| self.images[last].exited.is_some())
    }

    pub fn is_injected(&self, pid: Pid) -> bool {
        self.images_of(pid).iter().any(|&id| self.images[id].is_injected)
    }

    /// Whether a process image has JIT memory, of its own or inherited.
    pub fn has_jit_memory(&self, id: ImageId) -> bool {
        self.ancestry(id).any(|image| image.memory.has_jit_memory)
    }

    /// The names of a process image's command and of the executable files that it maps.
    pub fn binaries(&self, id: ImageId) -> Vec<&[u8]> {
        let mappings =
            self.ancestry(id).flat_map(|image| image.memory.mappings().iter().take(1000));
        let files = mappings.filter(|mapping| mapping.is_executable).filter_map(Mapping::file);
        files.map(|file| self.files[file].name()).chain([&*self.images[id].command]).collect()
    }

    /// A process image at `moment`, then each ancestor at the moment of its fork.
    pub fn lineage(&self, id: ImageId, moment: Moment) -> impl Iterator<Item = (ImageId, Moment)> {
        let up = |&(id, _): &(ImageId, Moment)| self.images[id].parent.zip(self.images[id].born);
        std::iter::successors(Some((id, moment)), up).take(limits::ANCESTORS)
    }

    pub fn mapping_at(&self, id: ImageId, address: u64, moment: Moment) -> Option<&Mapping> {
        self.mapping_around(id, &Probe::at(address), moment)
    }

    pub fn mapping_around(&self, id: ImageId, probe: &Probe, moment: Moment) -> Option<&Mapping> {
        self.lineage(id, moment).find_map(|(id, at)| self.images[id].memory.view(probe, at).last)
    }

    /// A process image, then each image that it descends from by forks.
    pub fn ancestry(&self, id: ImageId) -> impl Iterator<Item = &ProcessImage> {
        self.lineage(id, Moment::default()).map(|(id, _)| &self.images[id])
    }

    /// What `address` ever was to a process image or its ancestors.
    pub fn kind_at(&self, id: ImageId, address: u64) -> MemoryKind {
        self.kind_around(id, &Probe::at(address))
    }

    pub fn kind_around(&self, id: ImageId, probe: &Probe) -> MemoryKind {
        self.ancestry(id).map(|image| image.memory.kind(probe)).max().unwrap_or(MemoryKind::Unknown)
    }

    pub(super) fn begin(
        &mut self,
        pid: Pid,
        born: Option<Moment>,
        parent: Option<ImageId>,
    ) -> ImageId {
        let id = self.images.next_idx();
        let earlier = self.by_pid.entry(pid).or_default();
        let previous = earlier.last().copied();
        earlier.push(id);
        if let Some(previous) = previous {
            self.images[previous].replaced = born.map(|born| born.time);
        }
        if let Some(parent) = parent {
            self.images[parent].has_forked = true;
        }
        let forked = parent.map(|parent| &self.images[parent]);
        self.images.push(ProcessImage {
            pid,
            born,
            exited: None,
            replaced: None,
            parent,
            before_exec: if parent.is_none() { previous } else { None },
            fork_tree: forked.map_or(id, |parent| parent.fork_tree),
            command: forked.map(|parent| parent.command.clone()).unwrap_or_default(),
            executable: forked.and_then(|parent| parent.executable),
            memory: Memory::default(),
            early_parent: None,
            has_threads: false,
            has_forked: false,
            has_survivors: false,
            is_injected: forked.is_some_and(|parent| parent.is_injected),
        })
    }

    /// Completes the images, after the last record.
    pub(super) fn finish(&mut self) {
        self.threads.sort_unstable();
        for (_, pid) in &self.threads {
            if let Some(&id) = self.by_pid.get(pid).and_then(|images| images.first()) {
                self.images[id].has_threads = true;
            }
        }
        for id in self.images.indices() {
            let image = &mut self.images[id];
            image.memory.finish();
            let survives = image.exited.or(image.replaced).is_none();
            let fork_tree = image.fork_tree;
            self.images[fork_tree].has_survivors |= survives;
        }
    }

    pub(super) fn current(&mut self, pid: Pid) -> ImageId {
        self.images_of(pid).last().copied().unwrap_or_else(|| self.begin(pid, None, None))
    }
}
