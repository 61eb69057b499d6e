//! What a profile lacks because of the way in which it had to be recorded.

use std::collections::{HashMap, HashSet};

use super::environment::Environment;
use super::gather::Family;
use crate::api::{Code, Warning};
use crate::model::LifeId;
use crate::os::StartTime;
use crate::read::recording::Recording;
use crate::runtime;
use crate::runtime::Setup;

/// A program with fewer than one sample in this many is not worth a warning.
const SLIGHT_SHARE: u64 = 20;

pub fn of(family: &Family, setup: &Setup, environment: &Environment) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn = |cause: &str, advice: &str| {
        warnings.push(Warning::new(Code::RECORD_LIMITED, cause, advice));
    };
    let samples = samples_by_program(family);
    for program in runtime::programs() {
        let name = program.name;
        let is_busy = |count: u64| count > 0 && count * SLIGHT_SHARE >= family.recording.samples;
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

    let mut running = family.lives().map(|(_, life)| life).filter(|life| {
        life.memory.has_jit_memory
            && life.exited.or(life.replaced).is_none()
            && StartTime::of(life.pid.0).is_some()
    });
    if let Some(life) = running.next() {
        let cause = match running.count() {
            0 => format!("{life} outlived the command"),
            others => format!("{life} and {others} more outlived the command"),
        };
        warn(
            &cause,
            "its newest code may have no names, so let the command wait for it or stop it",
        );
    }
    if family.recording.has_lost_records {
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

fn samples_by_program(family: &Family) -> HashMap<&'static str, ProgramSamples> {
    let processes = &family.recording.processes;
    let with_dump: HashSet<LifeId> = processes.markers.iter().map(|marker| marker.life).collect();
    let by_life = samples_by_life(family.recording);
    let mut by_program = HashMap::<_, ProgramSamples>::new();
    for (id, _) in family.lives() {
        if let Some(count) = by_life.get(&id)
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
fn samples_by_life(recording: &Recording) -> HashMap<LifeId, u64> {
    let batches = recording.fold_samples(
        HashMap::<LifeId, u64>::new,
        |counts, _, sample| *counts.entry(sample.life).or_default() += 1,
        || (),
    );
    let mut all = HashMap::new();
    for (life, count) in batches.into_iter().flatten().flatten() {
        *all.entry(life).or_default() += count;
    }
    all
}
