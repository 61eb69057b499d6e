//! What a run on a recording would find.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use crate::error::Result;
use crate::host::Mapped;
use crate::options::Options;
use crate::plan::Plan;
use crate::recording::{Input, Recording};
use crate::report::Report;
use crate::sources::Sources;
use crate::text::{counted, printable, shown};
use crate::timeline::{Timeline, Usage};
use crate::verdict;

#[derive(Serialize)]
pub struct RecordingInspection {
    path: String,
    kind: &'static str,
    /// `monotonic`, `realtime`, `perf` and so on, or `none` if samples have no times.
    clock: String,
    processes: Vec<JitProcess>,
    report: Report,
}

#[derive(Serialize)]
struct JitProcess {
    pid: u32,
    /// Escaped, as are the paths.
    command: String,
    looked_for: Vec<String>,
    sources: Vec<String>,
}

impl RecordingInspection {
    /// Runs the phases that write nothing.
    pub fn of(file: &Path, options: &Options) -> Result<Self> {
        let options = &Options { input: file.to_owned(), ..options.clone() };
        let input = Input::open(file)?;
        let recording = Recording::read(&input)?;
        let sources = Sources::gather(&recording, options)?;
        let timeline = Timeline::new(&recording, &sources);
        let usage = Usage::new(&recording, &sources, &timeline, &options.progress)?;
        let plan = Plan::new(&recording, &sources, &usage, options);
        let source_files = sources.sources.iter().map(|source| &source.listing.file);
        input.files().chain(source_files).try_for_each(Mapped::check_unchanged)?;
        Ok(Self {
            path: shown(file),
            kind: "recording",
            clock: clock_name(&recording),
            processes: jit_processes(&recording, &sources),
            report: verdict::report(&recording, &sources, &usage, options, &plan),
        })
    }

    pub fn has_faults(&self) -> bool {
        !self.report.is_complete()
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { clock, processes, report, .. } = self;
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

fn clock_name(recording: &Recording) -> String {
    match recording.events.clock {
        _ if !recording.events.have_times => "none".to_owned(),
        None => "perf".to_owned(),
        Some(0) => "realtime".to_owned(),
        Some(1) => "monotonic".to_owned(),
        Some(4) => "monotonic_raw".to_owned(),
        Some(7) => "boottime".to_owned(),
        Some(other) => format!("clock {other}"),
    }
}

fn jit_processes(recording: &Recording, sources: &Sources) -> Vec<JitProcess> {
    let looked_for =
        sources.log.looked_for.iter().map(|(life, path)| (*life, path.as_path(), false));
    let used = sources.sources.iter().map(|source| (source.life, source.listing.file.path(), true));
    let mut processes = BTreeMap::new();
    for (id, path, is_used) in looked_for.chain(used) {
        let life = recording.processes.life(id);
        let process = processes.entry(id).or_insert_with(|| JitProcess {
            pid: life.pid,
            command: printable(&life.command),
            looked_for: Vec::new(),
            sources: Vec::new(),
        });
        if is_used { &mut process.sources } else { &mut process.looked_for }.push(shown(path));
    }
    processes.into_values().collect()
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
    let samples = &report.samples;
    let in_jit = counted(samples.jit_named + samples.jit_unnamed, "sample");
    write!(out, "\nA run would name {} of {in_jit} in JIT code, ", samples.jit_named)?;
    writeln!(out, "{} with a line.", samples.jit_with_line)?;
    for (count, cause) in samples.unnamed.causes() {
        writeln!(out, "  {count} unnamed: {cause}")?;
    }
    for warning in &report.warnings {
        writeln!(out, "warning[{}]: {}", warning.code, warning.message)?;
    }
    Ok(())
}
