//! Lists the functions that the samples show.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::api::{Result, SampledFunction};
use crate::command::analysis::Analysis;
use crate::resolve::samples::count_by_function;
use crate::util::printable;

/// The hottest first. This reads the samples once more.
pub fn sampled_functions(analysis: &Analysis) -> Result<Vec<SampledFunction>> {
    let Analysis { recording, timeline, symbols, .. } = analysis;
    // Only perf can unwind a copy of the stack.
    let has_stacks = recording.events.have_call_chains() && !recording.events.have_stack_copies();
    let mut counted = Vec::from_iter(count_by_function(recording, timeline, symbols)?);
    counted
        .sort_unstable_by_key(|(id, counts)| (Reverse(counts.own), Reverse(counts.on_stack), *id));
    let listed = counted.into_par_iter().map(|(id, counts)| SampledFunction {
        name: printable(&symbols.name(id)),
        file: symbols.source_file(id),
        samples: counts.own,
        samples_on_stack: has_stacks.then_some(counts.on_stack),
    });
    Ok(listed.collect())
}
