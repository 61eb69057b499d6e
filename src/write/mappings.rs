//! Turns loads and patches into the mappings that are added to the recording.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::api::Result;
use crate::format::perf_data::side_band::Mapping;
use crate::model::{ElfId, FunctionId, ImageId, Moment, Pid, Time};
use crate::read::recording::MappedFile;
use crate::resolve::naming::{Load, Resolver};
use crate::resolve::samples::{Filling, Patch, Usage};
use crate::write::elf::EhFrameMapping;
use crate::write::elf_files::Stored;
use crate::write::plan::{Cover, Plan};

/// An address in the first page, where no process has memory.
const NOWHERE: u64 = 0x800;

pub struct NewMapping<'a> {
    pub time: Time,
    pub mapping: Mapping<'a>,
}

/// Queues of new mappings. Loads are due by time, and the others by sequence in the recording.
pub struct Mappings<'a> {
    resolver: &'a Resolver<'a>,
    plan: &'a Plan,
    stored: &'a Stored<'a>,
    /// The queues always start with an entry that is to be written.
    loads: &'a [Load],
    patches: &'a [Patch],
    covers: &'a [Cover],
    /// The files whose window a process has been given.
    windows: FxHashSet<(ImageId, ElfId)>,
    /// The file whose path is in `path`.
    file: Option<ElfId>,
    path: Vec<u8>,
}

/// What a load and a patch have in common.
struct Area {
    time: Time,
    image: ImageId,
    /// The thread to credit, if not the main one.
    tid: Option<Pid>,
    range: Range<u64>,
    filling: Filling,
    /// Whatever wiped the function may have wiped its window too.
    renews_window: bool,
}

impl<'a> Mappings<'a> {
    pub fn new(
        resolver: &'a Resolver,
        usage: &'a Usage,
        plan: &'a Plan,
        stored: &'a Stored,
    ) -> Self {
        let mut mappings = Self {
            resolver,
            plan,
            stored,
            loads: &usage.loads,
            patches: &usage.patches,
            covers: &plan.covers,
            windows: FxHashSet::default(),
            file: None,
            path: Vec::new(),
        };
        mappings.skip_unwritten();
        mappings
    }

    pub fn is_empty(&self) -> bool {
        self.loads.is_empty() && self.patches.is_empty() && self.covers.is_empty()
    }

    pub fn next_time(&self) -> Option<Time> {
        self.loads.first().map(|load| load.time)
    }

    pub fn next_sequence(&self) -> Option<u64> {
        let patch = self.patches.first().map(|patch| patch.before.sequence);
        let cover = self.covers.first().map(|cover| cover.after.sequence + 1);
        patch.into_iter().chain(cover).min()
    }

    /// Takes the loads up to and including `time`.
    pub fn take_until_time(
        &mut self,
        time: Time,
        mut emit: impl FnMut(NewMapping) -> Result<()>,
    ) -> Result<()> {
        while let [next, rest @ ..] = self.loads
            && next.time <= time
        {
            self.loads = rest;
            self.skip_unwritten();
            let Load { time, image, .. } = *next;
            let filling = Filling::of(next.function());
            self.map(
                Area { time, image, tid: None, range: next.range(), filling, renews_window: false },
                &mut emit,
            )?;
        }
        Ok(())
    }

    /// Takes the covers and patches that must come before the record at `sequence`.
    pub fn take_until_sequence(
        &mut self,
        sequence: u64,
        mut emit: impl FnMut(NewMapping) -> Result<()>,
    ) -> Result<()> {
        while let [next, rest @ ..] = self.covers
            && next.after.sequence < sequence
        {
            self.covers = rest;
            self.cover(next, &mut emit)?;
        }
        while let [next, rest @ ..] = self.patches
            && next.before.sequence <= sequence
        {
            self.patches = rest;
            self.skip_unwritten();
            let Patch { before: Moment { time, .. }, image, tid, filling, .. } = *next;
            let range = next.range.clone();
            self.map(
                Area { time, image, tid: Some(tid), range, filling, renews_window: true },
                &mut emit,
            )?;
        }
        Ok(())
    }

    fn skip_unwritten(&mut self) {
        let plan = self.plan;
        let is_unwritten = |id: Option<FunctionId>| id.is_some_and(|id| plan.slots[id].is_none());
        while self.loads.first().is_some_and(|next| is_unwritten(next.function())) {
            self.loads = &self.loads[1..];
        }
        while self.patches.first().is_some_and(|next| is_unwritten(next.filling.function())) {
            self.patches = &self.patches[1..];
        }
    }

    fn cover(&self, cover: &Cover, emit: &mut impl FnMut(NewMapping) -> Result<()>) -> Result<()> {
        let Cover { after: Moment { time, .. }, image, file } = *cover;
        let Some(extent) = self.plan.files[file].kind.extent() else { return Ok(()) };
        let mut path = Vec::new();
        self.stored.recorded_path(self.plan, file, &mut path);
        let pid = self.resolver.processes.images[image].pid.0;
        let build_id = Some(&self.stored.build_ids[file][..]);
        let of_file = Mapping { pid, tid: pid, path: &path, build_id, ..Mapping::default() };
        if let Some(&EhFrameMapping { address: start, len, offset }) =
            self.stored.eh_frame_mappings.get(&file)
        {
            emit(NewMapping { time, mapping: Mapping { start, len, offset, ..of_file } })?;
        }
        let Range { start, end } = extent.range;
        let mapping = Mapping { start, len: end - start, is_executable: true, ..of_file };
        emit(NewMapping { time, mapping })
    }

    fn map(&mut self, area: Area, emit: &mut impl FnMut(NewMapping) -> Result<()>) -> Result<()> {
        let Area { time, image, range: Range { start, end }, .. } = area;
        let pid = self.resolver.processes.images[image].pid;
        let blank = Mapping {
            pid: pid.0,
            tid: area.tid.unwrap_or(pid).0,
            start,
            len: end - start,
            path: b"//anon",
            ..Mapping::default()
        };
        let (id, shift) = match area.filling {
            Filling::Blank => return emit(NewMapping { time, mapping: blank }),
            Filling::Text { file, offset } => {
                let MappedFile { path, build_id } = &self.resolver.processes.files[file];
                let build_id = build_id.as_deref();
                let mapping = Mapping { offset, path, build_id, is_executable: true, ..blank };
                return emit(NewMapping { time, mapping });
            }
            Filling::Code { function, shift } => (function, shift),
        };
        let Some(slot) = self.plan.slots[id] else {
            return emit(NewMapping { time, mapping: blank });
        };
        if self.file.replace(slot.file) != Some(slot.file) {
            self.stored.recorded_path(self.plan, slot.file, &mut self.path);
        }
        let of_file = Mapping {
            path: &self.path,
            build_id: Some(&self.stored.build_ids[slot.file]),
            ..blank
        };
        if let Some(&EhFrameMapping { address: start, len, offset }) = self.stored.eh_frame_mappings.get(&slot.file)
            // A window is of use only at the addresses for which its file was made.
            && shift == 0
            && (self.windows.insert((image, slot.file)) || area.renews_window)
        {
            emit(NewMapping { time, mapping: Mapping { start, len, offset, ..of_file } })?;
        }
        let planned = &self.plan.files[slot.file];
        if planned.kind.extent().is_some() && self.plan.members(planned).len() > 1 {
            // hotspot counts a function's address from its own mapping, unless the last mapping
            // of a file's offset 0 was of the same file (`PerfElfMap::registerElf`). That one must
            // not stay, or libunwind would place the file by it.
            emit(NewMapping { time, mapping: Mapping { start: NOWHERE, len: 1, ..of_file } })?;
            emit(NewMapping { time, mapping: Mapping { start: NOWHERE, len: 1, ..blank } })?;
        }
        let skipped = start.wrapping_add(shift) - self.resolver.jit_code.functions[id].start;
        let offset = u64::from(slot.offset) + skipped;
        emit(NewMapping { time, mapping: Mapping { offset, is_executable: true, ..of_file } })
    }
}
