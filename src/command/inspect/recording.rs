//! What a run on a recording would find.

use std::collections::BTreeMap;
use std::io;
use std::io::Write;

use serde::Serialize;

use crate::api::{Options, Report, Result};
use crate::command::analysis::analyse;
use crate::command::verdict;
use crate::os::Mapped;
use crate::read::recording::Recording;
use crate::read::sources::Discovery;
use crate::util::{Progress, counted, printable, shown};

#[derive(Serialize)]
pub struct RecordingInspection {
    path: String,
    kind: &'static str,
    /// `monotonic`, `realtime`, `perf` and so on, or `none` if samples have no times.
    clock: String,
    processes: Vec<JitProcess>,
    pub report: Report,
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
    pub fn of(options: &Options) -> Result<Self> {
        analyse(options, &mut Progress::new(None), |analysis, _| {
            let sampled = verdict::Sampled::of(analysis)?;
            analysis.inputs().try_for_each(Mapped::check_unchanged)?;
            Ok(Self {
                path: shown(&options.input),
                kind: "recording",
                clock: clock_name(analysis.recording),
                processes: jit_processes(analysis.recording, analysis.discovery),
                report: verdict::of(analysis, options, sampled).report,
            })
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

fn jit_processes(recording: &Recording, discovery: &Discovery) -> Vec<JitProcess> {
    let looked_for =
        discovery.log.looked_for.iter().map(|(life, path)| (*life, path.as_path(), false));
    let used = discovery.sources.sources.iter().zip(&discovery.files);
    let used = used.map(|(source, file)| (source.life, file.path(), true));
    let mut processes = BTreeMap::new();
    for (id, path, is_used) in looked_for.chain(used) {
        let life = &recording.processes.lives[id];
        let process = processes.entry(id).or_insert_with(|| JitProcess {
            pid: life.pid.0,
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
    for path in &process.looked_for {
        writeln!(out, "  looked for: {path}")?;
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
