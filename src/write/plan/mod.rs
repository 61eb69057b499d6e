//! Decides which ELF files there will be, and where in them each function lies.

mod by_function;
mod choice;
mod generations;
mod numbers;
mod packs;
mod unwinding;

use std::ops::Range;

pub use by_function::Merging;
use choice::{Choice, Storage};
use index_vec::IndexVec;
use numbers::Numbers;
use rustc_hash::{FxHashMap, FxHashSet};
pub use unwinding::{Cover, Stacks};

use crate::api::Options;
use crate::model::{ElfId, FunctionId, JitFileId};
use crate::read::discovery::JitCode;
use crate::read::recording::Processes;
use crate::write::elf;
use crate::write::elf::Layout;

/// All that a plan rests on.
pub struct Request<'run> {
    pub processes: &'run Processes,
    pub jit_code: &'run JitCode,
    pub options: &'run Options,
    pub layout: Layout,
    /// Equal for JIT files that may share a file.
    pub groups: IndexVec<JitFileId, usize>,
    pub merging: Option<Merging<'run>>,
    pub is_seen: &'run dyn Fn(FunctionId) -> bool,
    pub has_lines: &'run dyn Fn(FunctionId) -> bool,
    /// What a further copy of a function costs, and how much all copies may, in bytes.
    pub copy_size: &'run dyn Fn(FunctionId) -> u64,
    pub copy_budget: u64,
    pub stacks: Stacks<'run>,
}

/// Equal for functions that may share a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    group: u32,
    has_code: bool,
    /// perf's `__get_srcline` gives up on a whole file after 124 failed lookups in a row.
    has_lines: bool,
}

impl Request<'_> {
    fn group(&self, id: FunctionId) -> Group {
        let group = self.groups[self.jit_code.jit_file_id(id)] as u32;
        Group {
            group,
            has_code: self.jit_code.functions[id].has_code,
            has_lines: (self.has_lines)(id),
        }
    }

    fn is_packed(&self, id: FunctionId) -> bool {
        self.options.pack
            || self.options.by_function
            || self.jit_code.matched_file_of(id).is_fallback()
    }

    /// Roughly how many bytes of its JIT file describe a function, found without reading them.
    fn weight(&self, id: FunctionId) -> u32 {
        let functions = &self.jit_code.functions;
        let function = &functions[id];
        let code = if function.has_code { function.size } else { 0 };
        let mut lines = 0;
        if (self.has_lines)(id) {
            // A line record nearly always lies between its load and the load before.
            let is_first = id == self.jit_code.matched_file_of(id).functions.start;
            let previous = if is_first { 0 } else { functions[id - 1].name_at };
            let earliest = function.lines_at.map_or(previous, |at| at.get().max(previous));
            lines = u32::try_from(function.name_at.saturating_sub(earliest)).unwrap_or(u32::MAX);
        }
        code.saturating_add(function.name_len).saturating_add(lines)
    }
}

pub struct Plan {
    pub files: IndexVec<ElfId, PlannedFile>,
    /// The functions of all files, file by file.
    members: Vec<FunctionId>,
    /// Where each of those lies in its file.
    offsets: Vec<u32>,
    /// The copy that a function is mapped from, if it is mapped.
    pub slots: IndexVec<FunctionId, Option<Slot>>,
    /// In file order.
    pub covers: Vec<Cover>,
    /// Only those that are not 0.
    generations: FxHashMap<FunctionId, u16>,
    /// Sampled moves that were refused a copy of their own, so that stacks may end at them.
    pub moves_without_unwinding: u64,
    /// At most this many samples pass through a function that perf may unwind by another's rules.
    pub samples_in_doubt: u64,
    /// Functions in stacks that are not mapped, because they lie inside a native binary.
    pub left_to_binaries: u64,
}

/// One ELF. Its members are all of one group.
pub struct PlannedFile {
    members: Range<u32>,
    pub layout: Layout,
    /// The N of `jitted-PID-N.so` or `jitted-code-N.so`, or `None` for a pack, which is named after its contents.
    pub number: Option<u64>,
    /// Roughly how many bytes of input go into it.
    pub weight: u32,
    /// Only an anchored pack has one.
    pub extent: Option<Box<PlannedExtent>>,
}

pub struct PlannedExtent {
    pub range: Range<u64>,
    /// Functions of other files whose unwinding rules it holds too.
    pub neighbours: Vec<FunctionId>,
}

/// Where a function's first byte lies.
#[derive(Clone, Copy)]
pub struct Slot {
    pub file: ElfId,
    pub offset: u32,
}

impl Plan {
    pub fn new(request: &Request) -> Self {
        let choice = Choice::new(request);
        let mut plan = Self {
            files: IndexVec::new(),
            members: Vec::new(),
            offsets: Vec::new(),
            slots: vec![None; request.jit_code.functions.len()].into(),
            generations: generations::of(request),
            moves_without_unwinding: choice.moves_without_unwinding,
            covers: Vec::new(),
            samples_in_doubt: 0,
            left_to_binaries: 0,
        };
        match &request.merging {
            Some(merging) => by_function::add(&mut plan, request, merging, &choice),
            None => packs::add(&mut plan, request, &choice),
        }
        plan.add_singles(request, &choice.with_storage(Storage::Single).collect::<Vec<_>>());
        for id in choice.with_storage(Storage::Shared) {
            plan.slots[id] = plan.slots[id - request.jit_code.functions[id].distance_to_load()];
        }
        if request.layout == Layout::Anchored {
            unwinding::add(&mut plan, request, &choice);
        }
        plan
    }

    /// Never empty.
    pub fn members(&self, file: &PlannedFile) -> &[FunctionId] {
        &self.members[file.members.start as usize..file.members.end as usize]
    }

    /// The offset of each of its members.
    pub fn offsets(&self, file: &PlannedFile) -> &[u32] {
        &self.offsets[file.members.start as usize..file.members.end as usize]
    }

    /// What tells a member of `file` from the functions that held its addresses before it.
    pub fn generation(&self, id: FunctionId, file: &PlannedFile) -> u16 {
        // hotspot, which alone needs it, cannot read a plain pack.
        let is_plain_pack = file.layout == Layout::ByFunction
            || file.layout == Layout::Plain && file.number.is_none();
        if is_plain_pack { 0 } else { self.generations.get(&id).copied().unwrap_or(0) }
    }

    fn add_singles(&mut self, request: &Request, singles: &[FunctionId]) {
        if singles.is_empty() {
            return;
        }
        let numbers = Numbers::new(request.jit_code, request.layout == Layout::Anchored);
        let moves = request.jit_code.functions.iter_enumerated().filter(|(_, it)| !it.is_load());
        let moving: FxHashSet<_> = moves.map(|(id, moved)| id - moved.distance_to_load()).collect();
        self.files.raw.reserve_exact(singles.len());
        for &id in singles {
            let function = &request.jit_code.functions[id];
            let (layout, offset) = match request.layout {
                Layout::Anchored => (Layout::Anchored, 0),
                _ if moving.contains(&id) => {
                    (Layout::Movable, elf::first_offset(function.has_code))
                }
                plain => (plain, elf::first_offset(function.has_code)),
            };
            self.start_file(layout, Some(numbers.of(id, function)));
            self.add_member(id, offset, request.weight(id));
        }
    }

    fn start_file(&mut self, layout: Layout, number: Option<u64>) {
        let end = self.members.len() as u32;
        self.files.push(PlannedFile { members: end..end, layout, number, weight: 0, extent: None });
    }

    /// Adds to the file that was started last, and has the function mapped from there.
    fn add_member(&mut self, id: FunctionId, offset: u64, weight: u32) {
        self.add_copy(id, offset, weight);
        self.slots[id] = Some(Slot { file: self.files.last_idx(), offset: offset as u32 });
    }

    /// Adds to the file that was started last. Every kind of file keeps `offset` under 4 GiB.
    fn add_copy(&mut self, id: FunctionId, offset: u64, weight: u32) {
        let file = self.files.last_idx();
        self.files[file].members.end += 1;
        self.files[file].weight = self.files[file].weight.saturating_add(weight);
        self.members.push(id);
        self.offsets.push(offset as u32);
    }

    /// Whether the file that was started last stays within its bounds with one more member.
    fn has_room(&self, most_members: usize, weight: u32) -> bool {
        self.files.last().is_some_and(|file| {
            file.members.len() < most_members
                && file.weight.saturating_add(weight) <= packs::MOST_WEIGHT
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ImageId, Moment};
    use crate::read::examples;
    use crate::resolve::samples::Visit;

    /// The members of each file, for four functions of which the last is not sampled.
    fn files(layout: Layout, options: Options) -> Vec<Vec<usize>> {
        let processes = &examples::parent_and_child(50);
        let loads = [(1, 0..16), (2, 16..32), (3, 1 << 30..(1 << 30) + 16), (4, 32..48)];
        let first = Moment::default();
        let visits = [0, 1, 2].map(FunctionId::new).map(|function| Visit {
            function,
            image: ImageId::new(0),
            first,
            last: first,
            samples: 1,
        });
        let plan = Plan::new(&Request {
            processes,
            jit_code: &examples::dump(processes, &loads),
            options: &options,
            layout,
            groups: vec![0].into(),
            merging: None,
            is_seen: &|id| id != 3,
            has_lines: &|_| false,
            copy_size: &|_| 0,
            copy_budget: 0,
            stacks: Stacks { visits: &visits, rules: &|_| None, is_native: &|_| true },
        });
        let members = |file| plan.members(file).iter().map(|id| id.index()).collect();
        plan.files.iter().map(members).collect()
    }

    #[test]
    fn only_sampled_functions_get_files_on_request() {
        let options = Options { only_sampled: true, ..Options::new("") };
        assert_eq!(files(Layout::Plain, options), [[0], [1], [2]]);
    }

    #[test]
    fn only_unwinding_keeps_far_functions_apart() {
        let options = Options { pack: true, ..Options::new("") };
        assert_eq!(files(Layout::Plain, options.clone()), [[0, 1, 2, 3]]);
        assert_eq!(files(Layout::Anchored, options), [vec![3], vec![0, 1], vec![2]]);
    }
}
