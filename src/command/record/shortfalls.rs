//! What a profile lacks because of the way in which it had to be recorded.

use std::collections::{HashMap, HashSet};

use super::environment::Environment;
use super::gather::ForkTree;
use crate::api::{Code, Warning};
use crate::model::ImageId;
use crate::os::StartTime;
use crate::read::recording::Recording;
use crate::runtime;
use crate::runtime::Setup;

/// A program with fewer than one sample in this many is not worth a warning.
const SLIGHT_SHARE: u64 = 20;

pub fn of(fork_tree: &ForkTree, setup: &Setup, environment: &Environment) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn = |cause: &str, advice: &str| {
        warnings.push(Warning::new(Code::RECORD_LIMITED, cause, advice));
    };
    let samples = samples_by_program(fork_tree);
    for program in runtime::programs() {
        let name = program.name;
        let is_busy = |count: u64| count > 0 && count * SLIGHT_SHARE >= fork_tree.recording.samples;
        let samples = samples.get(name).copied().unwrap_or_default();
        if !is_busy(samples.all) || !environment.switched.contains(&name) {
            continue;
        }
        let without_dump = (program.without_dump)(setup).filter(|_| is_busy(samples.without_dump));
        for (lack, advice) in (program.shortfall)(setup).into_iter().chain(without_dump) {
            warn(&format!("{name} {lack}"), advice);
        }
        for withheld in environment.withheld.iter().filter(|withheld| withheld.program == name) {
            let cause = format!("{name} ran without {}, as {}", withheld.switch, withheld.reason);
            warn(&cause, "use a version that takes it, and set it yourself if need be");
        }
    }

    let mut running = fork_tree.images().map(|(_, image)| image).filter(|image| {
        image.memory.has_jit_memory
            && image.exited.or(image.replaced).is_none()
            && StartTime::of(image.pid.0).is_some()
    });
    if let Some(image) = running.next() {
        let cause = match running.count() {
            0 => format!("{image} outlived the command"),
            others => format!("{image} and {others} more outlived the command"),
        };
        warn(
            &cause,
            "its newest code may have no names, so let the command wait for it or stop it",
        );
    }
    if fork_tree.recording.has_lost_records {
        let advice = "sample less often with --perf-args '-F 499', or give perf more room with -m";
        warn("perf could not keep up, and lost some records", advice);
    }
    warnings
}

#[derive(Clone, Copy, Default)]
struct ProgramSamples {
    all: u64,
    /// Those of its processes that have no jitdump, nor were forked from one that has.
    without_dump: u64,
}

fn samples_by_program(fork_tree: &ForkTree) -> HashMap<&'static str, ProgramSamples> {
    let processes = &fork_tree.recording.processes;
    let with_dump: HashSet<ImageId> = processes.markers.iter().map(|marker| marker.image).collect();
    let by_image = samples_by_image(fork_tree.recording);
    let mut by_program = HashMap::<_, ProgramSamples>::new();
    for (id, _) in fork_tree.images() {
        if let Some(count) = by_image.get(&id)
            && let Some(program) = runtime::program_of(&processes.binaries(id))
        {
            let samples = by_program.entry(program.name).or_default();
            samples.all += count;
            if !processes.lineage(id, Default::default()).any(|(id, _)| with_dump.contains(&id)) {
                samples.without_dump += count;
            }
        }
    }
    by_program
}

/// A recording that cannot be walked has none here, and fails when it is injected.
fn samples_by_image(recording: &Recording) -> HashMap<ImageId, u64> {
    let batches = recording.fold_samples(
        HashMap::<ImageId, u64>::new,
        |counts, _, sample| *counts.entry(sample.image).or_default() += 1,
        || (),
    );
    let mut all = HashMap::new();
    for (image, count) in batches.into_iter().flatten().flatten() {
        *all.entry(image).or_default() += count;
    }
    all
}
