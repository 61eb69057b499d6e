//! Counts the samples of each function, as `perf report` does in its two columns, and those that
//! get a line. No output depends on these, so they are a pass of their own.

use rustc_hash::FxHashMap;

use super::JIT_BLOCK_BITS;
use super::cache::{Cache, Cached, Period};
use super::callers::Callers;
use super::regions::Regions;
use crate::api::Result;
use crate::format::perf_data::Sample;
use crate::model::{FunctionId, Moment};
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::symbols::{Coverage, LineCoverage, Symbols};
use crate::resolve::timeline::{Resolution, Timeline};

#[derive(Default)]
pub struct FunctionCounts {
    /// Samples that were taken in it.
    pub own: u64,
    /// Samples with it in their call chain, however often.
    pub on_stack: u64,
    /// The last of those, by its sequence.
    last_sample: u64,
}

#[derive(Default)]
pub struct Tally {
    /// By the load that stands for each of perf's rows.
    pub by_function: FxHashMap<FunctionId, FunctionCounts>,
    pub with_line: u64,
    pub with_first_line: u64,
}

impl Tally {
    pub fn new(recording: &Recording, timeline: &Timeline, symbols: &Symbols) -> Result<Self> {
        let functions = &timeline.sources.functions;
        let mut all = Self::default();
        if functions.is_empty() {
            return Ok(all);
        }
        let finder = Finder {
            timeline,
            regions: Regions::new(&functions.raw, &recording.processes),
            have_times: recording.events.have_times,
        };
        let lines = LineCoverage::new(symbols);
        let visit = |worker: &mut Worker, sample: &Sample, seen: SampleContext| {
            let own = seen.user_ip.and_then(|ip| finder.find(&mut worker.cache, ip, &seen).0);
            if let Some((id, ip)) = own {
                match lines.coverage(id, ip) {
                    Coverage::Line => worker.with_line += 1,
                    Coverage::FirstLine => worker.with_first_line += 1,
                    Coverage::None => {}
                }
                let row = worker.row(symbols.first_of_symbol(id));
                worker.rows[row].own += 1;
            }
            worker.count_chain(&finder, symbols, sample, &seen);
        };
        let expected = recording.samples.min(2 * functions.len() as u64);
        for worker in recording.fold_samples(|| Worker::new(expected), visit, || ())? {
            all.absorb(worker);
        }
        Ok(all)
    }

    fn absorb(&mut self, worker: Worker) {
        self.with_line += worker.with_line;
        self.with_first_line += worker.with_first_line;
        for (id, row) in worker.row_numbers {
            let sums = self.by_function.entry(id).or_default();
            sums.own += worker.rows[row].own;
            sums.on_stack += worker.rows[row].on_stack;
        }
    }
}

/// One thread's state.
struct Worker {
    with_line: u64,
    with_first_line: u64,
    rows: Vec<FunctionCounts>,
    row_numbers: FxHashMap<FunctionId, usize>,
    cache: Cache,
    callers: Callers,
    /// The last chain's JIT frames, the outermost first, each as its depth and its row.
    frames: Vec<(usize, usize)>,
}

impl Worker {
    fn new(expected: u64) -> Self {
        Self {
            with_line: 0,
            with_first_line: 0,
            rows: Vec::new(),
            row_numbers: FxHashMap::default(),
            cache: Cache::new(expected),
            callers: Callers::default(),
            frames: Vec::new(),
        }
    }

    fn row(&mut self, id: FunctionId) -> usize {
        *self.row_numbers.entry(id).or_insert_with(|| {
            self.rows.push(FunctionCounts::default());
            self.rows.len() - 1
        })
    }

    fn count_chain(
        &mut self,
        finder: &Finder,
        symbols: &Symbols,
        sample: &Sample,
        seen: &SampleContext,
    ) {
        let chain = sample.raw_chain();
        let inner = self.callers.advance(seen.life, finder.tick(seen.moment), chain);
        let shared = chain.len() - inner.len();
        self.frames.truncate(self.frames.partition_point(|&(depth, _)| depth < shared));
        for (word, depth) in inner.chunks(1).rev().zip(shared..) {
            let Some(address) = sample.addresses_in(word).next() else { continue };
            let (found, period) = finder.find(&mut self.cache, address, seen);
            self.callers.settle(period);
            if let Some((id, _)) = found {
                let row = self.row(symbols.first_of_symbol(id));
                self.frames.push((depth, row));
            }
        }
        for &(_, row) in &self.frames {
            let counts = &mut self.rows[row];
            counts.on_stack += u64::from(counts.last_sample != seen.moment.sequence);
            counts.last_sample = seen.moment.sequence;
        }
    }
}

struct Finder<'run> {
    timeline: &'run Timeline<'run>,
    regions: Regions,
    have_times: bool,
}

impl Finder<'_> {
    fn tick(&self, moment: Moment) -> u64 {
        if self.have_times { moment.time.0 } else { moment.sequence }
    }

    /// The function at `address` with that address as the function has it, and when that holds.
    #[inline]
    fn find(
        &self,
        cache: &mut Cache,
        address: u64,
        &SampleContext { life, moment, .. }: &SampleContext,
    ) -> (Option<(FunctionId, u64)>, Period) {
        if !self.regions.may_hold(address) {
            return (None, Period::ALWAYS);
        }
        let block = address >> JIT_BLOCK_BITS;
        if let Some(known) = cache.find(life, block, address, self.tick(moment)) {
            return (known.attribution.function().map(|id| (id, address)), known.period);
        }
        let Resolution { attribution, shift, cell, during, .. } =
            self.timeline.resolve(life, address, moment);
        let period = Period { after: self.tick(during.start), before: self.tick(during.end) };
        if shift == 0 {
            cache.insert(block, Cached { life, cell, period, attribution });
        }
        (attribution.function().map(|id| (id, address.wrapping_add(shift))), period)
    }
}
