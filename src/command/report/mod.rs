//! Draws the report from what the phases found.

mod ambiguities;
mod earlier;
mod faults;
mod interpreted;
mod sampled;
mod stacks;
mod unneeded;
mod unreported;

use std::path::Path;

pub use sampled::Sampled;
pub use stacks::count_stacks;

use super::analysis::Analysis;
use crate::api::{Code, Options, Repair, Report, Samples, SourceReport, Warning};
use crate::os::Access;
use crate::read::clock::Precision;
use crate::read::recording::Recording;
use crate::resolve::ownership::{Discovery, JitCode, MatchedFile};
use crate::resolve::symbols::FileSymbols;
use crate::util::counted;

pub struct Outcome {
    pub report: Report,
    /// Decisions that cost nothing.
    pub notes: Vec<String>,
    /// The recording's permissions, which bound those of a saved report.
    pub access: Access,
}

pub fn of(analysis: &Analysis, options: &Options, sampled: Sampled) -> Outcome {
    let Analysis { recording, discovery, symbols, usage, plan, .. } = analysis;
    let Discovery { jit_code, log, .. } = discovery;
    let counts = &usage.counts;
    let used = jit_code
        .functions
        .iter()
        .zip(&jit_code.is_used)
        .filter(|(function, is_used)| function.is_load() && **is_used);
    let described = jit_code.matched_files.iter().zip(&symbols.by_jit_file);
    let report = Report {
        functions: used.count() as u64,
        elf_files: plan.files.len() as u64,
        samples: Samples {
            total: recording.samples,
            jit_named: counts.named,
            jit_with_line: sampled.with_line,
            jit_with_first_line: sampled.with_first_line,
            ..Samples::default()
        },
        sources: described.map(|(matched, symbols)| describe(matched, symbols, jit_code)).collect(),
        warnings: Vec::new(),
        sampled_functions: sampled.functions,
        sampled_lines: sampled.lines,
        hottest: sampled.hottest,
    };
    let mut outcome =
        Outcome { report, notes: log.notes.clone(), access: recording.input.access() };
    outcome.add_recording_faults(recording);
    outcome.report.warnings.extend(log.warnings.iter().map(|(_, warning)| warning.clone()));
    outcome.add_faults(analysis);
    let own_samples = Vec::from_iter(counts.by_function.iter().map(|(&id, &count)| (id, count)));
    let (warnings, notes) = symbols.losses(&own_samples, recording.samples);
    outcome.report.warnings.extend(warnings);
    outcome.notes.extend(notes);
    outcome.add_ambiguities(recording, discovery, counts);
    let was_injected = outcome.add_earlier_injection(recording, counts);
    let never_reported = outcome.add_unreported(&recording.processes, discovery, counts);
    outcome.report.warnings.extend(never_reported.filter(|_| !was_injected));
    outcome.add_interpreted(analysis);
    outcome.add_unneeded(analysis);

    if recording.has_aux_trace && options.only_sampled {
        let cause = "--only-sampled keeps every function, since aux trace can show any of them";
        outcome.warn(Code::AUX_KEEPS_ALL, cause, "use --pack for fewer files");
    }
    if !analysis.mmaps.is_restored {
        let cause =
            "JIT memory is mapped again too often for all names to be restored for aux trace";
        outcome.warn(Code::OVER_LIMIT, cause, "record a shorter run");
    }
    if plan.moves_without_unwinding > 0 {
        let moves = counted(plan.moves_without_unwinding, "moved function");
        let cause = format!("stacks may end at {moves}, as copies of them would be too large");
        outcome.warn(Code::UNWIND_LOST, &cause, "record with frame pointers");
    }
    if plan.left_to_binaries > 0 {
        let functions = counted(plan.left_to_binaries, "function");
        outcome.notes.push(format!(
            "{functions} inside a native binary left to its own symbols, so that stacks get through it"
        ));
    }
    if outcome.report.functions == 0 && !was_injected {
        outcome.add_no_jit_code(recording, discovery, counts);
    }
    outcome
}

fn describe(matched: &MatchedFile, symbols: &FileSymbols, jit_code: &JitCode) -> SourceReport {
    let file = symbols.file;
    let mut repairs: Vec<_> =
        symbols.faults.reports(file).filter_map(|fault| fault.repair()).collect();
    let mut add = |code, count: u64, message: &str| {
        repairs.extend((count > 0).then(|| Repair { code, count, message: message.to_owned() }))
    };
    let unused = matched.function_ids().filter(|&id| !jit_code.is_used[id]).count() as u64;
    if matched.is_fallback() {
        add("entry-covered", unused, "entries are left to the dump or the binary that covers them");
    } else {
        add("load-before-process", unused, "loads from before the process began are left out");
        let is_estimated = matched.clock.precision == Precision::Estimated;
        add("clock-fitted", is_estimated.into(), "the dump's clock was fitted to the recording's");
    }
    let counts = file.counts.clone();
    SourceReport {
        path: file.path().to_owned(),
        kind: file.format.name(),
        pid: matched.pid.0,
        counts,
        repairs,
    }
}

impl Outcome {
    fn warn(&mut self, code: Code, cause: &str, advice: &str) {
        self.report.warnings.push(Warning::new(code, cause, advice));
    }

    fn warn_about(&mut self, code: Code, path: &Path, cause: &str, advice: &str) {
        self.report.warnings.push(Warning::about(code, path, cause, advice));
    }

    fn add_recording_faults(&mut self, recording: &Recording) {
        for losses in recording.losses.chunk_by(|a, b| a.0 == b.0) {
            let causes = losses
                .iter()
                .map(|(_, loss)| format!("at offset {}: {}; ", loss.offset, loss.cause));
            let cause = causes.collect::<String>() + "the whole records before that are kept";
            let advice = "stop perf record with SIGINT to get all of them";
            self.warn_about(Code::RECORDING_TRUNCATED, &losses[0].0, &cause, advice);
        }
        let mut unknown: Vec<String> = (recording.unknown_records.iter())
            .map(|(kind, count)| format!("{} of type {kind}", counted(*count, "record")))
            .collect();
        unknown.extend((!recording.events.are_known).then(|| "some fields of samples".to_owned()));
        if !unknown.is_empty() {
            let cause =
                format!("copied unread, as jitinject does not know them: {}", unknown.join(", "));
            let advice = "open the output with the perf that recorded it, and if that fails too, the recording is damaged";
            self.warn_about(Code::UNKNOWN_RECORDS, &recording.input.path, &cause, advice);
        }
    }
}
