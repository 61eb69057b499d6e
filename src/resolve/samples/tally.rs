//! Counts the samples of each function, as `perf report` does in its two columns, and those that
//! get a line. No output depends on these, so they are a pass of their own.

use rustc_hash::FxHashMap;

use super::JIT_BLOCK_BITS;
use super::cache::{Cache, Cached, Period};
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
        let visit = |(tally, cache): &mut (Self, Cache), sample: &Sample, seen: SampleContext| {
            if let Some((id, ip)) = seen.user_ip.and_then(|ip| finder.find(cache, ip, &seen)) {
                tally.by_function.entry(symbols.first_of_symbol(id)).or_default().own += 1;
                match lines.coverage(id, ip) {
                    Coverage::Line => tally.with_line += 1,
                    Coverage::FirstLine => tally.with_first_line += 1,
                    Coverage::None => {}
                }
            }
            for (id, _) in sample.call_chain().filter_map(|at| finder.find(cache, at, &seen)) {
                let counts = tally.by_function.entry(symbols.first_of_symbol(id)).or_default();
                counts.on_stack += u64::from(counts.last_sample != seen.moment.sequence);
                counts.last_sample = seen.moment.sequence;
            }
        };
        let expected = recording.samples.min(2 * functions.len() as u64);
        let new = || (Self::default(), Cache::new(expected));
        for (batch, _) in recording.fold_samples(new, visit, || ())? {
            all.absorb(batch);
        }
        Ok(all)
    }

    fn absorb(&mut self, other: Self) {
        self.with_line += other.with_line;
        self.with_first_line += other.with_first_line;
        for (row, counts) in other.by_function {
            let sums = self.by_function.entry(row).or_default();
            sums.own += counts.own;
            sums.on_stack += counts.on_stack;
        }
    }
}

struct Finder<'run> {
    timeline: &'run Timeline<'run>,
    regions: Regions,
    have_times: bool,
}

impl Finder<'_> {
    /// The function at `address`, and that address as the function itself has it.
    #[inline]
    fn find(
        &self,
        cache: &mut Cache,
        address: u64,
        &SampleContext { life, moment, .. }: &SampleContext,
    ) -> Option<(FunctionId, u64)> {
        let tick = |moment: Moment| if self.have_times { moment.time.0 } else { moment.sequence };
        let block = self.regions.may_hold(address).then_some(address >> JIT_BLOCK_BITS)?;
        if let Some(known) = cache.find(life, block, address, tick(moment)) {
            return Some((known.attribution.function()?, address));
        }
        let Resolution { attribution, shift, cell, during, .. } =
            self.timeline.resolve(life, address, moment);
        if shift == 0 {
            let period = Period { after: tick(during.start), before: tick(during.end) };
            cache.insert(block, Cached { life, cell, period, attribution });
        }
        Some((attribution.function()?, address.wrapping_add(shift)))
    }
}
