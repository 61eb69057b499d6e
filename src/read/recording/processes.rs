//! The processes of a recording. Each fork and exec begins a life, with its own memory.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::Memory;
use super::{Backing, MappedFile, Mapping, MemoryKind, memory};
use crate::format::perf_data::side_band::SideBand;
use crate::model::{LifeId, MappedFileId, Moment, Pid, Time};
use crate::util::{EVERYWHERE, limits, path_of, printable};

pub struct Life {
    pub pid: Pid,
    /// `None` if it began before the recording.
    pub born: Option<Moment>,
    /// When its main thread exited.
    pub exited: Option<Time>,
    /// When an exec or another process took its PID.
    pub replaced: Option<Time>,
    /// The life that forked it, at `born`.
    pub parent: Option<LifeId>,
    /// The life that its exec ended. perf goes on seeing that one's mappings.
    pub before_exec: Option<LifeId>,
    /// The oldest life that it descends from by forks alone.
    pub family: LifeId,
    pub command: Box<[u8]>,
    pub memory: Memory,
    /// Whether an earlier injection gave it, or the life that forked it, mappings.
    pub is_injected: bool,
}

impl fmt::Display for Life {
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
    pub life: LifeId,
    /// `None` if it was mapped before the recording began.
    pub time: Option<Time>,
    pub address: u64,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Processes {
    pub lives: IndexVec<LifeId, Life>,
    pub files: IndexVec<MappedFileId, MappedFile>,
    pub markers: Vec<Marker>,
    /// The earliest time of any record, and the latest.
    pub first_time: Time,
    pub last_time: Time,
    by_pid: FxHashMap<Pid, Vec<LifeId>>,
}

impl Processes {
    /// In the order of their births.
    pub fn lives_of(&self, pid: Pid) -> &[LifeId] {
        self.by_pid.get(&pid).map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub fn life_at(&self, pid: Pid, moment: Moment) -> Option<LifeId> {
        let lives = self.lives_of(pid);
        lives[..lives.partition_point(|&id| self.lives[id].born <= Some(moment))].last().copied()
    }

    pub fn is_injected(&self, pid: Pid) -> bool {
        self.lives_of(pid).iter().any(|&id| self.lives[id].is_injected)
    }

    /// Whether a life has JIT memory, of its own or inherited.
    pub fn has_jit_memory(&self, id: LifeId) -> bool {
        self.ancestry(id).any(|life| life.memory.has_jit_memory)
    }

    /// The names of a life's command and of the executable files that it maps.
    pub fn binaries(&self, id: LifeId) -> Vec<&[u8]> {
        let mappings = self.ancestry(id).flat_map(|life| life.memory.mappings().iter().take(1000));
        let files = mappings.filter(|mapping| mapping.is_executable).filter_map(Mapping::file);
        files.map(|file| self.files[file].name()).chain([&*self.lives[id].command]).collect()
    }

    /// A life at `moment`, then each ancestor at the moment of its fork.
    pub fn lineage(&self, id: LifeId, moment: Moment) -> impl Iterator<Item = (LifeId, Moment)> {
        let up = |&(id, _): &(LifeId, Moment)| self.lives[id].parent.zip(self.lives[id].born);
        std::iter::successors(Some((id, moment)), up).take(limits::ANCESTORS)
    }

    pub fn mapping_at(&self, id: LifeId, address: u64, moment: Moment) -> Option<&Mapping> {
        let view = |(id, moment): (LifeId, Moment)| {
            self.lives[id].memory.view(address, moment, &mut EVERYWHERE.clone()).last
        };
        self.lineage(id, moment).find_map(view)
    }

    /// A life, then each life that it descends from by forks.
    pub fn ancestry(&self, id: LifeId) -> impl Iterator<Item = &Life> {
        self.lineage(id, Moment::default()).map(|(id, _)| &self.lives[id])
    }

    /// What `address` ever was to a life or its ancestors.
    pub fn kind_at(&self, id: LifeId, address: u64) -> MemoryKind {
        self.ancestry(id)
            .map(|life| life.memory.kind_at(address))
            .max()
            .unwrap_or(MemoryKind::Unknown)
    }

    fn begin(&mut self, pid: Pid, born: Option<Moment>, parent: Option<LifeId>) -> LifeId {
        let id = self.lives.next_idx();
        let earlier = self.by_pid.entry(pid).or_default();
        let previous = earlier.last().copied();
        earlier.push(id);
        if let Some(previous) = previous {
            self.lives[previous].replaced = born.map(|born| born.time);
        }
        let forked = parent.map(|parent| &self.lives[parent]);
        self.lives.push(Life {
            pid,
            born,
            exited: None,
            replaced: None,
            parent,
            before_exec: previous.filter(|_| parent.is_none()),
            family: forked.map_or(id, |parent| parent.family),
            command: forked.map(|parent| parent.command.clone()).unwrap_or_default(),
            memory: Memory::default(),
            is_injected: forked.is_some_and(|parent| parent.is_injected),
        })
    }

    fn current(&mut self, pid: Pid) -> LifeId {
        self.lives_of(pid).last().copied().unwrap_or_else(|| self.begin(pid, None, None))
    }
}

enum Change {
    Fork { parent: Pid },
    Comm { name: Box<[u8]>, is_exec: bool },
    Exit,
    Map { range: Range<u64>, backing: Backing, is_executable: bool, offset: u64 },
}

/// Process records in file order, which is not their order in time.
#[derive(Default)]
pub struct Journal {
    changes: Vec<(Moment, Pid, Change)>,
    files: FxHashMap<MappedFile, MappedFileId>,
    path_bytes: usize,
    sampled: FxHashSet<Pid>,
    last_sampled: Option<Pid>,
}

impl Journal {
    /// A measure of the memory held, in ordinary records.
    #[inline]
    pub fn weight(&self) -> u64 {
        (self.changes.len() + self.sampled.len() + self.path_bytes / 256) as u64
    }

    #[inline]
    pub fn note_sampled(&mut self, pid: Option<Pid>) {
        if std::mem::replace(&mut self.last_sampled, pid) != pid {
            self.sampled.extend(pid);
        }
    }

    pub fn note(&mut self, record: SideBand, moment: Moment) {
        let (pid, change) = match record {
            SideBand::Fork { pid, parent, is_synthesized: false, .. } => {
                (pid, Change::Fork { parent: Pid(parent) })
            }
            SideBand::Comm { pid, tid, name, is_exec } if pid == tid => {
                (pid, Change::Comm { name: name[..name.len().min(32)].into(), is_exec })
            }
            SideBand::Exit { pid, tid, .. } if pid == tid => (pid, Change::Exit),
            SideBand::Mapping(mapping) if mapping.len > 0 && mapping.start < u64::MAX => {
                let backing = if memory::is_anonymous(&mapping) {
                    Backing::Anonymous
                } else {
                    let file = MappedFile {
                        path: mapping.path.to_vec(),
                        build_id: mapping.build_id.map(<[u8]>::to_vec),
                    };
                    let is_injected = memory::is_injected_name(file.name());
                    let next = MappedFileId::new(self.files.len());
                    let id = *self.files.entry(file).or_insert(next);
                    self.path_bytes += if id == next { mapping.path.len() } else { 0 };
                    if is_injected { Backing::Injected(id) } else { Backing::File(id) }
                };
                let range = mapping.start..mapping.start.saturating_add(mapping.len);
                (mapping.pid, Change::Map { range, backing, is_executable: mapping.is_executable, offset: mapping.offset })
            }
            _ => return,
        };
        self.changes.push((moment, Pid(pid), change));
    }

    pub fn replay(mut self, first_time: Time, last_time: Time) -> Processes {
        let mut files: Vec<_> = self.files.into_iter().collect();
        files.sort_unstable_by_key(|(_, id)| *id);
        let files = files.into_iter().map(|(file, _)| file).collect();
        let mut all = Processes { files, first_time, last_time, ..Processes::default() };
        let mut marked = FxHashSet::default();
        self.changes.sort_unstable_by_key(|(moment, ..)| *moment);
        for (moment, pid, change) in self.changes {
            let id = match change {
                Change::Fork { parent } => {
                    let parent = all.current(parent);
                    all.begin(pid, Some(moment), Some(parent))
                }
                Change::Comm { is_exec: true, .. } => all.begin(pid, Some(moment), None),
                _ => all.current(pid),
            };
            let life = &mut all.lives[id];
            match change {
                Change::Fork { .. } => {}
                Change::Comm { name, .. } => life.command = name,
                Change::Exit => life.exited = Some(moment.time),
                Change::Map { range, backing, is_executable, offset } => {
                    let address = range.start;
                    life.is_injected |= matches!(backing, Backing::Injected(_));
                    life.memory.push(Mapping { moment, range, backing, is_executable, offset });
                    let Backing::File(file) = backing else { continue };
                    let name = all.files[file].name();
                    let is_marker =
                        memory::is_dump_name(name) || is_executable && name.ends_with(b".dump");
                    if is_marker && marked.insert((id, file)) {
                        let path = &all.files[file].path;
                        let path =
                            path_of(path.strip_suffix(memory::DELETED).unwrap_or(path)).into();
                        let time = Some(moment.time).filter(|&time| time != Time::START);
                        all.markers.push(Marker { life: id, time, address, path });
                    }
                }
            }
        }
        let mut sampled: Vec<Pid> = self.sampled.into_iter().collect();
        sampled.sort_unstable();
        for pid in sampled {
            all.current(pid);
        }
        all.lives.iter_mut().for_each(|life| life.memory.finish());
        all
    }
}
