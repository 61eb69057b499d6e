//! Draws the report from what the phases found.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::advice;
use crate::listing::Kind;
use crate::options::Options;
use crate::plan::Plan;
use crate::recording::{Backing, LifeId, Recording};
use crate::report::{Code, Repair, Report, Samples, SourceReport, Warning};
use crate::sources::{Precision, Source, Sources};
use crate::text::{counted, shown};
use crate::timeline::{Doubt, Tally, Usage};

/// Up to one JIT sample in this many is put down to stubs that no runtime reports.
const STUB_SHARE: u64 = 20;

pub fn report(
    recording: &Recording,
    sources: &Sources,
    usage: &Usage,
    options: &Options,
    plan: &Plan,
) -> Report {
    let used = (0..)
        .zip(&sources.functions)
        .filter(|&(id, function)| function.moved_from == 0 && sources.is_used(id));
    let (total, tally) = (recording.samples, &usage.tally);
    let mut report = Report {
        functions: used.count() as u64,
        elf_files: plan.file_count(),
        samples: Samples {
            total,
            jit_named: tally.named,
            jit_with_line: tally.with_line,
            ..Samples::default()
        },
        sources: sources.sources.iter().map(|source| describe(source, sources)).collect(),
        warnings: Vec::new(),
        notes: sources.log.notes.clone(),
        phases: Vec::new(),
        access: recording.input.access(),
    };
    report.add_recording_faults(recording);
    report.warnings.extend(sources.log.warnings.iter().map(|(_, warning)| warning.clone()));
    report.warnings.extend(sources.sources.iter().flat_map(|source| source.listing.warnings()));
    report.add_doubts(sources, tally);
    let was_injected = report.add_earlier_injection(recording, tally);
    report.add_unreported(recording, sources, tally, was_injected);

    if recording.has_aux_trace && options.only_sampled {
        let message = "--only-sampled keeps every function, since aux trace can show any of them; use --pack for fewer files";
        report.warn(Code::AuxKeepsAll, message);
    }
    if !usage.is_restored {
        let message = "JIT memory is mapped again too often for all names to be restored for aux trace; record a shorter run";
        report.warn(Code::OverLimit, message);
    }
    if plan.moves_without_unwinding > 0 {
        let moves = counted(plan.moves_without_unwinding, "moved function");
        report.warn(Code::UnwindLost, format!("stacks may end at {moves}, as copies of them would be too large; record with frame pointers"));
    }
    if report.functions == 0 && !was_injected {
        let lives = 0..recording.processes.lives.len().min(10_000) as LifeId;
        let is_likelier = |&id: &LifeId| {
            (tally.unreported.get(&id), recording.processes.life(id).memory.has_jit_memory)
        };
        let runtime =
            lives.filter(|&id| advice::switch(recording, id).is_some()).max_by_key(is_likelier);
        let switch =
            runtime.and_then(|id| advice::switch(recording, id)).unwrap_or(advice::ANY_RUNTIME);
        report.warn(
            Code::NoJitCode,
            format!("no JIT code was found for {}; {switch}", shown(&recording.input.path)),
        );
    }
    report
}

fn describe(source: &Source, sources: &Sources) -> SourceReport {
    let (listing, mut repairs) = (&source.listing, source.listing.repairs());
    let mut add = |code, count: u64, message: &str| {
        repairs.extend((count > 0).then(|| Repair { code, count, message: message.to_owned() }))
    };
    let unused = source.functions.clone().filter(|&id| !sources.is_used(id)).count() as u64;
    if listing.kind == Kind::PerfMap {
        add("entry-covered", unused, "entries are left to the dump or the binary that covers them");
    } else {
        add("load-before-process", unused, "loads from before the process began are left out");
        let is_estimated = source.clock.precision == Precision::Estimated;
        add("clock-fitted", is_estimated.into(), "the dump's clock was fitted to the recording's");
    }
    SourceReport {
        path: listing.file.path().to_owned(),
        kind: listing.kind.name(),
        pid: source.pid,
        counts: listing.counts.clone(),
        repairs,
    }
}

impl Report {
    fn warn(&mut self, code: Code, message: impl Into<String>) {
        self.warnings.push(Warning::new(code, message));
    }

    fn add_recording_faults(&mut self, recording: &Recording) {
        for losses in recording.losses.chunk_by(|a, b| a.0 == b.0) {
            let causes: Vec<String> = losses
                .iter()
                .map(|(_, loss)| format!("at offset {}: {}", loss.offset, loss.cause))
                .collect();
            let (path, causes) = (shown(&losses[0].0), causes.join("; "));
            let message = format!(
                "{path}: {causes}; the whole records before that are kept; stop perf record with SIGINT to get all of them"
            );
            self.warn(Code::RecordingTruncated, message);
        }
        let mut unknown: Vec<String> = (recording.unknown_records.iter())
            .map(|(kind, count)| format!("{} of type {kind}", counted(*count, "record")))
            .collect();
        unknown.extend((!recording.events.are_known).then(|| "some fields of samples".to_owned()));
        if !unknown.is_empty() {
            let (path, unknown) = (shown(&recording.input.path), unknown.join(", "));
            let message = format!(
                "{path}: copied unread, as jitinject does not know them: {unknown}; open the output with the \
                 perf that recorded it, and if that fails too, the recording is damaged"
            );
            self.warn(Code::UnknownRecords, message);
        }
    }

    fn add_doubts(&mut self, sources: &Sources, tally: &Tally) {
        for (&(source, doubt), &count) in tally.in_doubt.iter().collect::<BTreeMap<_, _>>() {
            let (code, what) = match doubt {
                Doubt::EstimatedClock => (
                    Code::ClockEstimated,
                    "at reused addresses rest on an estimate of the dump's clock; record with `perf record -k mono` for exact names",
                ),
                Doubt::MapOverlap => (
                    Code::MapOverlap,
                    "lie where entries with different names overlap, and got the later entry's name; record under `jitinject capture` to give the entries times",
                ),
                Doubt::CoarseTime => (
                    Code::ClockCoarse,
                    "fell in the second in which their address changed hands, and got no name; use a jitdump, which has exact times",
                ),
                Doubt::NoTimes => (
                    Code::NoTimes,
                    "lie at addresses that several functions held, and without times got no name; record from the start, with `perf record -k mono -T`",
                ),
            };
            if matches!(doubt, Doubt::CoarseTime | Doubt::NoTimes) {
                self.samples.unnamed.ambiguous += count;
            }
            let path = shown(sources.sources[source as usize].listing.file.path());
            self.warn(code, format!("{path}: {} {what}", counted(count, "sample")));
        }
    }

    /// Returns whether there was one.
    fn add_earlier_injection(&mut self, recording: &Recording, tally: &Tally) -> bool {
        let mappings = recording.processes.lives.iter().flat_map(|life| life.memory.mappings());
        let count = mappings
            .filter(|mapping| matches!(mapping.backing, Backing::Injected(_)))
            .count() as u64;
        if count > 0 {
            self.notes.push(format!(
                "{} are from an earlier injection, so their processes are left as they are",
                counted(count, "mapping")
            ));
        }
        let path = |file: u32| {
            Path::new(OsStr::from_bytes(&recording.processes.files[file as usize].path))
        };
        let (present, missing): (Vec<_>, Vec<_>) =
            tally.injected.iter().partition(|&(&file, _)| path(file).exists());
        let samples =
            |files: &[(&u32, &u64)]| files.iter().map(|(_, samples)| **samples).sum::<u64>();
        self.samples.jit_named += samples(&present);
        self.samples.unnamed.no_source += samples(&missing);
        if let Some((first, _)) = missing.iter().min() {
            let (samples, first) = (counted(samples(&missing), "sample"), shown(path(**first)));
            self.warn(Code::ElfMissing, format!("{samples} lie in files of an earlier injection that are gone, such as {first}; inject the original recording again"));
        }
        count > 0
    }

    fn add_unreported(
        &mut self,
        recording: &Recording,
        sources: &Sources,
        tally: &Tally,
        was_injected: bool,
    ) {
        let processes = &recording.processes;
        let mut is_damaged: FxHashMap<LifeId, bool> =
            sources.heirs.keys().map(|&heir| (heir, false)).collect();
        for source in &sources.sources {
            for life in source.lives(recording) {
                *is_damaged.entry(life).or_default() |= source.listing.lost_records();
            }
        }
        let explained: FxHashSet<LifeId> =
            sources.log.warnings.iter().map(|(life, _)| *life).collect();
        let (unnamed, mut sourceless) = (&mut self.samples.unnamed, BTreeMap::new());
        for (&id, &count) in tally.unreported.iter().collect::<BTreeMap<_, _>>() {
            let lineage = || processes.lineage(id, Default::default()).map(|(id, _)| id);
            match lineage().filter_map(|id| is_damaged.get(&id)).max() {
                Some(true) => unnamed.source_damaged += count,
                None if !processes.life(id).is_injected => {
                    unnamed.no_source += count;
                    if !lineage().any(|id| explained.contains(&id)) {
                        let (_, lives, samples) =
                            sourceless.entry(advice::switch(recording, id)).or_insert((id, 0, 0));
                        (*lives, *samples) = (*lives + 1, *samples + count);
                    }
                }
                _ => unnamed.never_reported += count,
            }
        }
        let never_reported = unnamed.never_reported;
        self.samples.jit_unnamed =
            unnamed.no_source + unnamed.source_damaged + unnamed.ambiguous + never_reported;

        let stubs = (self.samples.jit_named + self.samples.jit_unnamed) / STUB_SHARE;
        for (switch, (first, lives, samples)) in sourceless {
            let others = if lives > 1 { format!(" and {} more", lives - 1) } else { String::new() };
            let (process, step) =
                (advice::process(recording, first), switch.unwrap_or(advice::ANY_RUNTIME));
            let message = format!(
                "no dump or map was found for {process}{others}, with {} in JIT memory; {step}",
                counted(samples, "sample")
            );
            // A few samples in a process that is no known runtime are trampolines, such as libffi's.
            if switch.is_some() || samples > stubs {
                self.warn(Code::NoSource, message)
            } else {
                self.notes.push(message)
            }
        }
        if never_reported > stubs.max(10) && !was_injected {
            let step = "check that the runtime reports all its code, stubs included, and that it had flushed its dump";
            self.warn(
                Code::UnreportedCode,
                format!(
                    "{} lie in code that the runtime never reported; {step}",
                    counted(never_reported, "sample")
                ),
            );
        }
    }
}
