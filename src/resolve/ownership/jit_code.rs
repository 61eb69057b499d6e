//! The functions of a run, with whose they are. Nothing here needs a file.

use std::ops::Range;

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Inheritance, LostLoad, Successor, Writer, Writers};
use crate::model::{
    DumpTime, Function, FunctionId, History, ImageId, JitFileId, Moment, Pid, Time, TimeUnit,
};
use crate::read::clock::{Clock, Precision};
use crate::read::recording::{MemoryKind, Processes};
use crate::runtime::{Quirk, Runtime};
use crate::util::{Probe, RangeIndex};

pub struct MatchedFile {
    /// As the recording numbers it.
    pub pid: Pid,
    pub image: ImageId,
    /// Whether that image began it, rather than inherited it.
    pub has_owner: bool,
    pub writers: Writers,
    pub clock: Clock,
    pub runtime: &'static Runtime,
    pub functions: Range<FunctionId>,
    pub history: History,
    /// When its marker was mapped, if that was during the recording.
    pub marked_at: Option<Time>,
}

pub struct JitCode {
    pub matched_files: IndexVec<JitFileId, MatchedFile>,
    pub functions: IndexVec<FunctionId, Function>,
    /// By fork tree.
    pub inheritances: FxHashMap<ImageId, Vec<Inheritance>>,
    /// Those that were freed before the recording began, and had a library mapped over them.
    pub freed: FxHashSet<FunctionId>,
    /// Those of a captured map that its process or any fork of it may have written.
    pub unattributed: FxHashSet<FunctionId>,
    pub lost: Vec<LostLoad>,
    pub successors: Vec<Successor>,
    /// The snapshots that have neither a log nor a dump to date them.
    pub undated_maps: Vec<JitFileId>,
    /// False for a map entry that a dump or a binary covers, and for a load from before its process.
    pub is_used: IndexVec<FunctionId, bool>,
}

impl JitCode {
    pub fn new(
        processes: &Processes,
        matched_files: IndexVec<JitFileId, MatchedFile>,
        functions: IndexVec<FunctionId, Function>,
    ) -> Self {
        let mut dumps_of: FxHashMap<ImageId, Vec<&MatchedFile>> = FxHashMap::default();
        for dump in matched_files.iter().filter(|matched| !matched.is_fallback()) {
            dumps_of.entry(dump.image).or_default().push(dump);
        }
        let mut is_used = IndexVec::with_capacity(functions.len());
        for matched in &matched_files {
            let own = functions[matched.functions.clone()].iter();
            if !matched.is_fallback() {
                is_used.extend(own.map(|load| {
                    matched.locate(processes, matched.writer(load), load.time).is_some()
                }));
                continue;
            }
            let dumps = dumps_of.get(&matched.image).into_iter().flatten();
            let dumped = dumps.flat_map(|dump| dump.function_ids());
            let dumped = RangeIndex::new(dumped.map(|id| (id, functions[id].range())));
            is_used.extend(own.map(|entry| {
                let covers = |id: FunctionId| functions[id].range().end >= entry.range().end;
                !dumped.last(&Probe::at(entry.start)).is_some_and(covers)
                    && processes.kind_at(matched.image, entry.start) != MemoryKind::File
            }));
        }
        Self {
            matched_files,
            functions,
            inheritances: FxHashMap::default(),
            freed: FxHashSet::default(),
            unattributed: FxHashSet::default(),
            lost: Vec::new(),
            successors: Vec::new(),
            undated_maps: Vec::new(),
            is_used,
        }
    }

    /// The images that run code of a dump that another process began before the recording.
    pub fn early_children(&self) -> impl Iterator<Item = ImageId> {
        self.inheritances.values().flatten().filter_map(|inheritance| match inheritance {
            Inheritance::EarlyFork(child) => Some(child.image),
            Inheritance::UnknownWriter(_) => None,
        })
    }

    #[inline]
    pub fn inheritances_of(&self, processes: &Processes, image: ImageId) -> &[Inheritance] {
        self.inheritances.get(&processes.images[image].fork_tree).map_or(&[], Vec::as_slice)
    }

    /// For a process whose first mappings are not recorded, one that it is a fork of.
    pub fn stand_in_parent(&self, processes: &Processes, image: ImageId) -> Option<ImageId> {
        let child =
            self.inheritances_of(processes, image).iter().rev().find_map(|it| match it {
                Inheritance::EarlyFork(child) => Some(child),
                Inheritance::UnknownWriter(_) => None,
            })?;
        let is_undescribed = processes.images[child.image].is_undescribed();
        is_undescribed.then(|| self.matched_files[child.dump].image)
    }

    /// `ids` must rise.
    pub fn index(
        &self,
        ids: impl DoubleEndedIterator<Item = FunctionId> + Clone,
    ) -> RangeIndex<FunctionId> {
        RangeIndex::new(ids.map(|id| (id, self.functions[id].range())))
    }

    pub fn jit_file_id(&self, id: FunctionId) -> JitFileId {
        self.matched_files.raw.partition_point(|matched| matched.functions.end <= id).into()
    }

    pub fn matched_file_of(&self, id: FunctionId) -> &MatchedFile {
        &self.matched_files[self.jit_file_id(id)]
    }

    pub fn functions_of(&self, matched: &MatchedFile) -> &[Function] {
        &self.functions[matched.functions.clone()].raw
    }
}

impl MatchedFile {
    pub fn function_ids(&self) -> impl DoubleEndedIterator<Item = FunctionId> + Clone + use<> {
        (self.functions.start.raw()..self.functions.end.raw()).map(FunctionId::from_raw)
    }

    /// Whether it only fills in where no dump tells better, as a file that never has times does.
    pub fn is_fallback(&self) -> bool {
        self.history.unit == TimeUnit::None
    }

    /// Whether it is a map that lists the code of one moment.
    pub fn is_snapshot(&self) -> bool {
        self.is_fallback() && self.runtime.quirks.contains(&Quirk::MapIsSnapshot)
    }

    /// Whether `capture` made it by watching a map.
    pub fn is_captured(&self) -> bool {
        !self.history.absent_at.is_empty()
    }

    /// Whether records were lost before this function's.
    pub fn follows_damage(&self, id: FunctionId) -> bool {
        let number = (id - self.functions.start).index();
        self.history.functions_before_damage.is_some_and(|before| number >= before)
    }

    /// Its own image, and any later ones of that PID in which it was still being written.
    pub fn images(&self, processes: &Processes) -> impl Iterator<Item = ImageId> {
        let end = self.clock.is_exact().then(|| self.clock.convert(self.history.last_time));
        let is_written_in =
            move |id: ImageId| processes.images[id].born.map(|born| born.time) < end;
        let images = processes.images_of(self.pid).iter().copied();
        images.filter(move |&id| id == self.image || id > self.image && is_written_in(id))
    }

    #[inline]
    pub fn writer(&self, function: &Function) -> Writer {
        self.writers.of(function).unwrap_or(Writer::Recorded(self.image))
    }

    /// The image whose memory shows where a function lay: its writer, or else one with the same dump.
    pub fn image_of(&self, function: &Function) -> ImageId {
        if let Writer::Recorded(image) = self.writer(function) { image } else { self.image }
    }

    /// The image that a record belongs to, and its time on the recording's clock. The JIT file's own
    /// image stands in for a writer that is not recorded. `None` if it is from before its process.
    pub fn locate(
        &self,
        processes: &Processes,
        writer: Writer,
        time: DumpTime,
    ) -> Option<(ImageId, Time)> {
        let mut time = self.clock.convert(time).clamp(Time(1), Time(u64::MAX - 2));
        let Writer::Recorded(mut id) = writer else { return Some((self.image, time)) };
        // A time that is rounded down to a second can lie before its process began.
        if self.history.unit != TimeUnit::Second {
            match self.clock.precision {
                Precision::Exact => {
                    let then = processes.image_at(processes.images[id].pid, Moment::end_of(time));
                    id = then.or((id != self.image).then_some(id))?;
                }
                Precision::Estimated => time = time.max(self.marked_at.unwrap_or(time)),
                Precision::Untimed => {}
            }
        }
        let image = &processes.images[id];
        // perf's `machine__process_fork_event` forgets a mapping that is dated before the fork.
        let earliest = image.born.map_or(Time::START, |born| born.time).plus(1);
        let latest = image.replaced.map_or(Time::END, |end| Time(end.0.saturating_sub(1)));
        Some((id, time.min(latest).max(earliest)))
    }
}
