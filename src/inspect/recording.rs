//! What a run on a recording would find.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use crate::error::Result;
use crate::inject;
use crate::options::Options;
use crate::report::Report;
use crate::survey::{JitProcess, Survey};
use crate::text::{counted, shown};

#[derive(Serialize)]
pub struct RecordingInspection {
    path: String,
    kind: &'static str,
    #[serde(flatten)]
    survey: Survey,
}

impl RecordingInspection {
    pub fn of(file: &Path, options: &Options) -> Result<Self> {
        let survey = inject::survey(&Options { input: file.to_owned(), ..options.clone() })?;
        Ok(Self { path: shown(file), kind: "recording", survey })
    }

    pub fn has_faults(&self) -> bool {
        !self.survey.report.is_complete()
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Survey { clock, processes, report } = &self.survey;
        writeln!(out, "{}: recording, {}", self.path, counted(report.samples.total, "sample"))?;
        writeln!(out, "  clock:      {clock}")?;
        for process in processes {
            write_process(out, process)?;
        }
        for source in &report.sources {
            let functions = counted(source.counts.functions, "function");
            writeln!(out, "\n{}: {}, {functions}", shown(&source.path), source.kind)?;
            for repair in &source.repairs {
                writeln!(out, "  {}: {}", repair.code, repair.message)?;
            }
        }
        write_verdict(out, report)
    }
}

fn write_process(out: &mut dyn Write, process: &JitProcess) -> io::Result<()> {
    writeln!(out, "\nprocess {} ({})", process.pid, process.command)?;
    for place in &process.looked_for {
        writeln!(out, "  looked for: {place}")?;
    }
    for source in &process.sources {
        writeln!(out, "  uses:       {source}")?;
    }
    if process.sources.is_empty() {
        writeln!(out, "  uses:       no dump or map")?;
    }
    Ok(())
}

fn write_verdict(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let (samples, unnamed) = (&report.samples, &report.samples.unnamed);
    let in_jit = counted(samples.jit_named + samples.jit_unnamed, "sample");
    write!(out, "\nA run would name {} of {in_jit} in JIT code, ", samples.jit_named)?;
    writeln!(out, "{} with a line.", samples.jit_with_line)?;
    let causes = [
        (unnamed.no_source, "no dump or map for the process"),
        (unnamed.source_damaged, "dump empty, cut short or damaged"),
        (unnamed.never_reported, "address never reported"),
        (unnamed.ambiguous, "address reused, and no times to tell by"),
    ];
    for (count, cause) in causes.into_iter().filter(|(count, _)| *count > 0) {
        writeln!(out, "  {count} unnamed: {cause}")?;
    }
    for warning in &report.warnings {
        writeln!(out, "warning[{}]: {}", warning.code, warning.message)?;
    }
    Ok(())
}
