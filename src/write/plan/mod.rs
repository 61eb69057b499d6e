//! Decides which ELF files there will be, and where in them each function lies.

mod choice;
mod generations;
mod numbers;
mod packs;
mod request;
mod spacing;
mod unwinding;

use std::ops::Range;

use choice::{Choice, Storage};
use index_vec::IndexVec;
use numbers::Numbers;
use request::{Group, Request};
use rustc_hash::{FxHashMap, FxHashSet};
pub use unwinding::Cover;

use crate::api::Options;
use crate::model::{ElfId, FunctionId};
use crate::read::binaries::Binaries;
use crate::read::recording::Recording;
use crate::resolve::calls::Calls;
use crate::resolve::samples::Usage;
use crate::resolve::symbols::Symbols;
use crate::write::elf;
use crate::write::elf::Kind;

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
    /// The functions that perf would unwind by the CFI of another that held their address.
    pub colliding: FxHashSet<FunctionId>,
    /// Functions in stacks that are not mapped, because they lie inside a native binary.
    pub left_to_binaries: u64,
}

/// One ELF. Its members are all of one group.
pub struct PlannedFile {
    members: Range<u32>,
    pub kind: Kind,
    /// Roughly how many bytes of input go into it.
    pub weight: u32,
}

/// Where a function's first byte lies.
#[derive(Clone, Copy)]
pub struct Slot {
    pub file: ElfId,
    pub offset: u32,
}

impl Plan {
    pub fn new(
        recording: &Recording,
        binaries: &Binaries,
        symbols: &Symbols,
        usage: &Usage,
        calls: &Calls,
        options: &Options,
    ) -> Self {
        let request = &Request::new(recording, binaries, symbols, usage, calls, options);
        let choice = Choice::new(request);
        let mut plan = Self {
            files: IndexVec::new(),
            members: Vec::new(),
            offsets: Vec::new(),
            slots: vec![None; request.jit_code.functions.len()].into(),
            generations: generations::of(request),
            moves_without_unwinding: choice.moves_without_unwinding,
            covers: Vec::new(),
            colliding: FxHashSet::default(),
            left_to_binaries: 0,
        };
        packs::add(&mut plan, request, &choice);
        plan.add_singles(request, &choice.with_storage(Storage::Single).collect::<Vec<_>>());
        for id in choice.with_storage(Storage::Shared) {
            plan.slots[id] = plan.slots[id - request.jit_code.functions[id].distance_to_load()];
        }
        if request.is_unwound {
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
        let is_plain_pack = matches!(file.kind, Kind::Pack);
        if is_plain_pack { 0 } else { self.generations.get(&id).copied().unwrap_or(0) }
    }

    fn add_singles(&mut self, request: &Request, singles: &[FunctionId]) {
        if singles.is_empty() {
            return;
        }
        let numbers = Numbers::new(request.jit_code, request.is_unwound);
        let moves = request.jit_code.functions.iter_enumerated().filter(|(_, it)| !it.is_load());
        let moving: FxHashSet<_> = moves.map(|(id, moved)| id - moved.distance_to_load()).collect();
        self.files.raw.reserve_exact(singles.len());
        for &id in singles {
            let function = &request.jit_code.functions[id];
            let number = numbers.of(id, function);
            let (kind, offset) = if request.is_unwound {
                (Kind::AnchoredSingle { number }, 0)
            } else if moving.contains(&id) {
                (Kind::Movable { number }, elf::first_offset(function.has_code))
            } else {
                (Kind::Single { number }, elf::first_offset(function.has_code))
            };
            self.start_file(kind);
            self.add_member(id, offset, request.weight(id));
        }
    }

    fn start_file(&mut self, kind: Kind) {
        let end = self.members.len() as u32;
        self.files.push(PlannedFile { members: end..end, kind, weight: 0 });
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
