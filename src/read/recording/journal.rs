//! Collects a recording's process records, and replays them in order of time.

use std::hash::BuildHasher;
use std::path::PathBuf;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::moved_text::TextMoves;
use super::{Backing, MappedFile, Mapping, Marker, Processes, memory};
use crate::format::perf_data::side_band;
use crate::format::perf_data::side_band::{Inode, SideBand};
use crate::model::{ImageId, MappedFileId, Moment, Pid, SharedId, Time};
use crate::util::{limits, path_of};

enum Change {
    Fork {
        parent: Pid,
    },
    /// A fork from before the recording.
    EarlyFork {
        parent: Pid,
    },
    Comm {
        name: Box<[u8]>,
        is_exec: bool,
    },
    Exit,
    Map(Area),
}

/// A mapping, as far as its own record tells.
struct Area {
    start: u64,
    end: u64,
    offset: u64,
    backing: Backing,
    is_executable: bool,
    sharing: Sharing,
}

#[derive(Clone, Copy)]
enum Sharing {
    Private,
    Known(SharedId),
    /// Without an inode, it is known to be shared only with forks, at the same address.
    WithForks,
}

#[derive(PartialEq, Eq, Hash)]
enum SharedName {
    /// With a hash of the path, since the numbers of deleted files are used again.
    Inode(Inode, u64),
    ForkTree(ImageId),
}

#[derive(Default)]
struct SharedNames(FxHashMap<SharedName, SharedId>);

impl SharedNames {
    fn id(&mut self, name: SharedName) -> SharedId {
        let next = SharedId::new(self.0.len());
        *self.0.entry(name).or_insert(next)
    }
}

/// Process records in file order, which is not their order in time.
#[derive(Default)]
pub struct Journal {
    changes: Vec<(Moment, Pid, Change)>,
    files: FxHashMap<MappedFile, MappedFileId>,
    shared: SharedNames,
    /// Of the dumps that each process mapped.
    inodes: FxHashMap<(Pid, MappedFileId), Inode>,
    threads: FxHashSet<(Pid, Pid)>,
    /// Of every process that any record names.
    pids: FxHashSet<Pid>,
    last_sampled: Option<Pid>,
    weight: u64,
}

impl Journal {
    /// A measure of the memory held, in mappings.
    #[inline]
    pub fn weight(&self) -> u64 {
        self.weight
    }

    #[inline]
    pub fn note_sampled(&mut self, pid: Option<Pid>) {
        if std::mem::replace(&mut self.last_sampled, pid) != pid
            && pid.is_some_and(|pid| self.pids.insert(pid))
        {
            self.weight += limits::PROCESS_WEIGHT;
        }
    }

    pub fn note(&mut self, record: SideBand, moment: Moment) {
        let (pid, change) = match record {
            SideBand::Fork { pid, parent, is_synthesized: false } => {
                (pid, Change::Fork { parent: Pid(parent) })
            }
            SideBand::Fork { pid, parent, .. } => (pid, Change::EarlyFork { parent: Pid(parent) }),
            SideBand::Comm { pid, tid, name, is_exec } if pid == tid => {
                (pid, Change::Comm { name: name[..name.len().min(32)].into(), is_exec })
            }
            SideBand::Comm { pid, tid, .. } | SideBand::Thread { pid, tid } => {
                self.weight += u64::from(self.threads.insert((Pid(tid), Pid(pid))));
                return;
            }
            SideBand::Exit { pid, tid } if pid == tid => (pid, Change::Exit),
            SideBand::Mapping(mapping) if mapping.len > 0 && mapping.start < u64::MAX => {
                (mapping.pid, Change::Map(self.area(&mapping)))
            }
            _ => return,
        };
        let pid = Pid(pid);
        // Any record can be the first of a process.
        let is_known = !self.pids.insert(pid);
        self.weight +=
            if is_known && matches!(change, Change::Map(_)) { 1 } else { limits::PROCESS_WEIGHT };
        self.changes.push((moment, pid, change));
    }

    fn area(&mut self, mapping: &side_band::Mapping) -> Area {
        let sharing = match (mapping.is_shared, mapping.inode) {
            (false, _) => Sharing::Private,
            (true, Some(inode)) => {
                let path = FxBuildHasher.hash_one(mapping.path);
                Sharing::Known(self.shared.id(SharedName::Inode(inode, path)))
            }
            (true, None) => Sharing::WithForks,
        };
        Area {
            start: mapping.start,
            end: mapping.start.saturating_add(mapping.len),
            offset: if matches!(sharing, Sharing::WithForks) {
                mapping.start
            } else {
                mapping.offset
            },
            backing: if memory::is_anonymous(mapping) {
                Backing::Anonymous
            } else {
                self.file(mapping)
            },
            is_executable: mapping.is_executable,
            sharing,
        }
    }

    fn file(&mut self, mapping: &side_band::Mapping) -> Backing {
        let file = MappedFile {
            path: mapping.path.to_vec(),
            build_id: mapping.build_id.map(<[u8]>::to_vec),
        };
        let is_injected = memory::is_injected_name(file.name());
        let is_dump = file.name().ends_with(b".dump");
        let next = MappedFileId::new(self.files.len());
        let id = *self.files.entry(file).or_insert(next);
        if id == next {
            self.weight += 2 + mapping.path.len() as u64 / 64;
        }
        if is_dump && let Some(inode) = mapping.inode {
            self.inodes.entry((Pid(mapping.pid), id)).or_insert(inode);
        }
        if is_injected { Backing::Injected(id) } else { Backing::File(id) }
    }

    pub fn replay(mut self, first_time: Time, last_time: Time) -> Processes {
        let mut files: Vec<_> = self.files.into_iter().collect();
        files.sort_unstable_by_key(|(_, id)| *id);
        let mut all = Processes::default();
        all.files = files.into_iter().map(|(file, _)| file).collect();
        all.first_time = first_time;
        all.last_time = last_time;
        let mut marked = FxHashSet::default();
        let mut text_moves = TextMoves::default();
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
            let image = &mut all.images[id];
            match change {
                Change::Fork { .. } => {}
                Change::EarlyFork { parent } => image.early_parent = Some(parent),
                Change::Comm { name, .. } => image.command = name,
                Change::Exit => image.exited = Some(moment.time),
                Change::Map(area) => {
                    let Area { start, end, offset, backing, is_executable, sharing } = area;
                    let shared = match sharing {
                        Sharing::Private => None,
                        Sharing::Known(shared) => Some(shared),
                        Sharing::WithForks => {
                            Some(self.shared.id(SharedName::ForkTree(image.fork_tree)))
                        }
                    };
                    image.is_injected |= matches!(backing, Backing::Injected(_));
                    let mapping = Mapping {
                        moment,
                        range: start..end,
                        backing,
                        is_executable,
                        shared,
                        offset,
                    };
                    if let Some((file, path)) = marked_dump(&all, &mapping)
                        && marked.insert((id, file))
                    {
                        let time = (!mapping.predates_recording()).then_some(moment.time);
                        let inode = self.inodes.get(&(pid, file)).copied();
                        all.markers.push(Marker { image: id, time, address: start, inode, path });
                    }
                    text_moves.add_mapping(&mut all, id, mapping);
                }
            }
        }
        let mut pids: Vec<Pid> = self.pids.into_iter().collect();
        pids.sort_unstable();
        for pid in pids {
            all.current(pid);
        }
        all.moved_text = text_moves.finish();
        all.threads = self.threads.into_iter().collect();
        all.finish();
        all
    }
}

fn marked_dump(all: &Processes, mapping: &Mapping) -> Option<(MappedFileId, PathBuf)> {
    let Backing::File(id) = mapping.backing else { return None };
    let file = &all.files[id];
    let is_marker = memory::is_dump_name(file.name())
        || mapping.is_executable && file.name().ends_with(b".dump");
    let path = file.path.strip_suffix(memory::DELETED).unwrap_or(&file.path);
    is_marker.then(|| (id, path_of(path).into()))
}
