//! Has perf name each address once. It takes microseconds to print a frame, and a large recording
//! has millions of frames but only thousands of addresses.
//!
//! perf gets a copy in which a call chain holds only the addresses that no earlier one had. A last
//! frame, at an address that nothing can map, tells which of the stacks kept here it stands for.

use std::fs::File;
use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::tree::FrameId;
use crate::api::Result;
use crate::format::perf_data::{Sample, SampleEdit, context};
use crate::model::{ImageId, Moment, Time};
use crate::read::recording::{Processes, Recording, SampleContext};
use crate::util::Probe;
use crate::write::recording::{Rewriter, spool_rewritten};

/// The high half of that last frame. The low half is the number of an `Asked`.
const MARK: u64 = 0x7a6a_6974 << 32;
/// Leaves room for two more words in a record, and in what perf prints.
const LONGEST_CHAIN: usize = 8000;

/// A sample's stack, and those of its places that perf is to name.
#[derive(PartialEq, Eq, Hash)]
struct Asked {
    stack: u32,
    places: Range<u32>,
}

/// An address in one mapping, which is known by its record. Without one, its process stands in.
#[derive(PartialEq, Eq, Hash)]
enum Place {
    Mapped { record: u64, address: u64 },
    Unmapped { image: ImageId, address: u64 },
}

#[derive(Default)]
pub struct Stacks {
    /// Each has the numbers of its places, the innermost first.
    stacks: IndexSet<Box<[u32]>, FxBuildHasher>,
    asked: IndexSet<Asked, FxBuildHasher>,
    /// For each place, once perf has told it.
    frames: Vec<Option<FrameId>>,
}

impl Stacks {
    /// The copy, unless perf has to make the chains itself.
    pub fn abridge(recording: &Recording) -> Result<Option<(File, Self)>> {
        let events = &recording.events;
        let needs_perf = events.have_stack_copies() || events.have_branch_stacks();
        if needs_perf
            || recording.has_aux_trace
            || recording.input.is_directory
            || !events.have_call_chains()
        {
            return Ok(None);
        }
        let mut abridger = Abridger {
            processes: &recording.processes,
            stacks: Self::default(),
            places: IndexSet::default(),
            recent: FxHashMap::default(),
            stack: Vec::new(),
        };
        let file = spool_rewritten(recording, &mut abridger)?;
        let frames = vec![None; abridger.places.len()];
        Ok(Some((file, Self { frames, ..abridger.stacks })))
    }

    /// Takes a sample that perf printed, by its last frame's address and the frames before that.
    /// Gives the number of its stack, unless its chain was left whole.
    pub fn take(&mut self, last_address: u64, frames: &[FrameId]) -> Option<u32> {
        let Asked { stack, places } =
            self.asked.get_index(usize::try_from(last_address ^ MARK).ok()?)?;
        let named = &mut self.frames[places.start as usize..places.end as usize];
        if named.len() == frames.len() {
            named.iter_mut().zip(frames).for_each(|(named, &frame)| *named = Some(frame));
        }
        Some(*stack)
    }

    /// False if perf added or dropped frames, as it does in leaf functions of aarch64 and PowerPC.
    pub fn are_all_named(&self) -> bool {
        self.frames.iter().all(Option::is_some)
    }

    /// The innermost first.
    pub fn frames(&self, stack: u32) -> impl DoubleEndedIterator<Item = FrameId> {
        self.stacks[stack as usize].iter().filter_map(|&place| self.frames[place as usize])
    }
}

struct Abridger<'run> {
    processes: &'run Processes,
    stacks: Stacks,
    places: IndexSet<Place, FxBuildHasher>,
    /// The place that each address was last, and for how long it is that.
    recent: FxHashMap<(ImageId, u64), (u32, Range<Moment>)>,
    stack: Vec<u32>,
}

impl Abridger<'_> {
    fn place(&mut self, address: u64, SampleContext { image, moment, .. }: SampleContext) -> u32 {
        if let Some((place, interval)) = self.recent.get(&(image, address))
            && interval.contains(&moment)
        {
            return *place;
        }
        let place = match self.processes.mapping_at(image, address, moment) {
            Some(mapping) => Place::Mapped { record: mapping.moment.sequence, address },
            None => Place::Unmapped { image, address },
        };
        let place = self.places.insert_full(place).0 as u32;
        let view = self.processes.images[image].memory.view(&Probe::at(address), moment);
        let start = view.last.map_or(Moment::default(), |mapping| mapping.moment);
        let end = view.next.map_or(Moment::end_of(Time::END), |mapping| mapping.moment);
        self.recent.insert((image, address), (place, start..end));
        place
    }
}

impl Rewriter for Abridger<'_> {
    fn drops_stack_copies(&self) -> bool {
        false
    }

    fn rewrite(&mut self, sample: &Sample, seen: SampleContext, edit: &mut SampleEdit) {
        // perf joins a deferred chain to its sample, so both stay whole.
        let is_deferred =
            sample.ip.is_none() || sample.chain_words().any(|word| word == context::USER_DEFERRED);
        if is_deferred || !(1..LONGEST_CHAIN).contains(&sample.raw_chain().len()) {
            return;
        }
        let first_new = self.places.len() as u32;
        self.stack.clear();
        for word in sample.chain_words() {
            if context::is_marker(word) {
                edit.chain.push(word);
                continue;
            }
            let next_new = self.places.len() as u32;
            let place = self.place(word, seen);
            self.stack.push(place);
            if place == next_new {
                edit.chain.push(word);
            }
        }
        let Stacks { stacks, asked, .. } = &mut self.stacks;
        let known = stacks.get_index_of(&*self.stack);
        let stack =
            known.unwrap_or_else(|| stacks.insert_full(self.stack.as_slice().into()).0) as u32;
        let places = first_new..self.places.len() as u32;
        let places = if places.is_empty() { 0..0 } else { places };
        edit.chain
            .extend([context::USER, MARK | asked.insert_full(Asked { stack, places }).0 as u64]);
    }
}
