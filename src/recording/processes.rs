//! The processes of a recording. Each fork and exec begins a life, with its own memory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::{self, Memory};
use super::{Backing, Ground, MappedFile, Mapping, Moment};
use crate::format::perf_data::side_band::SideBand;
use crate::limits;
use crate::ranges::EVERYWHERE;

pub type LifeId = u32;

#[derive(Default)]
pub struct Life {
    pub pid: u32,
    /// `None` if it began before the recording.
    pub born: Option<Moment>,
    /// When its main thread exited.
    pub exited: Option<u64>,
    /// When an exec or another process took its PID.
    pub replaced: Option<u64>,
    /// The life that forked it, at `born`.
    pub parent: Option<LifeId>,
    /// The life that its exec ended. perf goes on seeing that one's mappings.
    pub before_exec: Option<LifeId>,
    family: LifeId,
    pub command: Box<[u8]>,
    pub memory: Memory,
    /// Whether an earlier injection gave it, or the life that forked it, mappings.
    pub is_injected: bool,
}

/// A mapping of a jitdump, which tells where the dump was.
pub struct Marker {
    pub life: LifeId,
    /// 0 if it was mapped before the recording began.
    pub time: u64,
    pub address: u64,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Processes {
    pub lives: Vec<Life>,
    pub files: Vec<MappedFile>,
    pub markers: Vec<Marker>,
    by_pid: FxHashMap<u32, Vec<LifeId>>,
}

impl Processes {
    pub fn life(&self, id: LifeId) -> &Life {
        &self.lives[id as usize]
    }

    /// In the order of their births.
    pub fn lives_of(&self, pid: u32) -> &[LifeId] {
        self.by_pid.get(&pid).map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub fn life_at(&self, pid: u32, moment: Moment) -> Option<LifeId> {
        let lives = self.lives_of(pid);
        lives[..lives.partition_point(|&id| self.life(id).born <= Some(moment))].last().copied()
    }

    /// The oldest life that this one descends from by forks alone.
    pub fn family(&self, id: LifeId) -> LifeId {
        self.life(id).family
    }

    pub fn file_bounds(&self, id: LifeId) -> &[u64] {
        self.life(id).memory.file_bounds()
    }

    /// A life at `moment`, then each ancestor at the moment of its fork.
    pub fn lineage(&self, id: LifeId, moment: Moment) -> impl Iterator<Item = (LifeId, Moment)> {
        let up = |&(id, _): &(LifeId, Moment)| self.life(id).parent.zip(self.life(id).born);
        std::iter::successors(Some((id, moment)), up).take(limits::ANCESTORS)
    }

    pub fn mapping_at(&self, id: LifeId, address: u64, moment: Moment) -> Option<&Mapping> {
        let view =
            |(id, moment)| self.life(id).memory.view(address, moment, &mut EVERYWHERE.clone()).last;
        self.lineage(id, moment).find_map(view)
    }

    /// A life, then each life that it descends from by forks.
    pub fn ancestry(&self, id: LifeId) -> impl Iterator<Item = &Life> {
        self.lineage(id, Moment::default()).map(|(id, _)| self.life(id))
    }

    /// What `address` ever was to a life or its ancestors.
    pub fn ground(&self, id: LifeId, address: u64) -> Ground {
        self.ancestry(id).map(|life| life.memory.ground(address)).max().unwrap_or(Ground::Unknown)
    }

    fn begin(&mut self, life: Life) -> LifeId {
        let id = self.lives.len() as LifeId;
        let earlier = self.by_pid.entry(life.pid).or_default();
        if let Some(&last) = earlier.last() {
            self.lives[last as usize].replaced = life.born.map(|born| born.time);
        }
        earlier.push(id);
        let parent = life.parent.map(|parent| self.life(parent));
        let (family, is_injected) =
            parent.map_or((id, false), |parent| (parent.family, parent.is_injected));
        self.lives.push(Life { family, is_injected, ..life });
        id
    }

    fn current(&mut self, pid: u32) -> LifeId {
        self.lives_of(pid)
            .last()
            .copied()
            .unwrap_or_else(|| self.begin(Life { pid, ..Life::default() }))
    }
}

enum Entry {
    Fork { parent: u32 },
    Comm { name: Box<[u8]>, is_exec: bool },
    Exit,
    Map { start: u64, end: u64, backing: Backing, is_executable: bool },
}

/// Process records in file order, which is not their order in time.
#[derive(Default)]
pub(super) struct Journal {
    entries: Vec<(Moment, u32, Entry)>,
    files: FxHashMap<MappedFile, u32>,
    path_bytes: usize,
    sampled: FxHashSet<u32>,
    last_sampled: Option<u32>,
}

impl Journal {
    /// A measure of the memory held, in ordinary records.
    #[inline]
    pub fn weight(&self) -> u64 {
        (self.entries.len() + self.sampled.len() + self.path_bytes / 256) as u64
    }

    #[inline]
    pub fn note_sampled(&mut self, pid: Option<u32>) {
        if std::mem::replace(&mut self.last_sampled, pid) != pid {
            self.sampled.extend(pid);
        }
    }

    pub fn note(&mut self, record: SideBand, moment: Moment) {
        let (pid, entry) = match record {
            SideBand::Fork { pid, parent, is_synthesized: false, .. } => {
                (pid, Entry::Fork { parent })
            }
            SideBand::Comm { pid, tid, name, is_exec } if pid == tid => {
                (pid, Entry::Comm { name: name[..name.len().min(32)].into(), is_exec })
            }
            SideBand::Exit { pid, tid, .. } if pid == tid => (pid, Entry::Exit),
            SideBand::Mapping(mapping) if mapping.len > 0 && mapping.start < u64::MAX => {
                let backing = if memory::is_anonymous(&mapping) {
                    Backing::Anonymous
                } else {
                    let file = MappedFile {
                        path: mapping.path.to_vec(),
                        build_id: mapping.build_id.map(<[u8]>::to_vec),
                    };
                    let (is_injected, next) =
                        (memory::is_injected_name(file.name()), self.files.len() as u32);
                    let id = *self.files.entry(file).or_insert(next);
                    self.path_bytes += if id == next { mapping.path.len() } else { 0 };
                    if is_injected { Backing::Injected(id) } else { Backing::File(id) }
                };
                let (start, end) = (mapping.start, mapping.start.saturating_add(mapping.len));
                (
                    mapping.pid,
                    Entry::Map { start, end, backing, is_executable: mapping.is_executable },
                )
            }
            _ => return,
        };
        self.entries.push((moment, pid, entry));
    }

    pub fn replay(mut self) -> Processes {
        let mut files: Vec<_> = self.files.into_iter().collect();
        files.sort_unstable_by_key(|(_, id)| *id);
        let mut all = Processes {
            files: files.into_iter().map(|(file, _)| file).collect(),
            ..Processes::default()
        };
        let mut marked = FxHashSet::default();
        self.entries.sort_unstable_by_key(|(moment, ..)| *moment);
        for (moment, pid, entry) in self.entries {
            let id = match entry {
                Entry::Fork { parent } => {
                    let parent = all.current(parent);
                    let command = all.life(parent).command.clone();
                    all.begin(Life {
                        pid,
                        born: Some(moment),
                        parent: Some(parent),
                        command,
                        ..Life::default()
                    })
                }
                Entry::Comm { is_exec: true, .. } => {
                    let before_exec = all.lives_of(pid).last().copied();
                    all.begin(Life { pid, born: Some(moment), before_exec, ..Life::default() })
                }
                _ => all.current(pid),
            };
            let life = &mut all.lives[id as usize];
            match entry {
                Entry::Fork { .. } => {}
                Entry::Comm { name, .. } => life.command = name,
                Entry::Exit => life.exited = Some(moment.time),
                Entry::Map { start, end, backing, is_executable } => {
                    life.is_injected |= matches!(backing, Backing::Injected(_));
                    life.memory.push(Mapping { moment, range: start..end, backing, is_executable });
                    let Backing::File(file) = backing else { continue };
                    let (name, path) =
                        (all.files[file as usize].name(), &all.files[file as usize].path);
                    let is_marker =
                        memory::is_dump_name(name) || is_executable && name.ends_with(b".dump");
                    if is_marker && marked.insert((id, file)) {
                        let path =
                            OsStr::from_bytes(path.strip_suffix(memory::DELETED).unwrap_or(path))
                                .into();
                        all.markers.push(Marker {
                            life: id,
                            time: moment.time,
                            address: start,
                            path,
                        });
                    }
                }
            }
        }
        let mut sampled: Vec<u32> = self.sampled.into_iter().collect();
        sampled.sort_unstable();
        for pid in sampled {
            all.current(pid);
        }
        all.lives.iter_mut().for_each(|life| life.memory.finish());
        all
    }
}
