//! Decides which ELF files there will be, and where in them each function lies.

mod choice;
mod mirrors;
mod numbers;
mod packs;
mod shelves;

use std::ops::Range;

use crate::code::FunctionId;
use crate::elf::{self, Layout};
use crate::options::Options;
use crate::recording::Recording;
use crate::sources::Sources;
use crate::timeline::Usage;
use choice::Choice;
use numbers::Numbers;
use shelves::Shelves;

pub struct Plan {
    pub files: Vec<PlannedFile>,
    /// The functions of all files, file by file.
    members: Vec<FunctionId>,
    /// By function.
    slots: Vec<Slot>,
    /// Sampled moves that were refused a copy of their own, so that stacks may end at them.
    pub moves_without_unwinding: u64,
}

/// One ELF. Its members all come from sources of one folder, process, target and access.
pub struct PlannedFile {
    members: Range<u32>,
    pub layout: Layout,
    /// The N of `jitted-PID-N.so`, or `None` for a pack, which is named after its contents.
    pub number: Option<u64>,
    /// Roughly how many bytes of input go into it.
    pub weight: u32,
}

/// Where a function's first byte lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    pub file: u32,
    pub offset: u32,
}

impl Slot {
    const NONE: Self = Self { file: u32::MAX, offset: 0 };
}

impl Plan {
    pub fn new(recording: &Recording, sources: &Sources, usage: &Usage, options: &Options) -> Self {
        // With aux trace every function counts as seen, and none is known to be in a stack.
        let is_unwound = recording.events.have_stack_copies() && !recording.has_aux_trace;
        let layout = if is_unwound { Layout::Anchored } else { Layout::Plain };
        let choice = Choice::new(sources, usage, options, layout);
        let mut plan = Self {
            files: Vec::new(),
            members: Vec::new(),
            slots: vec![Slot::NONE; sources.functions.len()],
            moves_without_unwinding: choice.moves_without_unwinding,
        };
        let shelves = Shelves::new(sources, options);
        let mut singles = Vec::new();
        if is_unwound {
            mirrors::add(&mut plan, &mut singles, recording, sources, &shelves, &choice);
        }
        packs::add(&mut plan, sources, &shelves, &choice);
        singles.extend(choice.singles());
        plan.add_singles(sources, &singles, layout);
        for (id, carrier) in choice.sharers() {
            plan.slots[id as usize] = plan.slots[carrier as usize];
        }
        plan
    }

    pub fn file_count(&self) -> u64 {
        self.files.len() as u64
    }

    /// Never empty.
    pub fn members(&self, file: &PlannedFile) -> &[FunctionId] {
        &self.members[file.members.start as usize..file.members.end as usize]
    }

    /// `None` for a function that is not written.
    pub fn slot(&self, function: FunctionId) -> Option<Slot> {
        Some(self.slots[function as usize]).filter(|slot| *slot != Slot::NONE)
    }

    fn add_singles(&mut self, sources: &Sources, singles: &[FunctionId], layout: Layout) {
        if singles.is_empty() {
            return;
        }
        let numbers = Numbers::new(sources, layout == Layout::Anchored);
        self.files.reserve_exact(singles.len());
        for &id in singles {
            let function = &sources.functions[id as usize];
            let offset = match layout {
                Layout::Plain => elf::first_offset(function.has_code),
                Layout::Anchored => 0,
            };
            self.start_file(layout, Some(numbers.of(id, function)));
            self.add_member(id, offset, packs::weight(sources, id));
        }
    }

    fn start_file(&mut self, layout: Layout, number: Option<u64>) {
        let end = self.members.len() as u32;
        self.files.push(PlannedFile { members: end..end, layout, number, weight: 0 });
    }

    /// Adds to the file that was started last. Every kind of file keeps `offset` under 4 GiB.
    fn add_member(&mut self, id: FunctionId, offset: u64, weight: u32) {
        let index = self.files.len() - 1;
        let file = &mut self.files[index];
        file.members.end += 1;
        file.weight = file.weight.saturating_add(weight);
        self.members.push(id);
        self.slots[id as usize] = Slot { file: index as u32, offset: offset as u32 };
    }

    /// Whether the file that was started last stays within its bounds with one more member.
    fn has_room(&self, most_members: usize, weight: u32) -> bool {
        self.files.last().is_some_and(|file| {
            file.members.len() < most_members
                && file.weight.saturating_add(weight) <= packs::MOST_WEIGHT
        })
    }
}
