//! What a run on a recording would find.

use std::collections::BTreeMap;
use std::io;
use std::io::Write;

use serde::Serialize;

use crate::api::{Options, Report, Result};
use crate::command::analysis::analyse;
use crate::command::report;
use crate::os::Mapped;
use crate::read::recording::Recording;
use crate::resolve::ownership::Discovery;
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
            let sampled = report::Sampled::of(analysis)?;
            analysis.inputs().try_for_each(Mapped::check_unchanged)?;
            Ok(Self {
                path: shown(&options.input),
                kind: "recording",
                clock: clock_name(analysis.recording),
                processes: jit_processes(analysis.recording, analysis.discovery),
                report: report::of(analysis, options, sampled).report,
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
        for matched in &report.sources {
            let functions = counted(matched.counts.functions, "function");
            writeln!(out, "\n{}: {}, {functions}", shown(&matched.path), matched.kind)?;
            for repair in &matched.repairs {
                writeln!(out, "  {}: {}", repair.code, repair.message)?;
            }
        }
        write_report(out, report)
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
        discovery.log.looked_for.iter().map(|(image, path)| (*image, path.as_path(), false));
    let used = discovery.jit_code.matched_files.iter().zip(&discovery.files);
    let used = used.map(|(matched, file)| (matched.image, file.path(), true));
    let mut processes = BTreeMap::new();
    for (id, path, is_used) in looked_for.chain(used) {
        let image = &recording.processes.images[id];
        let process = processes.entry(id).or_insert_with(|| JitProcess {
            pid: image.pid.0,
            command: printable(&image.command),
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
    for matched in &process.sources {
        writeln!(out, "  uses:       {matched}")?;
    }
    if process.sources.is_empty() {
        writeln!(out, "  uses:       no dump or map")?;
    }
    Ok(())
}

fn write_report(out: &mut dyn Write, report: &Report) -> io::Result<()> {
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
