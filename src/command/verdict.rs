//! Draws the report from what the phases found.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::analysis::Analysis;
use crate::api::{Code, Options, Repair, Report, Samples, SourceReport, Warning};
use crate::model::{LifeId, MappedFileId};
use crate::os::Access;
use crate::read::clock::Precision;
use crate::read::recording::{Backing, Processes, Recording};
use crate::read::sources::{Discovery, Source, Sources};
use crate::resolve::samples::SampleCounts;
use crate::resolve::symbols::FileSymbols;
use crate::resolve::timeline::Doubt;
use crate::runtime;
use crate::util::{counted, path_of, shown};

/// Up to one JIT sample in this many is put down to stubs that no runtime reports.
const STUB_SHARE: u64 = 20;

pub struct Verdict {
    pub report: Report,
    /// Decisions that cost nothing.
    pub notes: Vec<String>,
    /// The recording's permissions, which bound those of a saved report.
    pub access: Access,
}

pub fn of(analysis: &Analysis, options: &Options) -> Verdict {
    let Analysis { recording, discovery, symbols, usage, plan, .. } = analysis;
    let Discovery { sources, log, .. } = discovery;
    let counts = &usage.counts;
    let used = sources
        .functions
        .iter()
        .zip(&sources.is_used)
        .filter(|(function, is_used)| function.is_load() && **is_used);
    let described = sources.sources.iter().zip(&symbols.by_source);
    let report = Report {
        functions: used.count() as u64,
        elf_files: plan.files.len() as u64,
        samples: Samples {
            total: recording.samples,
            jit_named: counts.named,
            jit_with_line: counts.with_line,
            ..Samples::default()
        },
        sources: described.map(|(source, symbols)| describe(source, symbols, sources)).collect(),
        warnings: Vec::new(),
    };
    let mut verdict =
        Verdict { report, notes: log.notes.clone(), access: recording.input.access() };
    verdict.add_recording_faults(recording);
    let warnings = &mut verdict.report.warnings;
    warnings.extend(log.warnings.iter().map(|(_, warning)| warning.clone()));
    for FileSymbols { file, faults, .. } in &symbols.by_source {
        warnings.extend(faults.reports(file).filter_map(|fault| fault.warning(file.path())));
    }
    verdict.add_doubts(discovery, counts);
    let was_injected = verdict.add_earlier_injection(&recording.processes, counts);
    let never_reported = verdict.add_unreported(&recording.processes, discovery, counts);
    verdict.report.warnings.extend(never_reported.filter(|_| !was_injected));

    if recording.has_aux_trace && options.only_sampled {
        let cause = "--only-sampled keeps every function, since aux trace can show any of them";
        verdict.warn(Code::AUX_KEEPS_ALL, cause, "use --pack for fewer files");
    }
    if !usage.is_restored {
        let cause =
            "JIT memory is mapped again too often for all names to be restored for aux trace";
        verdict.warn(Code::OVER_LIMIT, cause, "record a shorter run");
    }
    if plan.moves_without_unwinding > 0 {
        let moves = counted(plan.moves_without_unwinding, "moved function");
        let cause = format!("stacks may end at {moves}, as copies of them would be too large");
        verdict.warn(Code::UNWIND_LOST, &cause, "record with frame pointers");
    }
    if verdict.report.functions == 0 && !was_injected {
        let processes = &recording.processes;
        let with_switch = |id| Some((id, runtime::switch(&processes.binaries(id))?));
        let known = processes.lives.indices().take(10_000).filter_map(with_switch);
        let likeliest = known.max_by_key(|(id, _)| {
            (counts.unreported.get(id), processes.lives[*id].memory.has_jit_memory)
        });
        let cause = format!("no JIT code was found for {}", shown(&recording.input.path));
        verdict.warn(
            Code::NO_JIT_CODE,
            &cause,
            likeliest.map_or(runtime::ANY_SWITCH, |(_, switch)| switch),
        );
    }
    verdict
}

fn describe(source: &Source, symbols: &FileSymbols, sources: &Sources) -> SourceReport {
    let file = symbols.file;
    let mut repairs: Vec<_> =
        symbols.faults.reports(file).filter_map(|fault| fault.repair()).collect();
    let mut add = |code, count: u64, message: &str| {
        repairs.extend((count > 0).then(|| Repair { code, count, message: message.to_owned() }))
    };
    let unused = source.function_ids().filter(|&id| !sources.is_used[id]).count() as u64;
    if source.is_fallback() {
        add("entry-covered", unused, "entries are left to the dump or the binary that covers them");
    } else {
        add("load-before-process", unused, "loads from before the process began are left out");
        let is_estimated = source.clock.precision == Precision::Estimated;
        add("clock-fitted", is_estimated.into(), "the dump's clock was fitted to the recording's");
    }
    let counts = file.counts.clone();
    SourceReport {
        path: file.path().to_owned(),
        kind: file.format.name(),
        pid: source.pid.0,
        counts,
        repairs,
    }
}

impl Verdict {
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

    fn add_doubts(&mut self, discovery: &Discovery, counts: &SampleCounts) {
        for (&(source, doubt), &count) in counts.in_doubt.iter().collect::<BTreeMap<_, _>>() {
            let (code, what, advice) = match doubt {
                Doubt::EstimatedClock => (
                    Code::CLOCK_ESTIMATED,
                    "at reused addresses rest on an estimate of the dump's clock",
                    "record with `perf record -k mono` for exact names",
                ),
                Doubt::MapOverlap => (
                    Code::MAP_OVERLAP,
                    "lie where entries with different names overlap, and got the later entry's name",
                    "record under `jitinject capture` to give the entries times",
                ),
                Doubt::CoarseTime => (
                    Code::CLOCK_COARSE,
                    "fell in the second in which their address changed hands, and got no name",
                    "use a jitdump, which has exact times",
                ),
                Doubt::NoTimes => (
                    Code::NO_TIMES,
                    "lie at addresses that several functions held, and without times got no name",
                    "record from the start, with `perf record -k mono -T`",
                ),
            };
            if matches!(doubt, Doubt::CoarseTime | Doubt::NoTimes) {
                self.report.samples.unnamed.ambiguous += count;
            }
            let cause = format!("{} {what}", counted(count, "sample"));
            self.warn_about(code, discovery.files[source].path(), &cause, advice);
        }
    }

    /// Returns whether there was one.
    fn add_earlier_injection(&mut self, processes: &Processes, counts: &SampleCounts) -> bool {
        let mappings = processes.lives.iter().flat_map(|life| life.memory.mappings());
        let count =
            mappings.filter(|mapping| matches!(mapping.backing, Backing::Injected(_))).count();
        if count > 0 {
            let mappings = counted(count as u64, "mapping");
            self.notes.push(format!(
                "{mappings} are from an earlier injection, so their processes are left as they are"
            ));
        }
        let path = |file: MappedFileId| path_of(&processes.files[file].path);
        let (present, missing): (BTreeMap<_, u64>, _) =
            counts.injected.iter().partition(|(file, _)| path(**file).exists());
        let lost = missing.values().sum();
        self.report.samples.jit_named += present.values().sum::<u64>();
        self.report.samples.unnamed.no_source += lost;
        if let Some(&first) = missing.keys().next() {
            let samples = counted(lost, "sample");
            let cause = format!(
                "{samples} lie in files of an earlier injection that are gone, such as {}",
                shown(path(first))
            );
            self.warn(Code::ELF_MISSING, &cause, "inject the original recording again");
        }
        count > 0
    }

    /// Returns the warning on code that a source leaves out, if there is much of it.
    fn add_unreported(
        &mut self,
        processes: &Processes,
        discovery: &Discovery,
        counts: &SampleCounts,
    ) -> Option<Warning> {
        let Discovery { sources, files, log } = discovery;
        let mut is_damaged: FxHashMap<LifeId, bool> =
            sources.early_parents.keys().map(|&child| (child, false)).collect();
        for (source, file) in sources.sources.iter().zip(files) {
            for life in source.lives(processes) {
                *is_damaged.entry(life).or_default() |= file.lost_records();
            }
        }
        let explained: FxHashSet<LifeId> = log.warnings.iter().map(|(life, _)| *life).collect();
        let Samples { unnamed, jit_unnamed, jit_named, .. } = &mut self.report.samples;
        let mut sourceless: BTreeMap<_, Vec<LifeId>> = BTreeMap::new();
        for (&id, &count) in counts.unreported.iter().collect::<BTreeMap<_, _>>() {
            let lineage = || processes.lineage(id, Default::default()).map(|(id, _)| id);
            match lineage().filter_map(|id| is_damaged.get(&id)).max() {
                Some(true) => unnamed.source_damaged += count,
                None if !processes.lives[id].is_injected => {
                    unnamed.no_source += count;
                    if !lineage().any(|id| explained.contains(&id)) {
                        sourceless
                            .entry(runtime::switch(&processes.binaries(id)))
                            .or_default()
                            .push(id);
                    }
                }
                _ => unnamed.never_reported += count,
            }
        }
        let never_reported = unnamed.never_reported;
        *jit_unnamed = unnamed.causes().map(|(count, _)| count).sum();

        let stubs = (*jit_named + *jit_unnamed) / STUB_SHARE;
        for (switch, lives) in sourceless {
            let others = if lives.len() > 1 {
                format!(" and {} more", lives.len() - 1)
            } else {
                String::new()
            };
            let process = &processes.lives[lives[0]];
            let samples = lives.iter().map(|life| counts.unreported[life]).sum();
            let cause = format!(
                "no dump or map was found for {process}{others}, with {} in JIT memory",
                counted(samples, "sample")
            );
            let warning =
                Warning::new(Code::NO_SOURCE, &cause, switch.unwrap_or(runtime::ANY_SWITCH));
            // A few samples in a process that is no known runtime are trampolines, such as libffi's.
            if switch.is_some() || samples > stubs {
                self.report.warnings.push(warning);
            } else {
                self.notes.push(warning.message);
            }
        }
        let cause = format!(
            "{} lie in code that the runtime never reported",
            counted(never_reported, "sample")
        );
        let advice = "check that the runtime reports all its code, stubs included, and that it had flushed its dump";
        (never_reported > stubs.max(10))
            .then(|| Warning::new(Code::UNREPORTED_CODE, &cause, advice))
    }
}
