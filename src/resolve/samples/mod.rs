//! The pass over every sample: which functions it can show, and how many samples get a name.

mod callers;
mod tally;
mod visits;

use std::hash::Hash;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use self::callers::Callers;
pub use self::tally::{Counts, Place, Row, Site, SourceFunctions, SourceId, Tally};
pub use self::visits::Visit;
use self::visits::Visits;
use crate::api::Result;
use crate::format::perf_data::Sample;
use crate::model::{FunctionId, ImageId, JitFileId, MappedFileId};
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::naming::{
    Ambiguity, Attribution, CachedResolver, Period, Resolution, Resolver,
};
use crate::resolve::stacks::{Stacks, Unwinder};
use crate::util::Progress;

/// Samples, by their sampled address.
#[derive(Default)]
pub struct SampleCounts {
    pub named: u64,
    /// Those that `named` counts.
    pub by_function: FxHashMap<FunctionId, u64>,
    pub ambiguous: FxHashMap<(JitFileId, Ambiguity), u64>,
    pub unreported: FxHashMap<ImageId, u64>,
    /// By the file that an earlier injection mapped.
    pub injected: FxHashMap<MappedFileId, u64>,
}

/// Is told what the pass finds at the addresses in samples.
pub trait Observer: Sync {
    /// What one thread gathers.
    type Notes: Default + Send;

    /// It is not told again of samples within the valid range and interval, which it may narrow.
    fn observe(&self, notes: &mut Self::Notes, seen: SampleContext, found: &mut Resolution);
}

pub struct Usage {
    pub counts: SampleCounts,
    /// By function. Empty unless samples hold copies of the stack.
    pub visits: Vec<Visit>,
    /// `None` if any function can be shown.
    seen: Option<IndexVec<FunctionId, AtomicBool>>,
}

impl Usage {
    pub fn is_seen(&self, function: FunctionId) -> bool {
        self.seen.as_ref().is_none_or(|seen| seen[function].load(Relaxed))
    }

    /// `converted` is given if the output has call chains in the place of its stack copies.
    pub fn new<O: Observer>(
        recording: &Recording,
        resolver: &Resolver,
        converted: Option<&Stacks>,
        observer: &O,
        progress: &Progress,
    ) -> Result<(Self, Vec<O::Notes>)> {
        let jit_code = resolver.jit_code;
        let pass = Pass {
            resolver,
            have_stacks: recording.events.have_stack_copies() && converted.is_none(),
            have_branch_stacks: recording.events.have_branch_stacks(),
            observer,
            seen: jit_code.functions.iter().map(|_| AtomicBool::new(false)).collect(),
        };
        let images = &recording.processes.images;
        let has_jit = images.iter().any(|image| image.memory.has_jit_memory || image.is_injected);
        let mut counts = SampleCounts::default();
        let mut visits = Visits::default();
        let mut notes = Vec::new();
        if has_jit || !jit_code.functions.is_empty() {
            let done = AtomicU64::new(0);
            let spans = recording.spans.len() as u64;
            let span_done =
                || progress.tell("reading samples", done.fetch_add(1, Relaxed) + 1, spans);
            let new = || Worker {
                batch: Batch::default(),
                cache: CachedResolver::new(resolver, recording),
                callers: Callers::default(),
                unwinder: converted.map(Stacks::unwinder),
            };
            let visit = |worker: &mut _, sample: &Sample, seen| pass.visit(worker, sample, seen);
            for Worker { batch, .. } in recording.fold_samples(new, visit, span_done)? {
                counts.absorb(batch.counts);
                visits.absorb(batch.visits);
                notes.push(batch.notes);
            }
        }
        let seen = (!recording.has_aux_trace).then_some(pass.seen);
        Ok((Self { counts, visits: visits.into_sorted(), seen }, notes))
    }
}

struct Pass<'run, O> {
    resolver: &'run Resolver<'run>,
    have_stacks: bool,
    have_branch_stacks: bool,
    observer: &'run O,
    seen: IndexVec<FunctionId, AtomicBool>,
}

/// One thread's state.
struct Worker<'run, Notes> {
    batch: Batch<Notes>,
    cache: CachedResolver<'run, Attribution>,
    callers: Callers,
    unwinder: Option<Unwinder<'run>>,
}

#[derive(Default)]
struct Batch<Notes> {
    notes: Notes,
    counts: SampleCounts,
    visits: Visits,
}

impl<O: Observer> Pass<'_, O> {
    fn visit(&self, worker: &mut Worker<O::Notes>, sample: &Sample, seen: SampleContext) {
        let Worker { batch, cache, callers, unwinder } = worker;
        let SampleContext { image, moment, .. } = seen;
        if let Some(ip) = seen.user_ip {
            let (attribution, _) =
                cache.get_anywhere(image, ip, moment, |found| self.settle(batch, seen, found));
            self.note_visit(batch, attribution, &seen);
            self.count(&mut batch.counts, image, attribution);
        }
        if self.seen.is_empty() {
            return;
        }
        // Any sample may be a visit's first, so no frame can be skipped then.
        let chain = sample.raw_chain();
        let chain = if self.have_stacks {
            chain
        } else {
            callers.advance(image, cache.tick(moment), chain)
        };
        sample.addresses_in(chain).for_each(|address| cache.prefetch(image, address));
        for address in sample.addresses_in(chain) {
            callers.settle(self.visit_address(batch, cache, address, &seen));
        }
        if let Some(stack) = unwinder.as_mut().and_then(|it| it.unwind(sample, seen)) {
            for &address in stack.frames {
                self.visit_address(batch, cache, address, &seen);
            }
            if !self.have_branch_stacks {
                return;
            }
        }
        sample.each_address_beyond_chain(|address, _| {
            self.visit_address(batch, cache, address, &seen);
        });
    }

    /// Tells when another sample at `address` would change nothing.
    #[inline(always)]
    fn visit_address(
        &self,
        batch: &mut Batch<O::Notes>,
        cache: &mut CachedResolver<Attribution>,
        address: u64,
        seen: &SampleContext,
    ) -> Period {
        let (attribution, period) =
            cache.get(seen.image, address, seen.moment, |found| self.settle(batch, *seen, found));
        self.note_visit(batch, attribution, seen);
        period
    }

    #[inline(always)]
    fn note_visit(
        &self,
        batch: &mut Batch<O::Notes>,
        attribution: Attribution,
        seen: &SampleContext,
    ) {
        if self.have_stacks
            && let Some(function) = attribution.function()
        {
            batch.visits.note(function, seen.image, seen.moment);
        }
    }

    fn settle(
        &self,
        batch: &mut Batch<O::Notes>,
        seen: SampleContext,
        found: &mut Resolution,
    ) -> Attribution {
        self.observer.observe(&mut batch.notes, seen, found);
        if let Some(id) = found.attribution.function()
            && !self.seen[id].load(Relaxed)
        {
            self.seen[id].store(true, Relaxed);
        }
        found.attribution
    }

    fn count(&self, counts: &mut SampleCounts, image: ImageId, attribution: Attribution) {
        let jit_code = self.resolver.jit_code;
        if let Attribution::Named(id, Some(kind)) | Attribution::Ambiguous(id, kind) = attribution {
            *counts.ambiguous.entry((jit_code.jit_file_id(id), kind)).or_default() += 1;
        }
        match attribution {
            Attribution::Named(id, _) => {
                counts.named += 1;
                *counts.by_function.entry(id).or_default() += 1;
            }
            Attribution::Unreported => *counts.unreported.entry(image).or_default() += 1,
            Attribution::Injected(file) => *counts.injected.entry(file).or_default() += 1,
            Attribution::Ambiguous(..) | Attribution::NotJit => {}
        }
    }
}

impl SampleCounts {
    fn absorb(&mut self, other: Self) {
        self.named += other.named;
        add_counts(&mut self.by_function, other.by_function);
        add_counts(&mut self.ambiguous, other.ambiguous);
        add_counts(&mut self.unreported, other.unreported);
        add_counts(&mut self.injected, other.injected);
    }
}

fn add_counts<Key: Eq + Hash>(sums: &mut FxHashMap<Key, u64>, more: FxHashMap<Key, u64>) {
    for (key, count) in more {
        *sums.entry(key).or_default() += count;
    }
}
