//! Code in memory that several processes map. It is theirs alike, whichever of them loaded it.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::loads::{Content, Load, Loads};
use super::{Layer, Untimed};
use crate::model::{FunctionId, ImageId, Moment, SharedId, Time};
use crate::read::recording::{Mapping, Processes};
use crate::resolve::ownership::JitCode;
use crate::util::{Layers, Probe, RangeIndex, Top};

/// Something that was put into shared memory.
#[derive(Clone, Copy)]
pub struct Entry {
    pub time: Time,
    pub content: Content,
    /// `None` if it is not recorded.
    pub writer: Option<ImageId>,
    /// From an offset to the writer's address. In what a lookup gives, from the reader's address.
    pub shift: u64,
}

impl Entry {
    pub fn of(load: &Load) -> Self {
        Self { time: load.time, content: load.content, writer: Some(load.image), shift: 0 }
    }
}

/// An entry with the offsets that it takes up.
struct Placed {
    entry: Entry,
    offsets: Range<u64>,
}

/// All that was put into one piece of shared memory.
#[derive(Default)]
struct Entries {
    timed: Vec<Placed>,
    /// By layer.
    untimed: [Vec<Placed>; 2],
}

struct Code {
    entries: Entries,
    timed: RangeIndex<u32>,
    untimed: [Layers<u32>; 2],
}

pub struct SharedCode<'run> {
    processes: &'run Processes,
    jit_code: &'run JitCode,
    code: FxHashMap<SharedId, Code>,
}

/// Where one address of one process lies in shared memory.
pub struct Place<'code> {
    code: &'code Code,
    offset: u64,
}

impl<'run> SharedCode<'run> {
    pub fn new(
        processes: &'run Processes,
        jit_code: &'run JitCode,
        loads: &Loads,
        untimed: &[Untimed],
        appearance: impl Fn(FunctionId) -> u64,
    ) -> Self {
        let mut shared = Self { processes, jit_code, code: FxHashMap::default() };
        let wanted = with_several_users(processes, jit_code);
        if wanted.is_empty() {
            return shared;
        }
        let mut all: FxHashMap<SharedId, Entries> = FxHashMap::default();
        let own = loads.own.iter().map(|load| (load, Some(load.image)));
        for (load, writer) in own.chain(loads.foreign.iter().map(|load| (load, None))) {
            let entry = Entry { writer, ..Entry::of(load) };
            if let Some((memory, placed)) = shared.locate(load.image, load.range(), entry) {
                all.entry(memory).or_default().timed.push(placed);
            }
        }
        for &Untimed { id, image, layer, .. } in untimed {
            let entry =
                Entry { time: Time::END, content: Content::Function(id), writer: None, shift: 0 };
            let range = jit_code.functions[id].range();
            if let Some((memory, placed)) = shared.locate(image, range, entry) {
                all.entry(memory).or_default().untimed[layer as usize].push(placed);
            }
        }
        for (memory, entries) in all.into_iter().filter(|(memory, _)| wanted.contains(memory)) {
            shared.code.insert(memory, Code::new(entries, &appearance));
        }
        shared
    }

    fn locate(
        &self,
        image: ImageId,
        range: Range<u64>,
        entry: Entry,
    ) -> Option<(SharedId, Placed)> {
        let probe = &Probe::at(range.start);
        let moment = Moment::end_of(entry.time);
        // Memory shows only once it is executable, which can be after its code was reported.
        let mapping = (self.mapping(image, probe, moment))
            .or_else(|| self.processes.images[image].memory.view(probe, moment).next)?;
        let offset = mapping.offset_of(range.start);
        let offsets = offset..offset.checked_add(range.end - range.start)?;
        let entry = Entry { shift: range.start.wrapping_sub(offset), ..entry };
        Some((mapping.shared?, Placed { entry, offsets }))
    }

    fn mapping(&self, image: ImageId, probe: &Probe, moment: Moment) -> Option<&'run Mapping> {
        let processes = self.processes;
        processes.mapping_around(image, probe, moment).or_else(|| {
            let parent = self.jit_code.stand_in_parent(processes, image)?;
            processes.mapping_around(parent, probe, Moment::end_of(Time::START))
        })
    }

    #[inline]
    pub fn place(&self, image: ImageId, probe: &Probe, moment: Moment) -> Option<Place<'_>> {
        if self.code.is_empty() {
            return None;
        }
        let mapping = self.mapping(image, probe, moment)?;
        let code = self.code.get(&mapping.shared?)?;
        Some(Place { code, offset: mapping.offset_of(probe.address()) })
    }
}

/// The shared memory that more than one process can have mapped.
fn with_several_users(processes: &Processes, jit_code: &JitCode) -> FxHashSet<SharedId> {
    let with_writers =
        jit_code.matched_files.iter().filter(|matched| matched.writers.are_several());
    let has_company: FxHashSet<ImageId> = with_writers.map(|matched| matched.image).collect();
    let mut first_users = FxHashMap::default();
    let mut wanted = FxHashSet::default();
    for (id, image) in processes.images.iter_enumerated() {
        for memory in image
            .memory
            .mappings()
            .iter()
            .filter(|mapping| mapping.is_executable)
            .filter_map(|mapping| mapping.shared)
        {
            if *first_users.entry(memory).or_insert(id) != id
                || image.has_forked
                || has_company.contains(&id)
            {
                wanted.insert(memory);
            }
        }
    }
    wanted
}

impl Code {
    fn new(mut entries: Entries, appearance: impl Fn(FunctionId) -> u64) -> Self {
        entries.timed.sort_by_key(|placed| placed.entry.time);
        let numbered = entries.timed.iter().enumerate();
        let timed = RangeIndex::new(numbered.map(|(id, it)| (id as u32, it.offsets.clone())));
        let untimed = entries.untimed.each_ref().map(|list| {
            Layers::new(
                (0..list.len() as u32).collect(),
                |id| list[id as usize].offsets.clone(),
                |id| list[id as usize].entry.content.candidate().map_or(0, &appearance),
            )
        });
        Self { entries, timed, untimed }
    }
}

/// Each method takes the probe that the place was found with.
impl Place<'_> {
    /// The last entry up to `time`, and the first after it.
    pub fn around(&self, probe: &Probe, time: Time) -> (Option<Entry>, Option<Entry>) {
        let list = &self.code.entries.timed;
        let found = probe.as_offset(self.offset, |offset| {
            self.code.timed.around(offset, |id| list[id as usize].entry.time <= time)
        });
        [found.before, found.after].map(|id| Some(self.entry(probe, &list[id? as usize]))).into()
    }

    /// The topmost function without a time, and its shift.
    pub fn top(&self, probe: &Probe, layer: Layer) -> Option<(Top<FunctionId>, u64)> {
        let layers = &self.code.untimed[layer as usize];
        let Top { id, is_contested } = probe.as_offset(self.offset, |offset| layers.at(offset))?;
        let entry = self.entry(probe, &self.code.entries.untimed[layer as usize][id as usize]);
        Some((Top { id: entry.content.candidate()?, is_contested }, entry.shift))
    }

    /// Whether it ever held several entries.
    pub fn is_reused(&self, probe: &Probe) -> bool {
        let index = &self.code.timed;
        probe.as_offset(self.offset, |offset| index.first(offset) != index.last(offset))
    }

    fn entry(&self, probe: &Probe, placed: &Placed) -> Entry {
        let shift = placed.entry.shift.wrapping_add(self.offset).wrapping_sub(probe.address());
        Entry { shift, ..placed.entry }
    }
}
