//! Which process wrote each record of a dump, as forks go on writing to their parent's.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::founder::{Founding, LatestPids};
use super::matcher::Match;
use crate::model::{Function, LifeId, Pid, SourceTime};
use crate::read::recording::Processes;
use crate::util::limits;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    Recorded(LifeId),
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
    /// Empty if the source's own life wrote everything.
    others: FxHashMap<Signature, Writer>,
    /// Each recorded writer, with the time of its first record.
    pub first_times: Vec<(LifeId, SourceTime)>,
}

/// What one thread wrote.
struct Stint {
    signature: Signature,
    pid: Pid,
    tid: Pid,
    times: RangeInclusive<SourceTime>,
}

/// The lives that were forked during the recording, by family and in order.
pub struct Forks(FxHashMap<LifeId, Vec<LifeId>>);

impl Forks {
    pub fn new(processes: &Processes) -> Self {
        let mut forks: FxHashMap<LifeId, Vec<LifeId>> = FxHashMap::default();
        for (id, life) in
            processes.lives.iter_enumerated().filter(|(_, life)| life.parent.is_some())
        {
            forks.entry(life.family).or_default().push(id);
        }
        Self(forks)
    }
}

impl Writers {
    /// `None` for the source's own life.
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
        let life = founding.founder.unwrap_or(found.score.life);
        // A dump can go on through an exec.
        let images =
            processes.lives_of(processes.lives[life].pid).iter().filter(|&&image| image >= life);
        let holders = found.early_mappers.iter().chain(images.take(limits::ANCESTORS));
        let families: FxHashSet<LifeId> = holders.map(|&id| processes.lives[id].family).collect();
        let founder_pid = found.parsed.file.pid.unwrap_or(processes.lives[life].pid);
        let search = Search {
            found,
            processes,
            founding: &founding,
            founder_pid,
            has_forks: families.iter().any(|family| forks.0.contains_key(family)),
            forks: forks.0.get(&processes.lives[life].family).map_or(&[], Vec::as_slice),
            families,
        };
        let mut writers = Self { founder_pid, ..Self::default() };
        for (stint, writer) in stints.iter().zip(search.identify(&stints)) {
            if let Writer::Recorded(recorded) = writer {
                writers.first_times.push((recorded, *stint.times.start()));
            }
            if writer != Writer::Recorded(life) {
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
    /// Those whose lives can hold the dump open.
    families: FxHashSet<LifeId>,
    has_forks: bool,
    /// Of the founder's family.
    forks: &'run [LifeId],
}

impl Search<'_> {
    fn identify(&self, stints: &[Stint]) -> Vec<Writer> {
        let founder = self.founding.founder;
        let as_founder = founder.map_or(Writer::Absent(self.founder_pid), Writer::Recorded);
        // The recording shows every fork of a process whose start it saw.
        if founder.is_some_and(|life| self.processes.lives[life].born.is_some()) && !self.has_forks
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
            false => paired.get(&pid).map_or(Writer::Unidentified, |&life| Writer::Recorded(life)),
        };
        pids.into_iter().map(writer).collect()
    }

    /// The life that has this thread, of those that can hold the dump open.
    fn related(&self, tid: Pid) -> Option<LifeId> {
        let processes = self.processes;
        let lives = processes.with_thread(tid).flat_map(|pid| processes.lives_of(pid)).copied();
        lives.take(limits::ANCESTORS).find(|&id| {
            let family = processes.lives[id].family;
            self.families.contains(&family) || processes.lives[family].is_undescribed()
        })
    }

    /// In a container the records hold PIDs that the recording does not. A writer is the one fork
    /// that lived while it wrote. If every fork wrote, the two kinds of PID also rise together.
    fn pair_with_forks(&self, stints: &[Stint], pids: &[Pid]) -> FxHashMap<Pid, LifeId> {
        const MOST_PAIRS: usize = 10_000_000;
        let lives = &self.processes.lives;
        let clock = self.found.score.clock;
        let mut writers: BTreeMap<Pid, RangeInclusive<SourceTime>> = BTreeMap::new();
        for (stint, &pid) in stints.iter().zip(pids).filter(|(_, pid)| **pid != self.founder_pid) {
            let times = writers.entry(pid).or_insert(stint.times.clone());
            *times = *times.start()..=*times.end().max(stint.times.end());
        }
        let sees_every_fork = self.founding.founder.is_some_and(|life| lives[life].born.is_some());
        if !sees_every_fork || writers.len().saturating_mul(self.forks.len()) > MOST_PAIRS {
            return FxHashMap::default();
        }
        let lived = |id: LifeId, times: &RangeInclusive<SourceTime>| {
            let life = &lives[id];
            let last = clock.convert(*times.end());
            !clock.is_exact()
                || life.born.is_some_and(|born| born.time <= clock.convert(*times.start()))
                    && life.replaced.or(life.exited).is_none_or(|end| last <= end)
        };
        let workers = || self.forks.iter().copied().filter(|&id| lives[id].replaced.is_none());
        let in_order = || writers.iter().zip(workers());
        if workers().count() == writers.len()
            && in_order().all(|((_, times), life)| lived(life, times))
        {
            return in_order().map(|((&pid, _), life)| (pid, life)).collect();
        }
        let only_fork = |(&pid, times)| {
            let mut alive = self.forks.iter().copied().filter(|&id| lived(id, times));
            alive.next().filter(|_| alive.next().is_none()).map(|life| (pid, life))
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
