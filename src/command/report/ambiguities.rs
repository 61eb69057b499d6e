//! Tells of the samples whose name is ambiguous.

use std::collections::{BTreeMap, BTreeSet};

use super::Outcome;
use crate::api::Code;
use crate::model::{DumpTime, TimeUnit};
use crate::read::clock::has_monotonic_clock;
use crate::read::recording::Recording;
use crate::resolve::naming::Ambiguity;
use crate::resolve::ownership::{Discovery, MatchedFile};
use crate::resolve::samples::SampleCounts;
use crate::util::counted;

impl Outcome {
    pub(super) fn add_ambiguities(
        &mut self,
        recording: &Recording,
        discovery: &Discovery,
        counts: &SampleCounts,
    ) {
        for (&(matched, ambiguity), &count) in counts.ambiguous.iter().collect::<BTreeMap<_, _>>() {
            let clock_advice = clock_advice(recording, &discovery.jit_code.matched_files[matched]);
            let (code, what, advice) = match ambiguity {
                Ambiguity::EstimatedClock => (
                    Code::CLOCK_ESTIMATED,
                    "at reused addresses rest on an estimate of the dump's clock",
                    clock_advice,
                ),
                Ambiguity::MapOverlap => (
                    Code::MAP_OVERLAP,
                    "lie where entries with different names overlap, and got the later entry's name",
                    "record under `jitinject capture` to give the entries times",
                ),
                Ambiguity::CoarseTime => (
                    Code::CLOCK_COARSE,
                    "fell in the second in which their address changed hands, and got no name",
                    "use a jitdump, which has exact times",
                ),
                Ambiguity::NoTimes => (
                    Code::NO_TIMES,
                    "lie at addresses that several functions held, and without times got no name",
                    clock_advice,
                ),
                Ambiguity::SeenLate => (
                    Code::CAPTURE_LATE,
                    "fell between two looks at the map in which their address changed hands, and got no name",
                    "start capture before perf, and leave it a free CPU",
                ),
                Ambiguity::Inheritance => (
                    Code::INHERITANCE_UNKNOWN,
                    "lie in forked processes that may or may not have this code, and got no name",
                    inheritance_advice(&discovery.jit_code.matched_files[matched]),
                ),
                Ambiguity::LostLoad => (
                    Code::DUMP_TRUNCATED,
                    "lie where this map lists a later function that the dump has lost, and got no name",
                    "let the process exit normally, so that it flushes its dump",
                ),
                Ambiguity::Freed => (
                    Code::NO_TIMES,
                    "may lie in methods that were freed before this map was written, and got no name",
                    "record with `-k mono` and a JVM agent, as `jitinject record` does",
                ),
            };
            if !matches!(ambiguity, Ambiguity::EstimatedClock | Ambiguity::MapOverlap) {
                self.report.samples.unnamed.ambiguous += count;
            }
            let cause = format!("{} {what}", counted(count, "sample"));
            self.warn_about(code, discovery.files[matched].path(), &cause, advice);
        }
        self.add_undated_maps(discovery, counts);
    }

    fn add_undated_maps(&mut self, discovery: &Discovery, counts: &SampleCounts) {
        let jit_code = &discovery.jit_code;
        if jit_code.undated_maps.is_empty() {
            return;
        }
        let sampled: BTreeSet<_> =
            counts.by_function.keys().map(|&id| jit_code.jit_file_id(id)).collect();
        if let Some(&map) = jit_code.undated_maps.iter().find(|map| sampled.contains(map)) {
            let cause = "lists only the methods of one moment, so the samples of one that was \
                freed earlier can have the name of the method that took its place";
            let advice = "use the agent of `jitinject jvm-agent`, or start the JVM with \
                -Xlog:nmethod+install,codecache=debug:file=/tmp/perf-%p.log:timenanos:filecount=0";
            self.warn_about(Code::MAP_UNDATED, discovery.files[map].path(), cause, advice);
        }
    }
}

fn inheritance_advice(matched: &MatchedFile) -> &'static str {
    if matched.is_captured() {
        return "fork before any code is compiled, so that each process starts a map of its own";
    }
    "record from before the fork, in one piece and in the processes' own PID namespace"
}

/// What would make the clocks agree, of the things that were not done already.
fn clock_advice(recording: &Recording, matched: &MatchedFile) -> &'static str {
    let history = &matched.history;
    let needs_other_times =
        history.last_time == DumpTime(0) || history.unit == TimeUnit::CounterTick;
    match (has_monotonic_clock(recording), needs_other_times) {
        (true, true) => "make the runtime write CLOCK_MONOTONIC times into its dump",
        (false, true) => {
            "make the runtime write CLOCK_MONOTONIC times into its dump, and record with `perf record -k mono`"
        }
        (true, false) if recording.events.have_times => {
            "keep the recording's CLOCK_DATA: use perf 5.9 or later, and write to a file"
        }
        (true, false) => "add -T to `perf record`, so that samples have times",
        (false, false) if recording.events.have_times => {
            "record with `perf record -k mono` for exact names"
        }
        (false, false) => "record with `perf record -k mono -T`",
    }
}
