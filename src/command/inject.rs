//! Writes what the analysis planned.

use std::path::{Path, PathBuf};

use super::analysis::{Analysis, analyse};
use super::report;
use super::report::{Outcome, Sampled};
use crate::api::setting::OUTPUT;
use crate::api::{Options, Report, Result, Warning};
use crate::os::{Mapped, PathKind, ProtectedPaths};
use crate::resolve::stacks::are_converted;
use crate::util::Progress;
use crate::write::call_chains::{AllStacks, CollidingStacks};
use crate::write::elf_files;
use crate::write::mmaps::Mappings;
use crate::write::recording::Destination;
use crate::write::source_view::{SampleRewriter, SourceView};

/// Writes the ELF files for a recording's JIT code, and then a new recording that maps them.
///
/// # Errors
///
/// Fails if the recording cannot be read or an output cannot be written. Any earlier output is
/// then as it was. Trouble with a dump or map is no failure, but a warning in the report.
pub fn inject(options: &Options) -> Result<Report> {
    let reporting = Reporting { saved_at: None, is_read: true };
    Ok(run(options, reporting, &mut Progress::new(None))?.report)
}

/// What the caller will do with the report.
#[derive(Clone, Copy)]
pub struct Reporting<'a> {
    /// Where it will be written, and the setting that says so.
    pub saved_at: Option<(&'a Path, &'a str)>,
    /// If only its warnings are, it is spared the time of counting by function and by line.
    pub is_read: bool,
}

pub fn run(options: &Options, reporting: Reporting, progress: &mut Progress) -> Result<Outcome> {
    let output = output_path(options);
    analyse(options, progress, |analysis, progress| {
        let Analysis { recording, plan, symbols, resolver, calls, mmaps, .. } = analysis;
        let mut protected = ProtectedPaths::default();
        protected.add_input(&options.input);
        analysis.inputs().for_each(|input| protected.add_input(input.path()));
        symbols.inputs().for_each(|input| protected.add_input(input));
        protected.check(&output, OUTPUT)?;
        if let Some((path, setting)) = reporting.saved_at {
            protected.check(path, setting)?;
            protected.add_output(path);
        }
        protected.add_output(&output);
        let mut destination = Destination::prepare(&output, recording)?;

        let (stored, sampled) = rayon::join(
            || {
                let view = write_source_view(analysis, options, &protected)?;
                elf_files::write(plan, symbols, calls, recording, options, &protected, progress)
                    .map(|stored| (stored, view))
            },
            || if reporting.is_read { Sampled::of(analysis) } else { Ok(Sampled::default()) },
        );
        progress.end_phase("write ELFs");
        let write_recording = || {
            let (stored, view) = stored?;
            let mut mappings = Mappings::new(resolver, mmaps, plan, &stored, &calls.unmappings);
            let warnings =
                write(analysis, view.as_ref(), options, &mut destination, &mut mappings, progress)?;
            Result::Ok((warnings, stored.note(), view.is_some_and(|view| view.has_image())))
        };
        // The recording takes one core, and needs no dump.
        let (written, outcome) = rayon::join(write_recording, || {
            let outcome = draw_report(analysis, options, sampled?);
            analysis.discovery.files.iter().for_each(|file| file.bytes.release_pages());
            outcome
        });
        // An input that changed is the cause of whatever else went wrong.
        analysis.inputs().try_for_each(Mapped::check_unchanged)?;
        let (warnings, note, has_image) = written?;
        let mut outcome = outcome?;
        destination.publish()?;
        progress.end_phase("write recording");

        outcome.report.warnings.extend(warnings);
        outcome.report.warnings.extend(super::kept_scripts::keep(analysis, options));
        outcome.report.elf_files += u64::from(has_image);
        outcome.notes.extend(note);
        Ok(outcome)
    })
}

fn draw_report(analysis: &Analysis, options: &Options, sampled: Sampled) -> Result<Outcome> {
    let stack_counts = report::count_stacks(analysis, options)?;
    let mut outcome = report::of(analysis, options, sampled);
    outcome.add_cut_stacks(analysis.recording, options, &stack_counts);
    Ok(outcome)
}

fn write_source_view(
    analysis: &Analysis,
    options: &Options,
    protected: &ProtectedPaths,
) -> Result<Option<SourceView>> {
    let Analysis { recording, resolver, stacks, symbols, calls, .. } = analysis;
    if !options.by_function {
        return Ok(None);
    }
    SourceView::write(recording, resolver, stacks.as_ref(), symbols, calls, options, protected)
        .map(Some)
}

/// Writes the recording, with those of its samples rewritten that need it.
fn write(
    analysis: &Analysis,
    view: Option<&SourceView>,
    options: &Options,
    destination: &mut Destination,
    mappings: &mut Mappings,
    progress: &Progress,
) -> Result<Vec<Warning>> {
    let Analysis { recording, resolver, stacks, plan, .. } = analysis;
    if let Some(view) = view {
        let mut rewriter = SampleRewriter::new(view, recording, resolver, stacks.as_ref());
        let mut warnings = destination.write(recording, mappings, Some(&mut rewriter), progress)?;
        warnings.extend(view.warning().into_iter().chain(rewriter.warning()));
        return Ok(warnings);
    }
    if let Some(stacks) = stacks
        && are_converted(recording, options)
    {
        let mut all = AllStacks(stacks.unwinder());
        return destination.write(recording, mappings, Some(&mut all), progress);
    }
    if plan.colliding.is_empty() {
        return destination.write(recording, mappings, None, progress);
    }
    let mut colliding = CollidingStacks::new(recording, resolver, stacks.as_ref(), &plan.colliding);
    let mut warnings = destination.write(recording, mappings, Some(&mut colliding), progress)?;
    warnings.extend(colliding.warning());
    Ok(warnings)
}

pub fn output_path(options: &Options) -> PathBuf {
    match &options.output {
        Some(output) => output.clone(),
        None if PathKind::of(&options.input).is_open() => "-".into(),
        None => {
            let mut path = options.input.components().as_path().as_os_str().to_owned();
            path.push(".jitted");
            path.into()
        }
    }
}
