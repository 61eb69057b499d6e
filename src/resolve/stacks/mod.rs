//! Turns the copies of registers and stack in `--call-graph dwarf` samples into call chains.
//!
//! A frame is left by its CFI: that of the JIT function or native binary which held its address at
//! that moment. Code that has none is left by its frame pointer, as perf's unwinders do. Wherever
//! neither can be trusted, the stack ends.
//!
//! gimli evaluates the CFI. framehop, which wraps it, follows the frame pointer in silence wherever
//! a binary is missing or its CFI fails (`fallback_rule`), and that includes every expression that
//! reads memory, as those of signal frames do. It would so invent callers.

mod binary_cfi;
mod counts;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod machine;
mod row;
mod sites;

use std::ops::Range;

pub use self::counts::StackCounts;
use self::frame::{Frame, Memory};
use self::machine::Machine;
use self::sites::{Exit, Site, Sites};
use crate::api::Options;
use crate::format::perf_data::{Sample, context};
use crate::model::{ImageId, MappedFileId, Moment};
use crate::read::binaries::Binaries;
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::naming::Resolver;
use crate::resolve::ownership::Discovery;

/// How many bytes of CFI each word of a copy may cost to unwind. No real stack comes near that, and
/// it keeps the time for a contrived one in proportion to the recording's size.
const CFI_PER_CALLER: usize = 1024;

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The last frame is the thread's first.
    Root,
    /// The stack goes on beyond the copy.
    Cut,
    /// The last frame is in a native binary that this machine does not have.
    NoBinary(MappedFileId),
    /// Nothing tells the last frame's caller for certain.
    Lost,
}

pub struct Stack<'unwinder> {
    /// The user-space address of the sample, and then the last byte of each call that led there.
    pub frames: &'unwinder [u64],
    pub end: End,
}

/// Whether the output has call chains in the place of all the recording's stack copies.
pub fn are_converted(recording: &Recording, options: &Options) -> bool {
    (options.by_function || options.converts_stacks) && machine_to_unwind(recording).is_some()
}

fn machine_to_unwind(recording: &Recording) -> Option<Machine> {
    // The CFI of code that an earlier injection mapped is only in the forms that perf reads.
    let is_injected = recording.processes.images.iter().any(|image| image.is_injected);
    if is_injected || !recording.events.have_stack_copies() {
        return None;
    }
    Machine::of(&recording.header)
}

/// Makes `chain` the sample's kernel frames, followed by `user_frames`, with context markers.
pub fn join_chain(sample: &Sample, user_frames: &[u64], chain: &mut Vec<u64>) {
    chain.clear();
    let user_markers = [context::USER, context::USER_DEFERRED];
    chain.extend(sample.chain_words().take_while(|word| !user_markers.contains(word)));
    chain.push(context::USER);
    chain.extend_from_slice(user_frames);
}

/// What all threads share.
pub struct Stacks<'run> {
    sites: Sites<'run>,
    cache_bits: u32,
}

impl<'run> Stacks<'run> {
    /// `None` unless the recording has stack copies that can be unwound here.
    pub fn new(
        recording: &Recording,
        discovery: &'run Discovery,
        resolver: &'run Resolver<'run>,
        binaries: &'run Binaries<'run>,
    ) -> Option<Self> {
        let machine = machine_to_unwind(recording)?;
        let cache_bits = recording.samples.saturating_mul(16).clamp(1 << 8, 1 << 14).ilog2();
        Some(Self { sites: Sites::new(machine, discovery, resolver, binaries), cache_bits })
    }

    /// One thread's state. It takes about 4 MiB at most, however many samples it is given.
    pub fn unwinder(&self) -> Unwinder<'_> {
        let entries = std::iter::repeat_with(|| None).take(1 << self.cache_bits).collect();
        let cache = Cache { sites: &self.sites, entries, context: row::Context::new() };
        Unwinder { cache, frames: Vec::new() }
    }
}

pub struct Unwinder<'run> {
    cache: Cache<'run>,
    frames: Vec<u64>,
}

impl Unwinder<'_> {
    /// `None` if the sample has no user-space registers.
    pub fn unwind(&mut self, sample: &Sample, seen: SampleContext) -> Option<Stack<'_>> {
        let copy = sample.user_stack()?;
        let frame = Frame::sampled(self.cache.sites.machine, |number| copy.register(number))?;
        self.frames.clear();
        self.frames.push(frame.address);
        let mut end = End::Lost;
        if !copy.is_32_bit
            && let Some(memory) = Memory::new(&frame, copy.bytes, copy.is_full)
        {
            end = self.add_callers(frame, &memory, seen.image, seen.moment);
        }
        Some(Stack { frames: &self.frames, end })
    }

    /// Makes `chain` the sample's whole call chain, with context markers.
    pub fn call_chain(&mut self, sample: &Sample, seen: SampleContext, chain: &mut Vec<u64>) {
        match self.unwind(sample, seen) {
            Some(stack) => join_chain(sample, stack.frames, chain),
            None => {
                chain.clear();
                chain.extend(sample.chain_words());
            }
        }
    }

    fn add_callers(
        &mut self,
        mut frame: Frame,
        memory: &Memory,
        image: ImageId,
        moment: Moment,
    ) -> End {
        let mut site = self.cache.site(image, frame.address, moment);
        let mut cfi_left = 4 * row::LONGEST_ENTRY + CFI_PER_CALLER * memory.most_callers();
        // This also keeps the chain within the size of the copy that it stands for.
        while self.frames.len() <= memory.most_callers() {
            let left = match &site.exit {
                Exit::Cfi(row) => {
                    let Some(left) = cfi_left.checked_sub(row.entry_len) else { break };
                    cfi_left = left;
                    row.leave(&mut frame, memory)
                }
                Exit::FramePointer => frame.leave_by_frame_pointer(memory),
                Exit::None(end) => Err(*end),
            };
            if let Err(end) = left {
                return end;
            }
            let is_call = !site.is_signal_frame();
            // A call can be a function's last instruction, so its return address can be another's.
            let address = frame.address - u64::from(is_call);
            site = self.cache.site(image, address, moment);
            if !site.is_code || is_call && !site.may_be_returned_to {
                return End::Lost;
            }
            self.frames.push(if site.is_signal_frame() { frame.address } else { address });
        }
        End::Lost
    }
}

/// The sites that were met last, since finding and evaluating CFI takes a hundred times as long.
struct Cache<'run> {
    sites: &'run Sites<'run>,
    entries: Vec<Option<Entry>>,
    context: row::Context,
}

struct Entry {
    image: ImageId,
    address: u64,
    valid: Range<Moment>,
    site: Site,
}

impl Cache<'_> {
    #[inline]
    fn site(&mut self, image: ImageId, address: u64, moment: Moment) -> &Site {
        let hash = (address ^ u64::from(image.raw()) << 42).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let index = (hash >> 40) as usize & (self.entries.len() - 1);
        let slot = &mut self.entries[index];
        slot.take_if(|entry| {
            entry.address != address || entry.image != image || !entry.valid.contains(&moment)
        });
        let entry = slot.get_or_insert_with(|| {
            let (site, valid) = self.sites.find(image, address, moment, &mut self.context);
            Entry { image, address, valid, site }
        });
        &entry.site
    }
}
