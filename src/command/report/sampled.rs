//! What the samples show: their functions, and how many have a line.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::api::{Result, SampledFunction};
use crate::command::analysis::Analysis;
use crate::resolve::samples::Tally;
use crate::util::printable;

#[derive(Default)]
pub struct Sampled {
    /// The hottest first.
    pub(super) functions: Vec<SampledFunction>,
    pub(super) with_line: u64,
    pub(super) with_first_line: u64,
}

impl Sampled {
    /// This reads the samples once more.
    pub fn of(analysis: &Analysis) -> Result<Self> {
        let Analysis { recording, resolver, symbols, .. } = analysis;
        let Tally { by_function, with_line, with_first_line } =
            Tally::new(recording, resolver, symbols)?;
        // Only perf can unwind a copy of the stack.
        let events = &recording.events;
        let has_stacks = events.have_call_chains() && !events.have_stack_copies();
        let mut counted = Vec::from_iter(by_function);
        counted.sort_unstable_by_key(|(id, counts)| {
            (Reverse(counts.own), Reverse(counts.on_stack), *id)
        });
        let listed = counted.into_par_iter().map(|(id, counts)| SampledFunction {
            name: printable(&symbols.name(id)),
            file: symbols.source_file(id),
            samples: counts.own,
            samples_on_stack: has_stacks.then_some(counts.on_stack),
        });
        Ok(Self { functions: listed.collect(), with_line, with_first_line })
    }
}
