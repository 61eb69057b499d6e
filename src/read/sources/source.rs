//! The functions of a run, with whose they are. Nothing here needs a file.

use std::ops::Range;

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Heir, Writer, Writers};
use crate::model::{
    Function, FunctionId, History, LifeId, Moment, Pid, SourceId, SourceTime, Time, TimeUnit,
};
use crate::read::clock::{Clock, Precision};
use crate::read::recording::{MemoryKind, Processes};
use crate::runtime::Runtime;
use crate::util::RangeIndex;

pub struct Source {
    /// As the recording numbers it.
    pub pid: Pid,
    pub life: LifeId,
    /// Whether that life began it, rather than inherited it.
    pub has_founder: bool,
    pub writers: Writers,
    pub clock: Clock,
    pub runtime: &'static Runtime,
    pub functions: Range<FunctionId>,
    pub history: History,
    /// When its marker was mapped, if that was during the recording.
    pub marked_at: Option<Time>,
}

pub struct Sources {
    pub sources: IndexVec<SourceId, Source>,
    pub functions: IndexVec<FunctionId, Function>,
    pub heirs: Vec<Heir>,
    /// Those that were freed before the recording began, and had a library mapped over them.
    pub overbuilt: FxHashSet<FunctionId>,
    /// False for a map entry that a dump or a binary covers, and for a load from before its process.
    pub is_used: IndexVec<FunctionId, bool>,
}

impl Sources {
    pub fn new(
        processes: &Processes,
        sources: IndexVec<SourceId, Source>,
        functions: IndexVec<FunctionId, Function>,
    ) -> Self {
        let mut dumps_of: FxHashMap<LifeId, Vec<&Source>> = FxHashMap::default();
        for dump in sources.iter().filter(|source| !source.is_fallback()) {
            dumps_of.entry(dump.life).or_default().push(dump);
        }
        let mut is_used = IndexVec::with_capacity(functions.len());
        for source in &sources {
            let own = functions[source.functions.clone()].iter();
            if !source.is_fallback() {
                is_used.extend(own.map(|load| {
                    source.locate(processes, source.writer(load), load.time).is_some()
                }));
                continue;
            }
            let dumps = dumps_of.get(&source.life).into_iter().flatten();
            let dumped = dumps.flat_map(|dump| dump.function_ids());
            let dumped = RangeIndex::new(dumped.map(|id| (id, functions[id].range())));
            is_used.extend(own.map(|entry| {
                let covers = |id: FunctionId| functions[id].range().end >= entry.range().end;
                !dumped.last(entry.start).is_some_and(covers)
                    && processes.kind_at(source.life, entry.start) != MemoryKind::File
            }));
        }
        Self { sources, functions, heirs: Vec::new(), overbuilt: FxHashSet::default(), is_used }
    }

    /// The lives that run code of a dump that another process began before the recording.
    pub fn heirs(&self) -> impl Iterator<Item = LifeId> {
        self.heirs.iter().map(|heir| heir.life)
    }

    pub fn source_id(&self, id: FunctionId) -> SourceId {
        self.sources.raw.partition_point(|source| source.functions.end <= id).into()
    }

    pub fn source_of(&self, id: FunctionId) -> &Source {
        &self.sources[self.source_id(id)]
    }

    pub fn functions_of(&self, source: &Source) -> &[Function] {
        &self.functions[source.functions.clone()].raw
    }
}

impl Source {
    pub fn function_ids(&self) -> impl DoubleEndedIterator<Item = FunctionId> + Clone + use<> {
        (self.functions.start.raw()..self.functions.end.raw()).map(FunctionId::from_raw)
    }

    /// Whether it only fills in where no dump tells better, as a file that never has times does.
    pub fn is_fallback(&self) -> bool {
        self.history.unit == TimeUnit::None
    }

    /// Its own life, and any later ones of that PID in which it was still being written.
    pub fn lives(&self, processes: &Processes) -> impl Iterator<Item = LifeId> {
        let end = self.clock.is_exact().then(|| self.clock.convert(self.history.last_time));
        let is_written_in = move |id: LifeId| processes.lives[id].born.map(|born| born.time) < end;
        let lives = processes.lives_of(self.pid).iter().copied();
        lives.filter(move |&id| id == self.life || id > self.life && is_written_in(id))
    }

    #[inline]
    pub fn writer(&self, function: &Function) -> Writer {
        self.writers.of(function).unwrap_or(Writer::Recorded(self.life))
    }

    /// The life whose memory shows where a function lay: its writer, or else one with the same dump.
    pub fn witness(&self, function: &Function) -> LifeId {
        if let Writer::Recorded(life) = self.writer(function) { life } else { self.life }
    }

    /// The life that a record belongs to, and its time on the recording's clock. The source's own
    /// life stands in for a writer that is not recorded. `None` if it is from before its process.
    pub fn locate(
        &self,
        processes: &Processes,
        writer: Writer,
        time: SourceTime,
    ) -> Option<(LifeId, Time)> {
        let mut time = self.clock.convert(time).clamp(Time(1), Time(u64::MAX - 2));
        let Writer::Recorded(mut id) = writer else { return Some((self.life, time)) };
        match self.clock.precision {
            // A time that is rounded down to a second can lie before its process began.
            _ if self.history.unit == TimeUnit::Second => {}
            Precision::Exact => {
                let then = processes.life_at(processes.lives[id].pid, Moment::end_of(time));
                id = then.or((id != self.life).then_some(id))?;
            }
            Precision::Estimated => time = time.max(self.marked_at.unwrap_or(time)),
            Precision::Untimed => {}
        }
        let life = &processes.lives[id];
        // perf's `machine__process_fork_event` forgets a mapping that is dated before the fork.
        let earliest = life.born.map_or(Time::START, |born| born.time).plus(1);
        let latest = life.replaced.map_or(Time::END, |end| Time(end.0.saturating_sub(1)));
        Some((id, time.min(latest).max(earliest)))
    }
}
