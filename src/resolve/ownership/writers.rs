//! Which process wrote each record of a dump, as forks go on writing to their parent's.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::owner::{Founding, LatestPids};
use crate::model::{DumpTime, Function, ImageId, Pid};
use crate::read::discovery::Match;
use crate::read::recording::Processes;
use crate::util::limits;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    Recorded(ImageId),
    /// A process that is not in the recording, by the dump's number for it.
    Absent(Pid),
    /// Some fork of the dump's founder, which may be in the recording under another number.
    Unidentified,
}

/// The process and the thread that a record names.
type Signature = (Option<Pid>, Option<NonZeroU32>);

fn signature(function: &Function) -> Signature {
    (function.pid, function.tid)
}

#[derive(Default)]
pub struct Writers {
    /// The dump's number for the process that began it.
    pub founder_pid: Pid,
    /// Empty if the JIT file's own image wrote everything.
    others: FxHashMap<Signature, Writer>,
    /// Each recorded writer, with the time of its first record.
    pub first_times: Vec<(ImageId, DumpTime)>,
}

/// What one thread wrote.
struct Stint {
    signature: Signature,
    pid: Pid,
    tid: Pid,
    times: RangeInclusive<DumpTime>,
}

/// The images that were forked during the recording, by fork tree and in order.
pub struct Forks(FxHashMap<ImageId, Vec<ImageId>>);

impl Forks {
    pub fn new(processes: &Processes) -> Self {
        let mut forks: FxHashMap<ImageId, Vec<ImageId>> = FxHashMap::default();
        for (id, image) in
            processes.images.iter_enumerated().filter(|(_, image)| image.parent.is_some())
        {
            forks.entry(image.fork_tree).or_default().push(id);
        }
        Self(forks)
    }
}

impl Writers {
    /// `None` for the JIT file's own image.
    #[inline]
    pub fn of(&self, function: &Function) -> Option<Writer> {
        self.others.get(&signature(function)).copied()
    }

    pub fn any_is_unidentified(&self) -> bool {
        self.others.values().any(|&writer| writer == Writer::Unidentified)
    }

    pub fn are_several(&self) -> bool {
        !self.others.is_empty()
    }

    pub fn find(
        found: &Match,
        latest: &LatestPids,
        forks: &Forks,
        processes: &Processes,
    ) -> (Self, Founding) {
        let stints = stints(&found.parsed.functions);
        let stated: Vec<_> = stints.iter().map(|stint| (stint.pid, stint.tid)).collect();
        let founding = Founding::of(found, &stated, latest, processes);
        let image = founding.founder.unwrap_or(found.score.image);
        // A dump can go on through an exec.
        let images = processes
            .images_of(processes.images[image].pid)
            .iter()
            .filter(|&&later| later >= image);
        let holders = found.early_mappers.iter().chain(images.take(limits::ANCESTORS));
        let fork_trees: FxHashSet<ImageId> =
            holders.map(|&id| processes.images[id].fork_tree).collect();
        let founder_pid = found.parsed.file.pid.unwrap_or(processes.images[image].pid);
        let search = Search {
            found,
            processes,
            founding: &founding,
            founder_pid,
            has_forks: fork_trees.iter().any(|fork_tree| forks.0.contains_key(fork_tree)),
            forks: forks.0.get(&processes.images[image].fork_tree).map_or(&[], Vec::as_slice),
            fork_trees,
        };
        let mut writers = Self { founder_pid, ..Self::default() };
        for (stint, writer) in stints.iter().zip(search.identify(&stints)) {
            if let Writer::Recorded(recorded) = writer {
                writers.first_times.push((recorded, *stint.times.start()));
            }
            if writer != Writer::Recorded(image) {
                writers.others.insert(stint.signature, writer);
            }
        }
        (writers, founding)
    }
}

fn stints(functions: &[Function]) -> Vec<Stint> {
    let mut stints: Vec<Stint> = Vec::new();
    let mut numbers = FxHashMap::default();
    for run in functions.chunk_by(|one, next| signature(one) == signature(next)) {
        let (first, last) = (&run[0], &run[run.len() - 1]);
        let Some(pid) = first.pid else { continue };
        let number = *numbers.entry(signature(first)).or_insert(stints.len());
        match stints.get_mut(number) {
            Some(stint) => stint.times = *stint.times.start()..=last.time,
            None => {
                let tid = first.tid.map_or(pid, |tid| Pid(tid.get()));
                stints.push(Stint {
                    signature: signature(first),
                    pid,
                    tid,
                    times: first.time..=last.time,
                });
            }
        }
    }
    stints
}

struct Search<'run> {
    found: &'run Match,
    processes: &'run Processes,
    founding: &'run Founding,
    founder_pid: Pid,
    /// Those whose images can hold the dump open.
    fork_trees: FxHashSet<ImageId>,
    has_forks: bool,
    /// Of the founder's fork tree.
    forks: &'run [ImageId],
}

impl Search<'_> {
    fn identify(&self, stints: &[Stint]) -> Vec<Writer> {
        let founder = self.founding.founder;
        let as_founder = founder.map_or(Writer::Absent(self.founder_pid), Writer::Recorded);
        // The recording shows every fork of a process whose start it saw.
        if founder.is_some_and(|image| self.processes.images[image].born.is_some())
            && !self.has_forks
        {
            return vec![as_founder; stints.len()];
        }
        let forked_threads = forked_threads(&self.found.parsed.functions, stints);
        let process_of = |stint: &Stint| match stint.pid {
            pid if pid != self.founder_pid && pid != Pid(0) => pid,
            // A runtime can ask for its PID once, but for the thread at each load, as Wasmtime does.
            _ if self.founding.has_recorded_pids && self.related(stint.tid).is_some() => stint.tid,
            _ if forked_threads.contains(&stint.signature) => stint.tid,
            _ => self.founder_pid,
        };
        let pids: Vec<Pid> = stints.iter().map(process_of).collect();
        let paired = if self.founding.has_recorded_pids {
            FxHashMap::default()
        } else {
            self.pair_with_forks(stints, &pids)
        };
        let writer = |pid: Pid| match self.founding.has_recorded_pids {
            _ if pid == self.founder_pid => as_founder,
            true => self.related(pid).map_or(Writer::Absent(pid), Writer::Recorded),
            false => {
                paired.get(&pid).map_or(Writer::Unidentified, |&image| Writer::Recorded(image))
            }
        };
        pids.into_iter().map(writer).collect()
    }

    /// The image that has this thread, of those that can hold the dump open.
    fn related(&self, tid: Pid) -> Option<ImageId> {
        let processes = self.processes;
        let images = processes.with_thread(tid).flat_map(|pid| processes.images_of(pid)).copied();
        images.take(limits::ANCESTORS).find(|&id| {
            let fork_tree = processes.images[id].fork_tree;
            self.fork_trees.contains(&fork_tree) || processes.images[fork_tree].is_undescribed()
        })
    }

    /// In a container the records hold PIDs that the recording does not. A writer is the one fork
    /// that lived while it wrote. If every fork wrote, the two kinds of PID also rise together.
    fn pair_with_forks(&self, stints: &[Stint], pids: &[Pid]) -> FxHashMap<Pid, ImageId> {
        const MOST_PAIRS: usize = 10_000_000;
        let images = &self.processes.images;
        let clock = self.found.score.clock;
        let mut writers: BTreeMap<Pid, RangeInclusive<DumpTime>> = BTreeMap::new();
        for (stint, &pid) in stints.iter().zip(pids).filter(|(_, pid)| **pid != self.founder_pid) {
            let times = writers.entry(pid).or_insert(stint.times.clone());
            *times = *times.start()..=*times.end().max(stint.times.end());
        }
        let sees_every_fork =
            self.founding.founder.is_some_and(|image| images[image].born.is_some());
        if !sees_every_fork || writers.len().saturating_mul(self.forks.len()) > MOST_PAIRS {
            return FxHashMap::default();
        }
        let lived = |id: ImageId, times: &RangeInclusive<DumpTime>| {
            let image = &images[id];
            let last = clock.convert(*times.end());
            !clock.is_exact()
                || image.born.is_some_and(|born| born.time <= clock.convert(*times.start()))
                    && image.replaced.or(image.exited).is_none_or(|end| last <= end)
        };
        let workers = || self.forks.iter().copied().filter(|&id| images[id].replaced.is_none());
        let in_order = || writers.iter().zip(workers());
        if workers().count() == writers.len()
            && in_order().all(|((_, times), image)| lived(image, times))
        {
            return in_order().map(|((&pid, _), image)| (pid, image)).collect();
        }
        let only_fork = |(&pid, times)| {
            let mut alive = self.forks.iter().copied().filter(|&id| lived(id, times));
            alive.next().filter(|_| alive.next().is_none()).map(|image| (pid, image))
        };
        writers.iter().filter_map(only_fork).collect()
    }
}

/// The threads that must belong to a fork, whatever PID they state: threads draw their loads'
/// numbers from one counter, while a fork goes on with a copy of it.
fn forked_threads(functions: &[Function], stints: &[Stint]) -> FxHashSet<Signature> {
    let loads = || functions.iter().filter(|function| function.is_load());
    if stints.iter().all(|stint| stint.pid == stint.tid)
        || loads().is_sorted_by(|one, next| one.index < next.index)
    {
        return FxHashSet::default();
    }
    let is_main = |(pid, tid): Signature| tid.is_none_or(|tid| Some(Pid(tid.get())) == pid);
    let mut latest: FxHashMap<Signature, u64> = FxHashMap::default();
    let mut users: FxHashMap<(Option<Pid>, u64), Signature> = FxHashMap::default();
    let mut forked = FxHashSet::default();
    for load in loads() {
        let thread = signature(load);
        if latest.insert(thread, load.index).is_some_and(|before| before >= load.index) {
            // This runtime does not count its loads.
            return FxHashSet::default();
        }
        let other = *users.entry((load.pid, load.index)).or_insert(thread);
        forked.extend([thread, other].into_iter().filter(|&one| other != thread && !is_main(one)));
    }
    forked
}
