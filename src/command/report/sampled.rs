//! What the samples show: their functions and their lines.

use std::cmp::Reverse;
use std::num::NonZeroU32;

use index_vec::IndexVec;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::api::{HotFunction, Result, SampledFunction, SampledLine};
use crate::command::analysis::Analysis;
use crate::model::FunctionId;
use crate::resolve::samples::{Counts, Place, Row, Site, SourceFunctions, SourceId, Tally};
use crate::resolve::symbols::{StableNames, Symbols};
use crate::util::printable;

/// How many functions the summary shows.
const HOTTEST: usize = 10;

type Names = IndexVec<SourceId, (String, Option<String>)>;

/// Each list has the hottest first.
#[derive(Default)]
pub struct Sampled {
    pub(super) functions: Vec<SampledFunction>,
    pub(super) lines: Vec<SampledLine>,
    pub(super) hottest: Vec<HotFunction>,
    pub(super) with_line: u64,
    pub(super) with_first_line: u64,
}

impl Sampled {
    /// This reads the samples once more.
    pub fn of(analysis: &Analysis) -> Result<Self> {
        let Analysis { recording, resolver, symbols, stacks, .. } = analysis;
        let as_rows = symbols.stable_names().map(|names| SourceFunctions::new(symbols, names));
        let tally = Tally::new(recording, resolver, symbols, stacks.as_ref(), as_rows.as_ref())?;
        let sums = match as_rows {
            Some(source_functions) => Sums::new(&tally, source_functions),
            None => {
                let names = StableNames::among(symbols, &counted_loads(symbols, &tally));
                Sums::new(&tally, SourceFunctions::new(symbols, &names))
            }
        };
        let events = &recording.events;
        let has_stacks =
            if events.have_stack_copies() { stacks.is_some() } else { events.have_call_chains() };
        Ok(Self {
            functions: functions(symbols, &tally, &sums, has_stacks),
            lines: sums.lines(),
            hottest: sums.hottest(),
            with_line: sums.by_line.values().map(|counts| counts.own).sum(),
            with_first_line: sums.with_first_line,
        })
    }
}

fn counted_loads(symbols: &Symbols, tally: &Tally) -> Vec<FunctionId> {
    let mut loads: Vec<_> = tally.by_site.keys().map(|&(id, _)| symbols.load_of(id)).collect();
    loads.par_sort_unstable();
    loads.dedup();
    loads
}

fn functions(
    symbols: &Symbols,
    tally: &Tally,
    sums: &Sums,
    has_stacks: bool,
) -> Vec<SampledFunction> {
    let mut by_load = FxHashMap::<FunctionId, Counts>::default();
    for (&(id, _), &counts) in &tally.by_site {
        by_load.entry(symbols.load_of(id)).or_default().add(counts);
    }
    let listed = tally.on_stack.par_iter().map(|(&row, &on_stack)| {
        let (load, (name, file), counts) = match row {
            Row::Load(id) => (
                Some(id),
                (printable(&symbols.name(id)), symbols.source_file(id)),
                by_load.get(&id),
            ),
            Row::Source(id) => (None, sums.names[id].clone(), sums.by_function.get(&id)),
        };
        let Counts { own, nearest } = counts.copied().unwrap_or_default();
        let samples_on_stack = has_stacks.then_some(on_stack);
        (
            load,
            SampledFunction {
                name,
                file,
                samples: own,
                samples_on_stack,
                samples_nearest: nearest,
            },
        )
    });
    let mut listed: Vec<_> = listed.collect();
    listed.par_sort_unstable_by(|(load, one), (other_load, other)| {
        let by_heat = heat(other).cmp(&heat(one));
        by_heat.then(load.cmp(other_load)).then_with(|| one.name.cmp(&other.name))
    });
    listed.into_iter().map(|(_, function)| function).collect()
}

fn heat(function: &SampledFunction) -> (u64, u64, Option<u64>) {
    (function.samples, function.samples_nearest, function.samples_on_stack)
}

/// The counts by innermost source function.
struct Sums {
    names: Names,
    by_function: FxHashMap<SourceId, Counts>,
    by_line: FxHashMap<(SourceId, String, NonZeroU32), Counts>,
    with_first_line: u64,
}

impl Sums {
    fn new(tally: &Tally, source_functions: SourceFunctions) -> Self {
        // Sorted, so that threads seldom wait for the decoding of the same function.
        let mut sites: Vec<(&Site, &Counts)> = tally.by_site.iter().collect();
        sites.par_sort_unstable_by_key(|&(site, _)| site);
        let placed =
            sites.into_par_iter().map(|(&site, &counts)| (source_functions.place(site), counts));
        let placed: Vec<(Place, Counts)> = placed.collect();
        let mut sums = Self {
            names: source_functions.into_names(),
            by_function: FxHashMap::default(),
            by_line: FxHashMap::default(),
            with_first_line: 0,
        };
        for (Place { function, line, has_first_line }, counts) in placed {
            sums.by_function.entry(function).or_default().add(counts);
            if let Some((file, line)) = line {
                sums.by_line.entry((function, file, line)).or_default().add(counts);
            }
            if has_first_line {
                sums.with_first_line += counts.own;
            }
        }
        sums
    }

    fn lines(&self) -> Vec<SampledLine> {
        let sampled = self.by_line.iter().filter(|(_, counts)| counts.own > 0);
        let mut sampled: Vec<_> = sampled
            .map(|((function, file, line), counts)| {
                (Reverse(counts.own), &self.names[*function].0, file, line.get())
            })
            .collect();
        sampled.par_sort_unstable();
        let lines = sampled.into_iter().map(|(Reverse(samples), function, file, line)| {
            SampledLine { function: function.clone(), file: file.clone(), line, samples }
        });
        lines.collect()
    }

    fn hottest(&self) -> Vec<HotFunction> {
        let counted = self.by_function.iter().filter(|(_, counts)| counts.nearest > 0);
        let mut counted: Vec<_> =
            counted.map(|(&id, counts)| (Reverse(counts.nearest), &self.names[id].0, id)).collect();
        counted.sort_unstable();
        let hottest = counted.into_iter().take(HOTTEST).map(|(Reverse(samples), name, id)| {
            HotFunction { name: name.clone(), samples, line: self.hottest_line(id) }
        });
        hottest.collect()
    }

    fn hottest_line(&self, id: SourceId) -> Option<(String, u32, u64)> {
        let own = self
            .by_line
            .iter()
            .filter(|((function, ..), counts)| *function == id && counts.nearest > 0);
        let (Reverse(samples), file, line) =
            own.map(|((_, file, line), counts)| (Reverse(counts.nearest), file, line)).min()?;
        Some((file.clone(), line.get(), samples))
    }
}
