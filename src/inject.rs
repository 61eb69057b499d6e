//! Runs the phases in order.

use std::time::{Duration, Instant};

use crate::error::Result;
use crate::host::{Mapped, is_standard_stream};
use crate::mappings::Mappings;
use crate::options::Options;
use crate::plan::Plan;
use crate::recording::{Input, Recording};
use crate::report::Report;
use crate::rewrite::{Destination, refuse_if_input};
use crate::sources::Sources;
use crate::timeline::{Timeline, Usage};
use crate::{store, verdict};

/// Writes the ELF files for a recording's JIT code, and then a new recording that maps them.
///
/// # Errors
///
/// Fails if the recording cannot be read or an output cannot be written. Any earlier output is
/// then as it was. Trouble with a dump or map is no failure, but a warning in the report.
pub fn inject(options: &Options) -> Result<Report> {
    let mut phases = Stopwatch { last: Instant::now(), laps: Vec::new() };
    let (input, output) = (Input::open(&options.input)?, options.output_path());
    let recording = Recording::read(&input)?;
    phases.lap("read recording");
    let sources = Sources::gather(&recording, options)?;
    phases.lap("read sources");

    let source_files: Vec<&Mapped> =
        sources.sources.iter().map(|source| &source.listing.file).collect();
    refuse_if_input(&output, &input, &source_files)?;
    if let Some(json) = options.json.as_deref().filter(|json| !is_standard_stream(json)) {
        refuse_if_input(json, &input, &source_files)?;
    }
    let mut destination = Destination::prepare(&output, &recording)?;

    let timeline = Timeline::new(&recording, &sources);
    let usage = Usage::new(&recording, &sources, &timeline, &options.progress)?;
    phases.lap("match samples");
    let plan = Plan::new(&recording, &sources, &usage, options);
    phases.lap("plan files");
    let stored = store::store(&plan, &sources, options);
    phases.lap("write ELFs");
    let written = stored.and_then(|stored| {
        let mut mappings = Mappings::new(&recording, &sources, &timeline, &usage, &plan, &stored);
        destination.write(&recording, &mut mappings, &options.progress)
    });
    // An input that changed is the cause of whatever else went wrong.
    input.files().chain(source_files).try_for_each(Mapped::check_unchanged)?;
    let warnings = written?;
    destination.publish()?;
    phases.lap("write recording");

    let mut report = verdict::report(&recording, &sources, &usage, options, &plan);
    report.warnings.extend(warnings);
    report.phases = phases.laps;
    Ok(report)
}

struct Stopwatch {
    last: Instant,
    laps: Vec<(&'static str, Duration)>,
}

impl Stopwatch {
    fn lap(&mut self, phase: &'static str) {
        let now = Instant::now();
        self.laps.push((phase, now - std::mem::replace(&mut self.last, now)));
    }
}
