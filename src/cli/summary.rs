//! A report as lines for a person.

use std::path::Path;

use super::console::shell_word;
use crate::api::{HotFunction, Options, Report, Samples, SourceReport};
use crate::command::report::Outcome;
use crate::os::PathKind;
use crate::util::{Progress, counted, shown};

/// From here on, creating files is most of a run's time.
const MANY_FILES: u64 = 5_000;
/// A longer name is shown whole, but does not push the other rows' lines to the right.
const WIDEST_NAME: usize = 60;

pub fn of(report: &Report, options: &Options, output: &Path, perf: &Path) -> Vec<String> {
    let mut lines = vec![format!(
        "Read {} from {}, and wrote {}.",
        counted(report.functions, "function"),
        counted(report.sources.len() as u64, "source"),
        counted(report.elf_files, "ELF file"),
    )];
    let with_callees = report.sampled_functions.iter().map(|it| it.samples_nearest).sum();
    lines.extend(samples(&report.samples, with_callees));
    lines.extend(hottest(&report.hottest, report.samples.total));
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

/// `with_callees` is how many have a JIT function anywhere on their stack.
fn samples(samples: &Samples, with_callees: u64) -> Vec<String> {
    let Samples { total, jit_named, jit_with_line, jit_with_first_line, jit_unnamed, ref unnamed } =
        *samples;
    let all = counted(total, "sample");
    let in_jit = jit_named + jit_unnamed;
    let mut lines = Vec::new();
    // Where functions are only trampolines, as CPython's are, their own samples say nothing.
    if with_callees / 10 > in_jit || in_jit == 0 && with_callees > 0 {
        lines.push(format!(
            "Of {all}, {with_callees} fell in JIT functions or in the code that they called."
        ));
    } else if in_jit == 0 {
        lines.push(format!("Of {all}, none fell in JIT code."));
    } else {
        lines.push(format!(
            "Of {all}, {in_jit} fell in JIT code: {jit_named} got a name, {jit_with_line} also a line."
        ));
    }
    if jit_with_first_line > 0 {
        lines.push(format!("  {jit_with_first_line} got only their function's first line: the runtime tells no more."));
    }
    lines.extend(unnamed.causes().map(|(count, cause)| format!("  {count} got none: {cause}.")));
    lines
}

fn hottest(functions: &[HotFunction], total: u64) -> Vec<String> {
    if functions.is_empty() {
        return Vec::new();
    }
    let has_lines = functions.iter().any(|function| function.line.is_some());
    let heading = "Function, with its builtins and native calls";
    let lengths = functions.iter().map(|function| function.name.chars().count());
    let width = lengths.fold(heading.len(), usize::max).min(WIDEST_NAME);
    let last_heading = if has_lines { "Hottest line" } else { "" };
    let mut lines = vec![String::new(), format!("   Share  {heading:width$}  {last_heading}")];
    for HotFunction { name, samples, line } in functions {
        let mut text = format!("{:>8}  {name:width$}", share(*samples, total));
        if let Some((file, line, samples)) = line {
            let file = file.rsplit_once('/').map_or(&**file, |(_, name)| name);
            text += &format!("  {file}:{line} ({})", share(*samples, total));
        }
        lines.push(text);
    }
    lines.push(String::new());
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}

fn share(samples: u64, total: u64) -> String {
    format!("{:.1}%", 100.0 * samples as f64 / total.max(1) as f64)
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
