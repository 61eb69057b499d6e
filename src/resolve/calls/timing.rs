//! Settles the targets that did not hold one function from their caller's load to the end.
//!
//! A callee may be freed once its caller no longer runs. It may also be reported just after its
//! caller, at an address that still seems to hold freed code. The samples tell these apart: a target
//! is named if it held the same function in the caller's first and last sample, and no other one at
//! the caller's load.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Target;
use super::callee::{Callee, Callees};
use crate::api::Result;
use crate::format::perf_data::Sample;
use crate::model::{FunctionId, ImageId, Moment, Time};
use crate::read::recording::{Processes, Recording, SampleContext};
use crate::resolve::naming::Resolver;

/// One byte that is to be unmapped as its process ends.
///
/// In `--stdio2` and the TUI, perf's `call__parse` and `jump__parse` prefer the symbol that lies at
/// the target when the recording ends to the one that the caller's file gives.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unmapping {
    pub time: Time,
    pub image: ImageId,
    pub address: u64,
}

#[derive(Default)]
struct Sampled {
    /// The first and the last sample of each function in each process.
    runs: FxHashMap<(FunctionId, ImageId), (Moment, Moment)>,
    /// Of the processes that were sampled after their main thread had exited.
    last_times: FxHashMap<ImageId, Time>,
}

impl Sampled {
    fn add_run(&mut self, key: (FunctionId, ImageId), (first, last): (Moment, Moment)) {
        let run = self.runs.entry(key).or_insert((first, last));
        *run = (run.0.min(first), run.1.max(last));
    }

    fn add_time(&mut self, image: ImageId, time: Time) {
        let last = self.last_times.entry(image).or_default();
        *last = time.max(*last);
    }

    /// The last time at which perf applies a mapping to a process.
    fn end_of(&self, processes: &Processes, id: ImageId) -> Time {
        let image = &processes.images[id];
        match self.last_times.get(&id) {
            Some(last) => last.plus(1),
            None => image.exited.or(image.replaced).unwrap_or(processes.last_time.plus(1)),
        }
    }
}

pub(super) fn settle(
    recording: &Recording,
    callees: &Callees,
    targets: &mut FxHashMap<FunctionId, Box<[Target]>>,
) -> Result<Vec<Unmapping>> {
    let open = targets.iter().filter(|(_, own)| own.iter().any(|target| !target.is_settled));
    let callers: FxHashSet<_> = open.map(|(&id, _)| id).collect();
    if callers.is_empty() {
        return Ok(Vec::new());
    }
    let mut runs: FxHashMap<FunctionId, Vec<_>> = FxHashMap::default();
    let sampled = read_samples(recording, callees.resolver, &callers)?;
    for (&(id, image), &(first, last)) in &sampled.runs {
        runs.entry(id).or_default().push(Run { image, first, last });
    }
    let mut unmappings = Vec::new();
    for id in callers {
        let start = callees.resolver.jit_code.functions[id].start;
        let runs = runs.remove(&id).unwrap_or_default();
        let (Some(own), Some((loader, _))) = (targets.get_mut(&id), callees.load_of(id)) else {
            continue;
        };
        for target in own.iter_mut().filter(|target| !target.is_settled) {
            let address = start.wrapping_add_signed(target.distance);
            if runs.is_empty() {
                if target.callee != callees.at_end(loader, address) {
                    target.callee = Callee::Unknown;
                }
                continue;
            }
            target.callee = callee_in(&runs, address, target.callee, callees);
            for &Run { image, .. } in &runs {
                if callees.at_end(image, address) != target.callee {
                    let time = sampled.end_of(&recording.processes, image);
                    unmappings.push(Unmapping { time, image, address });
                }
            }
        }
    }
    unmappings.sort_unstable();
    unmappings.dedup();
    Ok(unmappings)
}

struct Run {
    image: ImageId,
    first: Moment,
    last: Moment,
}

fn callee_in(runs: &[Run], address: u64, at_load: Callee, callees: &Callees) -> Callee {
    let mut callee = at_load;
    if callee == Callee::Unknown {
        callee = callees.at(runs[0].image, address, runs[0].first);
    }
    let is_constant = runs.iter().all(|run| {
        [run.first, run.last].iter().all(|&moment| callees.at(run.image, address, moment) == callee)
    });
    let is_loaded = runs.iter().any(|run| callees.is_loaded(callee, run.last));
    if is_constant && is_loaded { callee } else { Callee::Unknown }
}

/// Only a function that holds a sample's own address can be annotated, so callers are left out.
fn read_samples(
    recording: &Recording,
    resolver: &Resolver,
    callers: &FxHashSet<FunctionId>,
) -> Result<Sampled> {
    const PAGE_BITS: u32 = 12;
    let mut pages = FxHashSet::default();
    for &id in callers {
        let range = resolver.jit_code.functions[id].range();
        pages.extend(range.start >> PAGE_BITS..=range.end >> PAGE_BITS);
    }
    let visit = |sampled: &mut Sampled, _: &Sample, context: SampleContext| {
        let SampleContext { image, moment, user_ip, .. } = context;
        if resolver.processes.images[image].exited.is_some_and(|exited| exited <= moment.time) {
            sampled.add_time(image, moment.time);
        }
        if let Some(ip) = user_ip
            && pages.contains(&(ip >> PAGE_BITS))
            && let Some(id) = resolver.resolve(image, ip, moment).attribution.function()
            && callers.contains(&id)
        {
            sampled.add_run((id, image), (moment, moment));
        }
    };
    let mut all = Sampled::default();
    for part in recording.fold_samples(Sampled::default, visit, || ())? {
        part.runs.into_iter().for_each(|(key, run)| all.add_run(key, run));
        part.last_times.into_iter().for_each(|(image, time)| all.add_time(image, time));
    }
    Ok(all)
}
