//! Counts the samples of each function, as `perf report` does in its two columns.

use rustc_hash::FxHashMap;

use super::JIT_BLOCK_BITS;
use super::cache::{Cache, Cached};
use super::regions::Regions;
use crate::api::Result;
use crate::format::perf_data::Sample;
use crate::model::{FunctionId, Moment};
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::symbols::Symbols;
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

/// By the load that stands for each of perf's rows.
pub type ByFunction = FxHashMap<FunctionId, FunctionCounts>;

pub fn count_by_function(
    recording: &Recording,
    timeline: &Timeline,
    symbols: &Symbols,
) -> Result<ByFunction> {
    let functions = &timeline.sources.functions;
    let mut all = ByFunction::default();
    if functions.is_empty() {
        return Ok(all);
    }
    let regions = Regions::new(&functions.raw, &recording.processes);
    let tick =
        |moment: Moment| if recording.events.have_times { moment.time.0 } else { moment.sequence };
    let visit = |(counts, cache): &mut (ByFunction, Cache),
                 sample: &Sample,
                 seen: SampleContext| {
        let SampleContext { life, moment, .. } = seen;
        let mut row_at = |address: u64| {
            let block = regions.may_hold(address).then_some(address >> JIT_BLOCK_BITS)?;
            let attribution = cache.find(life, block, address, tick(moment)).unwrap_or_else(|| {
                let Resolution { attribution, cell, during, .. } =
                    timeline.resolve(life, address, moment);
                let after = tick(during.start);
                let before = tick(during.end);
                cache.insert(block, Cached { life, cell, after, before, attribution });
                attribution
            });
            Some(symbols.first_of_symbol(attribution.function()?))
        };
        if let Some(row) = seen.user_ip.and_then(&mut row_at) {
            counts.entry(row).or_default().own += 1;
        }
        for row in sample.call_chain().filter_map(row_at) {
            let counts = counts.entry(row).or_default();
            counts.on_stack += u64::from(counts.last_sample != moment.sequence);
            counts.last_sample = moment.sequence;
        }
    };
    let expected = recording.samples.min(2 * functions.len() as u64);
    let new = || (ByFunction::default(), Cache::new(expected));
    for (row, counts) in
        recording.fold_samples(new, visit, || ())?.into_iter().flat_map(|(batch, _)| batch)
    {
        let sums = all.entry(row).or_default();
        sums.own += counts.own;
        sums.on_stack += counts.on_stack;
    }
    Ok(all)
}
