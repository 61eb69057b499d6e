//! Counts the samples of each function and of each address. No output depends on these, so they
//! are a pass of their own.

mod source_functions;

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

pub use self::source_functions::{Place, SourceFunctions, SourceId};
use super::callers::Callers;
use crate::api::Result;
use crate::format::perf_data::{Sample, context};
use crate::model::FunctionId;
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::naming::{Attribution, CachedResolver, Period, Resolver};
use crate::resolve::stacks::{Stacks, Unwinder};
use crate::resolve::symbols::Symbols;

/// One of perf's rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Row {
    Load(FunctionId),
    Source(SourceId),
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Samples that were taken there.
    pub own: u64,
    /// Samples in which it is the innermost JIT frame that is not a stub of the runtime.
    pub nearest: u64,
}

impl Counts {
    pub fn add(&mut self, more: Self) {
        self.own += more.own;
        self.nearest += more.nearest;
    }
}

/// An instruction, by its function and an offset within it.
pub type Site = (FunctionId, u32);

#[derive(Default)]
pub struct Tally {
    pub by_site: FxHashMap<Site, Counts>,
    /// The samples with each row in their call chain, however often. It has every sampled row.
    pub on_stack: FxHashMap<Row, u64>,
}

impl Tally {
    /// The rows are those of `source_functions` if it is given, and else the loads.
    pub fn new(
        recording: &Recording,
        resolver: &Resolver,
        symbols: &Symbols,
        stacks: Option<&Stacks>,
        source_functions: Option<&SourceFunctions>,
    ) -> Result<Self> {
        let mut all = Self::default();
        if resolver.jit_code.functions.is_empty() {
            return Ok(all);
        }
        let new = || Worker {
            unwinder: stacks.map(Stacks::unwinder),
            callers: Callers::default(),
            counter: Counter {
                symbols,
                source_functions,
                cache: CachedResolver::new(resolver, recording),
                functions: FxHashMap::default(),
                rows: Rows::default(),
                by_site: FxHashMap::default(),
                frames: Vec::new(),
            },
        };
        let visit = |worker: &mut Worker, sample: &Sample, seen| worker.visit(sample, seen);
        for worker in recording.fold_samples(new, visit, || ())? {
            all.absorb(worker.counter);
        }
        Ok(all)
    }

    fn absorb(&mut self, counter: Counter) {
        for (site, counts) in counter.by_site {
            self.by_site.entry(site).or_default().add(counts);
        }
        for (row, number) in counter.rows.numbers {
            *self.on_stack.entry(row).or_default() += counter.rows.counts[number as usize].samples;
        }
    }
}

/// One thread's state.
struct Worker<'run, 'symbols> {
    unwinder: Option<Unwinder<'run>>,
    callers: Callers,
    counter: Counter<'run, 'symbols>,
}

impl Worker<'_, '_> {
    fn visit(&mut self, sample: &Sample, seen: SampleContext) {
        match self.unwinder.as_mut().and_then(|unwinder| unwinder.unwind(sample, seen)) {
            Some(stack) => {
                self.callers = Callers::default();
                self.counter.frames.clear();
                for (depth, &address) in stack.frames.iter().rev().enumerate() {
                    self.counter.push(depth, address, false, &seen);
                }
            }
            None => self.take_chain(sample, &seen),
        }
        self.counter.count(&seen, is_deferred(sample));
    }

    fn take_chain(&mut self, sample: &Sample, seen: &SampleContext) {
        let Self { callers, counter, .. } = self;
        let chain = sample.raw_chain();
        let changed = callers.advance(seen.image, counter.cache.tick(seen.moment), chain).len();
        // The innermost shared address can be sampled in one chain and returned to in the other.
        let inner = &chain[..chain.len().min(changed + 1)];
        let shared = chain.len() - inner.len();
        counter.frames.truncate(counter.frames.partition_point(|frame| frame.depth < shared));
        for address in sample.addresses_in(inner) {
            counter.cache.prefetch(seen.image, address);
        }
        for (index, depth) in (0..inner.len()).rev().zip(shared..) {
            let Some(address) = sample.addresses_in(&inner[index..=index]).next() else { continue };
            let is_return = sample.addresses_in(&inner[index.saturating_sub(1)..index]).count() > 0;
            callers.settle(counter.push(depth, address, is_return, seen));
        }
    }
}

/// Whether the kernel wrote the sample's user-space frames in a later record, which is visited too.
fn is_deferred(sample: &Sample) -> bool {
    let marker = [context::USER_DEFERRED.to_le_bytes(), context::USER_DEFERRED.to_be_bytes()];
    sample.raw_chain().iter().nth_back(1).is_some_and(|word| marker.contains(word))
}

struct Counter<'run, 'symbols> {
    symbols: &'run Symbols<'run>,
    source_functions: Option<&'run SourceFunctions<'symbols>>,
    cache: CachedResolver<'run, Found>,
    functions: FxHashMap<FunctionId, Hit>,
    rows: Rows,
    by_site: FxHashMap<Site, Counts>,
    /// The last chain's JIT frames, the outermost first, with one for each inlined function.
    frames: Vec<Frame>,
}

#[derive(Clone, Copy, Default)]
enum Found {
    #[default]
    NotJit,
    Unnamed,
    Function(Hit),
}

#[derive(Clone, Copy)]
struct Hit {
    function: FunctionId,
    /// The number of the compiled function's row.
    row: u32,
    is_stub: bool,
    /// The address at which the function is seen to start.
    start: u64,
}

struct Frame {
    depth: usize,
    /// `None` for JIT code without a name.
    named: Option<NamedFrame>,
}

#[derive(Clone, Copy)]
struct NamedFrame {
    site: Site,
    row: u32,
    is_stub: bool,
}

#[derive(Default)]
struct Rows {
    numbers: FxHashMap<Row, u32>,
    counts: Vec<OnStack>,
}

#[derive(Default)]
struct OnStack {
    samples: u64,
    /// The last of them, by its sequence.
    last: Option<u64>,
}

impl Rows {
    fn number(&mut self, row: Row) -> u32 {
        match self.numbers.entry(row) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.counts.push(OnStack::default());
                *new.insert(self.counts.len() as u32 - 1)
            }
        }
    }
}

impl Counter<'_, '_> {
    /// Adds the frames at an address, and tells when they hold.
    #[inline]
    fn push(
        &mut self,
        depth: usize,
        address: u64,
        is_return: bool,
        seen: &SampleContext,
    ) -> Period {
        let (found, period) = if is_return && self.source_functions.is_some() {
            self.find_caller(address, seen)
        } else {
            self.find(address, seen)
        };
        match found {
            Found::NotJit => {}
            Found::Unnamed => self.frames.push(Frame { depth, named: None }),
            Found::Function(Hit { function, row, is_stub, start }) => {
                let offset = (address.wrapping_sub(start) as u32).saturating_sub(is_return.into());
                let frame = NamedFrame { site: (function, offset), row, is_stub };
                self.frames.push(Frame { depth, named: Some(frame) });
                if let Some(source_functions) = self.source_functions {
                    for inlined in source_functions.inlined_at(frame.site) {
                        let row = self.rows.number(Row::Source(inlined));
                        self.frames.push(Frame { depth, named: Some(NamedFrame { row, ..frame }) });
                    }
                }
            }
        }
        period
    }

    /// Counts a sample whose chain is in `frames`.
    fn count(&mut self, seen: &SampleContext, is_deferred: bool) {
        let sequence = Some(seen.moment.sequence);
        for frame in self.frames.iter().filter_map(|frame| frame.named) {
            let row = &mut self.rows.counts[frame.row as usize];
            row.samples += u64::from(row.last != sequence);
            row.last = sequence;
        }
        let of_chain = self.frames.len();
        if let Some(ip) = seen.user_ip {
            self.push(usize::MAX, ip, false, seen);
        }
        if let Some(sampled) = self.frames.get(of_chain).and_then(|frame| frame.named) {
            self.by_site.entry(sampled.site).or_default().own += 1;
        }
        if !is_deferred && let Some(site) = self.nearest() {
            self.by_site.entry(site).or_default().nearest += 1;
        }
        self.frames.truncate(of_chain);
    }

    /// A stub counts only if no function is known to have called it. Code without a name may be a
    /// function, so the search ends there.
    fn nearest(&self) -> Option<Site> {
        let mut named = self.frames.iter().rev().map_while(|frame| frame.named);
        let innermost = named.clone().next();
        Some(named.find(|frame| !frame.is_stub).or(innermost)?.site)
    }

    /// A call can be a function's last instruction. perf takes the return address as it is, so
    /// this is only for the rows that are not perf's making.
    fn find_caller(&mut self, return_address: u64, seen: &SampleContext) -> (Found, Period) {
        let (at_call, period) = self.find(return_address.wrapping_sub(1), seen);
        if matches!(at_call, Found::Function(_)) {
            return (at_call, period);
        }
        let (found, Period { after, before }) = self.find(return_address, seen);
        (found, Period { after: after.max(period.after), before: before.min(period.before) })
    }

    #[inline]
    fn find(&mut self, address: u64, seen: &SampleContext) -> (Found, Period) {
        let Self { symbols, source_functions, cache, functions, rows, .. } = self;
        cache.get(seen.image, address, seen.moment, |found| match found.attribution {
            Attribution::Named(function, _) => {
                let hit = *functions.entry(function).or_insert_with(|| Hit {
                    function,
                    row: rows.number(match source_functions {
                        Some(source_functions) => Row::Source(source_functions.compiled(function)),
                        None => Row::Load(symbols.load_of(function)),
                    }),
                    is_stub: symbols.is_stub(function),
                    start: symbols.jit_code.functions[function].start,
                });
                Found::Function(Hit { start: hit.start.wrapping_sub(found.shift), ..hit })
            }
            Attribution::NotJit => Found::NotJit,
            _ => Found::Unnamed,
        })
    }
}
