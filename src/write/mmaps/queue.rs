//! Turns loads and fix-ups into the mappings that are added to the recording.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::MmapPlan;
use super::fixups::{Contents, Fixup};
use crate::api::Result;
use crate::format::perf_data::side_band::Mapping;
use crate::model::{ElfId, FunctionId, ImageId, Moment, Pid, Time};
use crate::read::recording::MappedFile;
use crate::resolve::calls::Unmapping;
use crate::resolve::naming::{Load, Resolver};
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
    fixups: &'a [Fixup],
    covers: &'a [Cover],
    unmappings: &'a [Unmapping],
    /// The files whose `.eh_frame` a process has had mapped.
    eh_frames: BTreeSet<(ImageId, ElfId)>,
    forking: &'a FxHashSet<ImageId>,
    /// The file whose path is in `path`.
    file: Option<ElfId>,
    path: Vec<u8>,
}

/// What a load and a fix-up have in common.
struct Area {
    time: Time,
    image: ImageId,
    /// The thread to credit, if not the main one.
    tid: Option<Pid>,
    range: Range<u64>,
    contents: Contents,
    /// Whatever wiped the function may have wiped its `.eh_frame` mapping too.
    renews_eh_frame: bool,
}

impl<'a> Mappings<'a> {
    pub fn new(
        resolver: &'a Resolver,
        mmaps: &'a MmapPlan,
        plan: &'a Plan,
        stored: &'a Stored,
        unmappings: &'a [Unmapping],
    ) -> Self {
        let mut mappings = Self {
            resolver,
            plan,
            stored,
            loads: &mmaps.loads,
            fixups: &mmaps.fixups,
            covers: &plan.covers,
            unmappings,
            eh_frames: BTreeSet::new(),
            forking: &mmaps.forking,
            file: None,
            path: Vec::new(),
        };
        mappings.skip_unwritten();
        mappings
    }

    pub fn is_empty(&self) -> bool {
        self.loads.is_empty()
            && self.fixups.is_empty()
            && self.covers.is_empty()
            && self.unmappings.is_empty()
    }

    pub fn next_time(&self) -> Option<Time> {
        let load = self.loads.first().map(|load| load.time);
        load.into_iter().chain(self.unmappings.first().map(|it| it.time)).min()
    }

    pub fn next_sequence(&self) -> Option<u64> {
        let fixup = self.fixups.first().map(|fixup| fixup.before.sequence);
        let cover = self.covers.first().map(|cover| cover.after.sequence + 1);
        fixup.into_iter().chain(cover).min()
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
            let contents = Contents::of(next.function(), 0);
            // perf sorts by time, so the unmapping for an earlier fork can still be to come here.
            let renews_eh_frame = self.forking.contains(&image);
            self.map(
                Area { time, image, tid: None, range: next.range(), contents, renews_eh_frame },
                &mut emit,
            )?;
        }
        while let [Unmapping { time: due, image, address }, ref rest @ ..] = *self.unmappings
            && due <= time
        {
            self.unmappings = rest;
            let pid = self.resolver.processes.images[image].pid.0;
            let mapping = Mapping {
                pid,
                tid: pid,
                start: address,
                len: 1,
                path: b"//anon",
                ..Mapping::default()
            };
            emit(NewMapping { time: due, mapping })?;
        }
        Ok(())
    }

    /// Takes the covers and fix-ups that must come before the record at `sequence`.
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
        while let [next, rest @ ..] = self.fixups
            && next.before.sequence <= sequence
        {
            self.fixups = rest;
            self.skip_unwritten();
            let Fixup { before: Moment { time, .. }, image, tid, contents, .. } = *next;
            let range = next.range.clone();
            self.map(
                Area { time, image, tid: Some(tid), range, contents, renews_eh_frame: true },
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
        while self.fixups.first().is_some_and(|next| is_unwritten(next.contents.function())) {
            self.fixups = &self.fixups[1..];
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
        let anonymous = Mapping {
            pid: pid.0,
            tid: area.tid.unwrap_or(pid).0,
            start,
            len: end - start,
            path: b"//anon",
            ..Mapping::default()
        };
        let (id, shift) = match area.contents {
            Contents::Anonymous => return emit(NewMapping { time, mapping: anonymous }),
            Contents::BeforeFork => {
                let of_image = (image, ElfId::new(0))..(image + 1, ElfId::new(0));
                for key in self.eh_frames.range(of_image).copied().collect::<Vec<_>>() {
                    self.eh_frames.remove(&key);
                    let EhFrameMapping { address: start, len, .. } =
                        self.stored.eh_frame_mappings[&key.1];
                    emit(NewMapping { time, mapping: Mapping { start, len, ..anonymous } })?;
                }
                return emit(NewMapping { time, mapping: anonymous });
            }
            Contents::Text { file, offset } => {
                let MappedFile { path, build_id } = &self.resolver.processes.files[file];
                let build_id = build_id.as_deref();
                let mapping = Mapping { offset, path, build_id, is_executable: true, ..anonymous };
                return emit(NewMapping { time, mapping });
            }
            Contents::Code { function, shift } => (function, shift),
        };
        let Some(slot) = self.plan.slots[id] else {
            return emit(NewMapping { time, mapping: anonymous });
        };
        if self.file.replace(slot.file) != Some(slot.file) {
            self.stored.recorded_path(self.plan, slot.file, &mut self.path);
        }
        let of_file = Mapping {
            path: &self.path,
            build_id: Some(&self.stored.build_ids[slot.file]),
            ..anonymous
        };
        if let Some(&EhFrameMapping { address: start, len, offset }) = self.stored.eh_frame_mappings.get(&slot.file)
            // Its CFI is of use only at the addresses for which its file was made.
            && shift == 0
            && (self.eh_frames.insert((image, slot.file)) || area.renews_eh_frame)
        {
            emit(NewMapping { time, mapping: Mapping { start, len, offset, ..of_file } })?;
        }
        let planned = &self.plan.files[slot.file];
        if planned.kind.extent().is_some() && self.plan.members(planned).len() > 1 {
            // hotspot counts a function's address from its own mapping, unless the last mapping
            // of a file's offset 0 was of the same file (`PerfElfMap::registerElf`). That one must
            // not stay, or libunwind would place the file by it.
            emit(NewMapping { time, mapping: Mapping { start: NOWHERE, len: 1, ..of_file } })?;
            emit(NewMapping { time, mapping: Mapping { start: NOWHERE, len: 1, ..anonymous } })?;
        }
        let skipped = start.wrapping_add(shift) - self.resolver.jit_code.functions[id].start;
        let offset = u64::from(slot.offset) + skipped;
        emit(NewMapping { time, mapping: Mapping { offset, is_executable: true, ..of_file } })
    }
}
