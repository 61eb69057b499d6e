//! Which process wrote each record of a dump, as forks go on writing to their parent's.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::owner::{LatestPids, Origin};
use crate::model::{DumpTime, Function, ImageId, Pid};
use crate::read::discovery::Match;
use crate::read::recording::Processes;
use crate::util::limits;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    Recorded(ImageId),
    /// A process that is not in the recording, by the dump's number for it.
    Absent(Pid),
    /// Some fork of the dump's owner, which may be in the recording under another number.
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
    pub owner_pid: Pid,
    /// Empty if the JIT file's own image wrote everything.
    others: FxHashMap<Signature, Writer>,
    /// Each recorded writer, with the time of its first record.
    pub first_times: Vec<(ImageId, DumpTime)>,
}

/// What one thread wrote.
struct ThreadSpan {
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
    ) -> (Self, Origin) {
        let spans = spans(&found.parsed.functions);
        let stated: Vec<_> = spans.iter().map(|span| (span.pid, span.tid)).collect();
        let origin = Origin::of(found, &stated, latest, processes);
        let image = origin.owner.unwrap_or(found.score.image);
        // A dump can go on through an exec.
        let images = processes
            .images_of(processes.images[image].pid)
            .iter()
            .filter(|&&later| later >= image);
        let holders = found.early_mappers.iter().chain(images.take(limits::ANCESTORS));
        let fork_trees: FxHashSet<ImageId> =
            holders.map(|&id| processes.images[id].fork_tree).collect();
        let owner_pid = found.parsed.file.pid.unwrap_or(processes.images[image].pid);
        let search = Search {
            found,
            processes,
            origin: &origin,
            owner_pid,
            has_forks: fork_trees.iter().any(|fork_tree| forks.0.contains_key(fork_tree)),
            forks: forks.0.get(&processes.images[image].fork_tree).map_or(&[], Vec::as_slice),
            fork_trees,
        };
        let mut writers = Self { owner_pid, ..Self::default() };
        for (span, writer) in spans.iter().zip(search.identify(&spans)) {
            if let Writer::Recorded(recorded) = writer {
                writers.first_times.push((recorded, *span.times.start()));
            }
            if writer != Writer::Recorded(image) {
                writers.others.insert(span.signature, writer);
            }
        }
        (writers, origin)
    }
}

fn spans(functions: &[Function]) -> Vec<ThreadSpan> {
    let mut spans: Vec<ThreadSpan> = Vec::new();
    let mut numbers = FxHashMap::default();
    for run in functions.chunk_by(|one, next| signature(one) == signature(next)) {
        let (first, last) = (&run[0], &run[run.len() - 1]);
        let Some(pid) = first.pid else { continue };
        let number = *numbers.entry(signature(first)).or_insert(spans.len());
        match spans.get_mut(number) {
            Some(span) => span.times = *span.times.start()..=last.time,
            None => {
                let tid = first.tid.map_or(pid, |tid| Pid(tid.get()));
                spans.push(ThreadSpan {
                    signature: signature(first),
                    pid,
                    tid,
                    times: first.time..=last.time,
                });
            }
        }
    }
    spans
}

struct Search<'run> {
    found: &'run Match,
    processes: &'run Processes,
    origin: &'run Origin,
    owner_pid: Pid,
    /// Those whose images can hold the dump open.
    fork_trees: FxHashSet<ImageId>,
    has_forks: bool,
    /// Of the owner's fork tree.
    forks: &'run [ImageId],
}

impl Search<'_> {
    fn identify(&self, spans: &[ThreadSpan]) -> Vec<Writer> {
        let owner = self.origin.owner;
        let as_owner = owner.map_or(Writer::Absent(self.owner_pid), Writer::Recorded);
        // The recording shows every fork of a process whose start it saw.
        if owner.is_some_and(|image| self.processes.images[image].born.is_some()) && !self.has_forks
        {
            return vec![as_owner; spans.len()];
        }
        let forked_threads = forked_threads(&self.found.parsed.functions, spans);
        let pids: Vec<Pid> =
            spans.iter().map(|span| self.process_of(span, &forked_threads)).collect();
        let paired = if self.origin.has_recorded_pids {
            FxHashMap::default()
        } else {
            self.pair_with_forks(spans, &pids)
        };
        let mut writers = Vec::with_capacity(pids.len());
        for pid in pids {
            writers.push(if pid == self.owner_pid {
                as_owner
            } else if self.origin.has_recorded_pids {
                self.related(pid).map_or(Writer::Absent(pid), Writer::Recorded)
            } else {
                paired.get(&pid).map_or(Writer::Unidentified, |&image| Writer::Recorded(image))
            });
        }
        writers
    }

    /// The dump's number for the process of a thread.
    fn process_of(&self, span: &ThreadSpan, forked_threads: &FxHashSet<Signature>) -> Pid {
        if span.pid != self.owner_pid && span.pid != Pid(0) {
            return span.pid;
        }
        // A runtime can ask for its PID once, but for the thread at each load, as Wasmtime does.
        let is_recorded = self.origin.has_recorded_pids && self.related(span.tid).is_some();
        if is_recorded || forked_threads.contains(&span.signature) {
            return span.tid;
        }
        self.owner_pid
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
    fn pair_with_forks(&self, spans: &[ThreadSpan], pids: &[Pid]) -> FxHashMap<Pid, ImageId> {
        const MOST_PAIRS: usize = 10_000_000;
        let images = &self.processes.images;
        let clock = self.found.score.clock;
        let mut writers: BTreeMap<Pid, RangeInclusive<DumpTime>> = BTreeMap::new();
        for (span, &pid) in spans.iter().zip(pids).filter(|(_, pid)| **pid != self.owner_pid) {
            let times = writers.entry(pid).or_insert(span.times.clone());
            *times = *times.start()..=*times.end().max(span.times.end());
        }
        let sees_every_fork = self.origin.owner.is_some_and(|image| images[image].born.is_some());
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
            let image = alive.next()?;
            alive.next().is_none().then_some((pid, image))
        };
        writers.iter().filter_map(only_fork).collect()
    }
}

/// The threads that must belong to a fork, whatever PID they state: threads draw their loads'
/// numbers from one counter, while a fork goes on with a copy of it.
fn forked_threads(functions: &[Function], spans: &[ThreadSpan]) -> FxHashSet<Signature> {
    let loads = || functions.iter().filter(|function| function.is_load());
    if spans.iter().all(|span| span.pid == span.tid)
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
