//! The pass over every sample: which functions it can show, which mappings perf still needs for
//! that, and how many samples get a name.

mod callers;
mod mapped;
mod patch;
mod sweeps;
mod tally;
mod visits;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use index_vec::IndexVec;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::callers::Callers;
use self::patch::Patches;
pub use self::patch::{Filling, Patch};
use self::sweeps::Sweeps;
pub use self::tally::Tally;
pub use self::visits::Visit;
use self::visits::Visits;
use crate::api::Result;
use crate::format::perf_data::Sample;
use crate::model::{FunctionId, ImageId, JitFileId, MappedFileId, Moment};
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::naming::{
    Ambiguity, Attribution, CachedResolver, Load, Period, Resolution, Resolver,
};
use crate::util::Progress;

/// Samples, by their sampled address.
#[derive(Default)]
pub struct SampleCounts {
    pub named: u64,
    /// Those that `named` counts.
    pub by_function: FxHashMap<FunctionId, u64>,
    pub in_doubt: FxHashMap<(JitFileId, Ambiguity), u64>,
    pub unreported: FxHashMap<ImageId, u64>,
    /// By the file that an earlier injection mapped.
    pub injected: FxHashMap<MappedFileId, u64>,
}

pub struct Usage {
    /// Those that become mappings, in time order.
    pub loads: Vec<Load>,
    /// In file order.
    pub patches: Vec<Patch>,
    pub counts: SampleCounts,
    /// By function. Empty unless samples hold copies of the stack.
    pub visits: Vec<Visit>,
    /// False if aux trace has too many mappings for every name under them to be restored.
    pub is_restored: bool,
    /// `None` if any function can be shown.
    seen: Option<IndexVec<FunctionId, AtomicBool>>,
}

impl Usage {
    pub fn is_seen(&self, function: FunctionId) -> bool {
        self.seen.as_ref().is_none_or(|seen| seen[function].load(Relaxed))
    }

    pub fn new(recording: &Recording, resolver: &Resolver, progress: &Progress) -> Result<Self> {
        let jit_code = resolver.jit_code;
        let pass = Pass {
            resolver,
            have_stacks: recording.events.have_stack_copies(),
            sweeps: Sweeps::new(recording, resolver),
            seen: jit_code.functions.iter().map(|_| AtomicBool::new(false)).collect(),
        };
        let images = &recording.processes.images;
        let has_jit = images.iter().any(|image| image.memory.has_jit_memory || image.is_injected);
        let mut all = Batch::default();
        if has_jit || !jit_code.functions.is_empty() {
            let done = AtomicU64::new(0);
            let spans = recording.spans.len() as u64;
            let span_done =
                || progress.tell("reading samples", done.fetch_add(1, Relaxed) + 1, spans);
            let new = || Worker {
                batch: Batch::default(),
                cache: CachedResolver::new(resolver, recording),
                callers: Callers::default(),
            };
            let visit = |worker: &mut _, sample: &Sample, seen| pass.visit(worker, sample, seen);
            for worker in recording.fold_samples(new, visit, span_done)? {
                all.absorb(worker.batch);
            }
        }
        let is_restored = !recording.has_aux_trace || pass.restore_everything(&mut all);
        let seen = (!recording.has_aux_trace).then_some(pass.seen);
        let loads = match &seen {
            Some(seen) => mapped::choose(resolver, |id| seen[id].load(Relaxed)),
            None => mapped::all(resolver),
        };
        let mut patches = all.patches.into_distinct();
        patches.extend(pass.sweeps.blanks(resolver.processes, &loads, &patches));
        patches.extend(resolver.processes.moved_text.iter().map(Patch::restoring));
        patches.par_sort_unstable_by_key(|patch| {
            (patch.before.sequence, patch.before.time, patch.image, patch.range.start)
        });
        let visits = all.visits.into_sorted();
        Ok(Self { loads, patches, counts: all.counts, visits, is_restored, seen })
    }
}

struct Pass<'run> {
    resolver: &'run Resolver<'run>,
    have_stacks: bool,
    sweeps: Sweeps,
    seen: IndexVec<FunctionId, AtomicBool>,
}

/// One thread's state.
struct Worker<'run> {
    batch: Batch,
    cache: CachedResolver<'run, Attribution>,
    callers: Callers,
}

#[derive(Default)]
struct Batch {
    patches: Patches,
    counts: SampleCounts,
    visits: Visits,
}

impl Pass<'_> {
    fn visit(&self, worker: &mut Worker, sample: &Sample, seen: SampleContext) {
        let Worker { batch, cache, callers } = worker;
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
        // A visit counts each sample, so no frame can be skipped then.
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
        sample.each_address_beyond_chain(|address, _| {
            self.visit_address(batch, cache, address, &seen);
        });
    }

    /// Tells when another sample at `address` would change nothing.
    #[inline(always)]
    fn visit_address(
        &self,
        batch: &mut Batch,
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
    fn note_visit(&self, batch: &mut Batch, attribution: Attribution, seen: &SampleContext) {
        if self.have_stacks
            && let Some(function) = attribution.function()
        {
            batch.visits.note(function, seen.image, seen.moment);
        }
    }

    fn settle(
        &self,
        batch: &mut Batch,
        seen: SampleContext,
        found: &mut Resolution,
    ) -> Attribution {
        let SampleContext { image, tid, moment, .. } = seen;
        self.sweeps.apply(self.resolver.processes, image, moment, found);
        let function = found.attribution.function();
        if let Some(id) = function
            && !self.seen[id].load(Relaxed)
        {
            self.seen[id].store(true, Relaxed);
        }
        if found.needs_patch {
            let filling = function
                .map_or(Filling::Blank, |function| Filling::Code { function, shift: found.shift });
            let patch =
                Patch { before: moment, image, tid, range: found.valid_range.clone(), filling };
            batch.patches.add(found.valid_interval.start, patch);
            // An earlier sample, later in the file, must still move the patch forward.
            found.valid_interval.start = moment;
        }
        found.attribution
    }

    fn count(&self, counts: &mut SampleCounts, image: ImageId, attribution: Attribution) {
        let jit_code = self.resolver.jit_code;
        let mut ambiguity = |id: FunctionId, ambiguity| {
            *counts.in_doubt.entry((jit_code.jit_file_id(id), ambiguity)).or_default() += 1
        };
        match attribution {
            Attribution::Named(id, ambiguities) => {
                ambiguities.into_iter().for_each(|kind| ambiguity(id, kind));
                counts.named += 1;
                *counts.by_function.entry(id).or_default() += 1;
            }
            Attribution::Ambiguous(id, kind) => ambiguity(id, kind),
            Attribution::Unreported => *counts.unreported.entry(image).or_default() += 1,
            Attribution::Injected(file) => *counts.injected.entry(file).or_default() += 1,
            Attribution::NotJit => {}
        }
    }

    /// Aux trace can show any address, so each name is put back right after the mapping that hid it.
    /// Returns whether that stayed within bounds.
    fn restore_everything(&self, batch: &mut Batch) -> bool {
        let mut budget = 1_000_000 + 4 * self.seen.len();
        for (id, image) in self.resolver.processes.images.iter_enumerated() {
            for mapping in image.memory.mappings().iter().filter(|mapping| mapping.is_jit_memory())
            {
                let moment = Moment { sequence: mapping.moment.sequence + 1, ..mapping.moment };
                let context = SampleContext { image: id, tid: image.pid, moment, user_ip: None };
                let mut address = mapping.range.start;
                while address < mapping.range.end {
                    let Some(left) = budget.checked_sub(1) else { return false };
                    budget = left;
                    let mut found = self.resolver.resolve(id, address, moment);
                    self.settle(batch, context, &mut found);
                    address = found.valid_range.end;
                }
            }
        }
        true
    }
}

impl Batch {
    fn absorb(&mut self, other: Self) {
        fn add<Key: Eq + std::hash::Hash>(
            sums: &mut FxHashMap<Key, u64>,
            more: FxHashMap<Key, u64>,
        ) {
            more.into_iter().for_each(|(key, count)| *sums.entry(key).or_default() += count);
        }
        self.patches.absorb(other.patches);
        self.visits.absorb(other.visits);
        self.counts.named += other.counts.named;
        add(&mut self.counts.by_function, other.counts.by_function);
        add(&mut self.counts.in_doubt, other.counts.in_doubt);
        add(&mut self.counts.unreported, other.counts.unreported);
        add(&mut self.counts.injected, other.counts.injected);
    }
}
