//! Counts the samples of each function, as `perf report` does in its two columns, and those that
//! get a line. No output depends on these, so they are a pass of their own.

use rustc_hash::FxHashMap;

use super::callers::Callers;
use crate::api::Result;
use crate::format::perf_data::Sample;
use crate::model::FunctionId;
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::naming::{CachedResolver, Period, Resolver};
use crate::resolve::symbols::{Coverage, LineCoverage, Symbols};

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
    pub fn new(recording: &Recording, resolver: &Resolver, symbols: &Symbols) -> Result<Self> {
        let functions = &resolver.jit_code.functions;
        let mut all = Self::default();
        if functions.is_empty() {
            return Ok(all);
        }
        let pass = Pass { symbols, lines: LineCoverage::new(symbols) };
        let new = || Worker {
            with_line: 0,
            with_first_line: 0,
            rows: Vec::new(),
            row_numbers: FxHashMap::default(),
            cache: CachedResolver::new(resolver, recording),
            callers: Callers::default(),
            frames: Vec::new(),
        };
        let visit = |worker: &mut Worker, sample: &Sample, seen: SampleContext| {
            pass.count_own(worker, &seen);
            pass.count_chain(worker, sample, &seen);
        };
        for worker in recording.fold_samples(new, visit, || ())? {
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
struct Worker<'run> {
    with_line: u64,
    with_first_line: u64,
    rows: Vec<FunctionCounts>,
    row_numbers: FxHashMap<FunctionId, usize>,
    cache: CachedResolver<'run, Option<Hit>>,
    callers: Callers,
    /// The last chain's JIT frames, the outermost first, each as its depth and its row.
    frames: Vec<(usize, usize)>,
}

/// An address in a function.
#[derive(Clone, Copy)]
struct Hit {
    function: FunctionId,
    row: u32,
    /// What to add to the address, with wrapping, to get the function's own.
    shift: u64,
}

struct Pass<'run> {
    symbols: &'run Symbols<'run>,
    lines: LineCoverage<'run>,
}

impl Pass<'_> {
    fn count_own(&self, worker: &mut Worker, seen: &SampleContext) {
        let Some(ip) = seen.user_ip else { return };
        let (Some(hit), _) = self.find(worker, ip, seen) else { return };
        worker.rows[hit.row as usize].own += 1;
        match self.lines.coverage(hit.function, ip.wrapping_add(hit.shift)) {
            Coverage::Line => worker.with_line += 1,
            Coverage::FirstLine => worker.with_first_line += 1,
            Coverage::None => {}
        }
    }

    fn count_chain(&self, worker: &mut Worker, sample: &Sample, seen: &SampleContext) {
        let chain = sample.raw_chain();
        let inner = worker.callers.advance(seen.image, worker.cache.tick(seen.moment), chain);
        let shared = chain.len() - inner.len();
        worker.frames.truncate(worker.frames.partition_point(|&(depth, _)| depth < shared));
        for address in sample.addresses_in(inner) {
            worker.cache.prefetch(seen.image, address);
        }
        for (word, depth) in inner.chunks(1).rev().zip(shared..) {
            let Some(address) = sample.addresses_in(word).next() else { continue };
            let (hit, period) = self.find(worker, address, seen);
            worker.callers.settle(period);
            worker.frames.extend(hit.map(|hit| (depth, hit.row as usize)));
        }
        for &(_, row) in &worker.frames {
            let counts = &mut worker.rows[row];
            counts.on_stack += u64::from(counts.last_sample != seen.moment.sequence);
            counts.last_sample = seen.moment.sequence;
        }
    }

    /// Also tells when the answer holds.
    #[inline]
    fn find(
        &self,
        worker: &mut Worker,
        address: u64,
        seen: &SampleContext,
    ) -> (Option<Hit>, Period) {
        worker.cache.get(seen.image, address, seen.moment, |found| {
            let function = found.attribution.function()?;
            let first = self.symbols.first_of_symbol(function);
            let row = *worker.row_numbers.entry(first).or_insert_with(|| {
                worker.rows.push(FunctionCounts::default());
                worker.rows.len() - 1
            });
            Some(Hit { function, row: row as u32, shift: found.shift })
        })
    }
}
