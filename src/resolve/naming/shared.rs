//! Code in memory that several processes map. It is theirs alike, whichever of them loaded it.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::loads::{Content, Load, Loads};
use super::{Layer, Untimed};
use crate::model::{FunctionId, ImageId, Moment, SharedId, Time};
use crate::read::recording::{Mapping, Processes};
use crate::resolve::ownership::JitCode;
use crate::util::{EVERYWHERE, Layers, RangeIndex, Top};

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

/// Its ranges are offsets.
#[derive(Default)]
struct Entries(Vec<(Entry, Range<u64>)>);

struct Code {
    timed: Entries,
    index: RangeIndex<u32>,
    /// Of dumps without times, and of maps.
    untimed: [(Entries, Layers<u32>); 2],
}

pub struct SharedCode<'run> {
    processes: &'run Processes,
    /// For a process whose mappings are not recorded, one that it is a fork of.
    kin: FxHashMap<ImageId, ImageId>,
    code: FxHashMap<SharedId, Code>,
}

/// One address of one process, in shared memory.
pub struct Spot<'code> {
    code: &'code Code,
    address: u64,
    offset: u64,
}

impl<'run> SharedCode<'run> {
    pub fn new(
        processes: &'run Processes,
        jit_code: &JitCode,
        loads: &Loads,
        untimed: &[Untimed],
        appearance: impl Fn(FunctionId) -> u64,
    ) -> Self {
        let undescribed =
            jit_code.heirs.iter().filter(|heir| processes.images[heir.image].is_undescribed());
        let kin = undescribed
            .map(|heir| (heir.image, jit_code.matched_files[heir.matched].image))
            .collect();
        let mut shared = Self { processes, kin, code: FxHashMap::default() };
        let wanted = with_several_users(processes, jit_code);
        if wanted.is_empty() {
            return shared;
        }
        let mut all: FxHashMap<SharedId, (Entries, [Entries; 2])> = FxHashMap::default();
        let locate = |image, range: Range<u64>, entry: Entry| {
            let mapping = shared.mapping_for_load(image, range.start, entry.time)?;
            let memory = mapping.shared.filter(|memory| wanted.contains(memory))?;
            let offset = mapping.offset_of(range.start);
            let offsets = offset..offset.checked_add(range.end - range.start)?;
            Some((memory, (Entry { shift: range.start.wrapping_sub(offset), ..entry }, offsets)))
        };
        let own = loads.own.iter().map(|load| (load, Some(load.image)));
        for (load, writer) in own.chain(loads.foreign.iter().map(|load| (load, None))) {
            let Load { time, content, image, .. } = *load;
            if let Some((memory, entry)) =
                locate(image, load.range(), Entry { time, content, writer, shift: 0 })
            {
                all.entry(memory).or_default().0.0.push(entry);
            }
        }
        for &Untimed { id, image, layer, .. } in untimed {
            let entry =
                Entry { time: Time::END, content: Content::Function(id), writer: None, shift: 0 };
            if let Some((memory, entry)) = locate(image, jit_code.functions[id].range(), entry) {
                all.entry(memory).or_default().1[layer as usize].0.push(entry);
            }
        }
        let index = |(memory, (timed, untimed))| (memory, Code::new(timed, untimed, &appearance));
        shared.code = all.into_iter().map(index).collect();
        shared
    }

    /// Also narrows `cell` to the addresses that have the same mapping.
    fn mapping(
        &self,
        image: ImageId,
        address: u64,
        moment: Moment,
        cell: &mut Range<u64>,
    ) -> Option<&'run Mapping> {
        let processes = self.processes;
        processes.mapping_around(image, address, moment, cell).or_else(|| {
            let kin = self.kin.get(&processes.images[image].fork_tree)?;
            processes.mapping_around(*kin, address, Moment::end_of(Time::START), cell)
        })
    }

    /// Memory shows only once it is executable, which can be after its code was reported.
    fn mapping_for_load(&self, image: ImageId, address: u64, time: Time) -> Option<&'run Mapping> {
        let moment = Moment::end_of(time);
        let cell = &mut EVERYWHERE.clone();
        self.mapping(image, address, moment, cell)
            .or_else(|| self.processes.images[image].memory.view(address, moment, cell).next)
    }

    /// Also narrows `cell` to the addresses that are alike in this.
    #[inline]
    pub fn spot(
        &self,
        image: ImageId,
        address: u64,
        moment: Moment,
        cell: &mut Range<u64>,
    ) -> Option<Spot<'_>> {
        if self.code.is_empty() {
            return None;
        }
        let mapping = self.mapping(image, address, moment, cell)?;
        Some(Spot {
            code: self.code.get(&mapping.shared?)?,
            address,
            offset: mapping.offset_of(address),
        })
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
    fn new(
        mut timed: Entries,
        untimed: [Entries; 2],
        appearance: impl Fn(FunctionId) -> u64,
    ) -> Self {
        timed.0.sort_by_key(|(entry, _)| entry.time);
        let ranges = timed.0.iter().enumerate().map(|(id, (_, range))| (id as u32, range.clone()));
        let lay = |entries: Entries| {
            let ids = (0..entries.0.len() as u32).collect();
            let look =
                |id: u32| entries.0[id as usize].0.content.candidate().map_or(0, &appearance);
            let layers = Layers::new(ids, |id| entries.0[id as usize].1.clone(), look);
            (entries, layers)
        };
        Self { index: RangeIndex::new(ranges), untimed: untimed.map(lay), timed }
    }
}

impl Spot<'_> {
    /// The last entry up to `time`, and the first after it.
    pub fn around(&self, time: Time, cell: &mut Range<u64>) -> (Option<Entry>, Option<Entry>) {
        let entries = &self.code.timed;
        let found = self.code.index.around(self.offset, |id| entries.0[id as usize].0.time <= time);
        self.narrow(cell, &found.cell);
        let get = |id| self.entry(entries, id);
        (found.before.map(get), found.after.map(get))
    }

    /// The topmost function without a time, and its shift.
    pub fn top(&self, layer: Layer, cell: &mut Range<u64>) -> Option<(Top<FunctionId>, u64)> {
        let (entries, layers) = &self.code.untimed[layer as usize];
        let (top, extent) = layers.at(self.offset);
        self.narrow(cell, &extent);
        let Top { id, is_contested } = top?;
        let entry = self.entry(entries, id);
        Some((Top { id: entry.content.candidate()?, is_contested }, entry.shift))
    }

    /// Whether the address ever held several entries.
    pub fn is_reused(&self) -> bool {
        self.code.index.first(self.offset) != self.code.index.last(self.offset)
    }

    fn entry(&self, entries: &Entries, id: u32) -> Entry {
        let entry = entries.0[id as usize].0;
        Entry { shift: entry.shift.wrapping_add(self.offset).wrapping_sub(self.address), ..entry }
    }

    fn narrow(&self, cell: &mut Range<u64>, offsets: &Range<u64>) {
        let start = self.address.saturating_sub(self.offset - offsets.start);
        let end = self.address.saturating_add(offsets.end.saturating_sub(self.offset).max(1));
        *cell = cell.start.max(start)..cell.end.min(end);
    }
}
