//! A report as lines for a person.

use std::path::Path;

use super::console::shell_word;
use crate::api::{Options, Report, Samples, SourceReport};
use crate::command::report::Outcome;
use crate::os::PathKind;
use crate::util::{Progress, counted, shown};

/// From here on, creating files is most of a run's time.
const MANY_FILES: u64 = 5_000;

pub fn of(report: &Report, options: &Options, output: &Path, perf: &Path) -> Vec<String> {
    let mut lines = vec![format!(
        "Read {} from {}, and wrote {}.",
        counted(report.functions, "function"),
        counted(report.sources.len() as u64, "source"),
        counted(report.elf_files, "ELF file"),
    )];
    lines.extend(samples(&report.samples));
    let callers = report.sampled_functions.iter().filter(|function| function.samples == 0).count();
    if callers > 0 {
        lines.push(format!(
            "  The call chains show {} as callers only.",
            counted(callers as u64, "more JIT function")
        ));
    }
    if report.elf_files >= MANY_FILES
        && !options.pack
        && !options.by_function
        && !options.only_sampled
    {
        lines.push(
            "For fewer files and a faster run, add --only-sampled, --pack or both.".to_owned(),
        );
    }

    if matches!(PathKind::of(output), PathKind::File | PathKind::Folder) {
        lines.push(format!("Next: {} report -i {}", shell_word(perf), shell_word(output)));
    }
    lines
}

fn samples(samples: &Samples) -> Vec<String> {
    let Samples { total, jit_named, jit_with_line, jit_with_first_line, jit_unnamed, ref unnamed } =
        *samples;
    let all = counted(total, "sample");
    let in_jit = jit_named + jit_unnamed;
    if in_jit == 0 {
        return vec![format!("Of {all}, none fell in JIT code.")];
    }
    let mut lines = vec![format!(
        "Of {all}, {in_jit} fell in JIT code: {jit_named} got a name, {jit_with_line} also a line."
    )];
    if jit_with_first_line > 0 {
        lines.push(format!("  {jit_with_first_line} got only their function's first line: the runtime tells no more."));
    }
    lines.extend(unnamed.causes().map(|(count, cause)| format!("  {count} got none: {cause}.")));
    lines
}

pub fn details(Outcome { report, notes, .. }: &Outcome, progress: &Progress) -> Vec<String> {
    let phases = progress
        .phases
        .iter()
        .map(|(phase, time)| format!("{:>10.1} ms  {phase}", time.as_secs_f64() * 1e3));
    let notes = notes.iter().map(|note| format!("note: {note}"));
    report.sources.iter().flat_map(source).chain(notes).chain(phases).collect()
}

fn source(source: &SourceReport) -> Vec<String> {
    let heading = format!(
        "{}: {} of process {}: {}",
        shown(&source.path),
        source.kind,
        source.pid,
        source.counts.in_words()
    );
    let repairs = source
        .repairs
        .iter()
        .map(|repair| format!("  repair[{}]: {}", repair.code, repair.message));
    [heading].into_iter().chain(repairs).collect()
}
