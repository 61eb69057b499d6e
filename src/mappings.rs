//! Turns placements and patches into the mappings that are added to the recording.

use rustc_hash::FxHashSet;

use crate::code::FunctionId;
use crate::error::Result;
use crate::format::perf_data::side_band::Mapping;
use crate::plan::Plan;
use crate::recording::{LifeId, Recording};
use crate::sources::Sources;
use crate::store::Stored;
use crate::timeline::{Patch, Placement, Timeline, Usage};

pub struct NewMapping<'a> {
    pub time: u64,
    pub mapping: Mapping<'a>,
}

/// Two queues of new mappings: one that is due by time, and one by position in the recording.
pub struct Mappings<'a> {
    recording: &'a Recording<'a>,
    sources: &'a Sources,
    plan: &'a Plan,
    stored: &'a Stored,
    /// Both queues always start with an entry that is to be written.
    placements: &'a [Placement],
    patches: &'a [Patch],
    /// The files whose window a process has been given.
    windows: FxHashSet<(LifeId, u32)>,
    /// The file whose path is in `path`.
    file: Option<u32>,
    path: Vec<u8>,
}

/// What a placement and a patch have in common.
struct Area {
    time: u64,
    life: LifeId,
    /// The thread to credit, if not the main one.
    tid: Option<u32>,
    start: u64,
    len: u64,
    function: Option<FunctionId>,
    /// Whatever wiped the function may have wiped its window too.
    renews_window: bool,
}

impl<'a> Mappings<'a> {
    pub fn new(
        recording: &'a Recording<'a>,
        sources: &'a Sources,
        timeline: &'a Timeline,
        usage: &'a Usage,
        plan: &'a Plan,
        stored: &'a Stored,
    ) -> Self {
        let mut mappings = Self {
            recording,
            sources,
            plan,
            stored,
            placements: &timeline.placements,
            patches: &usage.patches,
            windows: FxHashSet::default(),
            file: None,
            path: Vec::new(),
        };
        mappings.skip_unwritten();
        mappings
    }

    pub fn is_empty(&self) -> bool {
        self.placements.is_empty() && self.patches.is_empty()
    }

    pub fn next_time(&self) -> Option<u64> {
        self.placements.first().map(|placement| placement.time)
    }

    pub fn next_position(&self) -> Option<u64> {
        self.patches.first().map(|patch| patch.before)
    }

    /// Takes the placements up to and including `time`.
    pub fn take_until_time(
        &mut self,
        time: u64,
        mut emit: impl FnMut(NewMapping) -> Result<()>,
    ) -> Result<()> {
        while let [next, rest @ ..] = self.placements
            && next.time <= time
        {
            self.placements = rest;
            self.skip_unwritten();
            let Placement { time, life, start, size, .. } = *next;
            let (len, function) = (size.into(), next.function());
            self.map(
                Area { time, life, tid: None, start, len, function, renews_window: false },
                &mut emit,
            )?;
        }
        Ok(())
    }

    /// Takes the patches that must come before the record at `position`.
    pub fn take_until_position(
        &mut self,
        position: u64,
        mut emit: impl FnMut(NewMapping) -> Result<()>,
    ) -> Result<()> {
        while let [next, rest @ ..] = self.patches
            && next.before <= position
        {
            self.patches = rest;
            self.skip_unwritten();
            let Patch { time, life, tid, function, .. } = *next;
            let (start, len) = (next.range.start, next.range.end - next.range.start);
            self.map(
                Area { time, life, tid: Some(tid), start, len, function, renews_window: true },
                &mut emit,
            )?;
        }
        Ok(())
    }

    fn skip_unwritten(&mut self) {
        let plan = self.plan;
        let is_unwritten = |id: Option<FunctionId>| id.is_some_and(|id| plan.slot(id).is_none());
        while self.placements.first().is_some_and(|next| is_unwritten(next.function())) {
            self.placements = &self.placements[1..];
        }
        while self.patches.first().is_some_and(|next| is_unwritten(next.function)) {
            self.patches = &self.patches[1..];
        }
    }

    fn map(&mut self, area: Area, emit: &mut impl FnMut(NewMapping) -> Result<()>) -> Result<()> {
        let Area { time, life, start, len, .. } = area;
        let pid = self.recording.processes.lives[life as usize].pid;
        let blank = Mapping {
            pid,
            tid: area.tid.unwrap_or(pid),
            start,
            len,
            offset: 0,
            path: b"//anon",
            build_id: None,
            is_executable: false,
            is_huge: false,
        };
        let Some((id, slot)) = area.function.and_then(|id| Some((id, self.plan.slot(id)?))) else {
            return emit(NewMapping { time, mapping: blank });
        };
        if self.file.replace(slot.file) != Some(slot.file) {
            self.stored.recorded_path(self.plan, self.sources, slot.file, &mut self.path);
        }
        let of_file =
            Mapping { path: &self.path, build_id: Some(self.stored.build_id(slot.file)), ..blank };
        if let Some(window) = self.stored.window(slot.file)
            && (self.windows.insert((life, slot.file)) || area.renews_window)
        {
            let (start, len, offset) = (window.address, window.len, window.offset);
            emit(NewMapping { time, mapping: Mapping { start, len, offset, ..of_file } })?;
        }
        let offset = u64::from(slot.offset) + (start - self.sources.functions[id as usize].start);
        emit(NewMapping { time, mapping: Mapping { offset, is_executable: true, ..of_file } })
    }
}
