//! What one address of one process was at one moment, and whether perf would see that unaided.

use std::ops::Range;

use super::{Code, Content, Placement, Timeline};
use crate::code::FunctionId;
use crate::limits;
use crate::ranges::{EVERYWHERE, Top, intersection};
use crate::recording::{Backing, Ground, LifeId, Mapping, Moment, Recording};
use crate::sources::{Precision, Sources};

/// Why the holder of an address that several functions held is not certain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Doubt {
    /// The time is estimated. The name is given.
    EstimatedClock,
    /// Map entries overlap. The later one's name is given.
    MapOverlap,
    /// The times are whole seconds. No name is given.
    CoarseTime,
    /// There are no times. No name is given.
    NoTimes,
}

#[derive(Clone, Copy)]
pub enum Finding {
    Named(FunctionId, Option<Doubt>),
    /// It may be this function, or another.
    Ambiguous(FunctionId, Doubt),
    /// JIT memory that no source describes.
    Unreported,
    /// A file that an earlier injection mapped.
    Injected(u32),
    NotJit,
}

pub struct Resolution {
    pub finding: Finding,
    /// Whether perf needs a mapping here besides the placements to show the finding.
    pub needs_patch: bool,
    /// The addresses and the moments for which all this is the same.
    pub cell: Range<u64>,
    pub during: Range<Moment>,
}

pub struct Resolver<'run> {
    pub recording: &'run Recording<'run>,
    pub sources: &'run Sources,
    pub timeline: &'run Timeline,
}

/// The records nearest in time to a moment, of those that cover an address.
#[derive(Default)]
struct Surroundings<'run> {
    holder: Option<u32>,
    mapping: Option<&'run Mapping>,
    file: Option<&'run Mapping>,
    next_holder: Option<u32>,
    next_mapping: Option<&'run Mapping>,
    next_file: Option<&'run Mapping>,
}

/// A placement's record is written before any other of the same time.
fn moment_of(placement: &Placement) -> Moment {
    Moment { time: placement.time, position: 0 }
}

impl<'run> Resolver<'run> {
    fn code(&self, life: LifeId) -> Option<&'run Code> {
        self.timeline.code[life as usize].as_deref()
    }

    fn placement(&self, id: u32) -> &'run Placement {
        &self.timeline.placements[id as usize]
    }

    pub fn resolve(&self, life: LifeId, address: u64, moment: Moment) -> Resolution {
        let mut cell = EVERYWHERE;
        let near = self.surroundings(life, address, moment, &mut cell);
        let (finding, needs_patch) = self.decide(life, address, &near, &mut cell);
        let moments = |holder: Option<u32>, mapping: Option<&Mapping>| {
            holder
                .map(|id| moment_of(self.placement(id)))
                .into_iter()
                .chain(mapping.map(|mapping| mapping.moment))
        };
        let from = moments(near.holder, near.mapping).max().unwrap_or_default();
        let until = moments(near.next_holder, near.next_mapping)
            .min()
            .unwrap_or(Moment { time: u64::MAX, position: u64::MAX });
        Resolution { finding, needs_patch, cell, during: from..until }
    }

    fn surroundings(
        &self,
        life: LifeId,
        address: u64,
        moment: Moment,
        cell: &mut Range<u64>,
    ) -> Surroundings<'run> {
        let mut near = Surroundings::default();
        for (id, at) in self.recording.processes.lineage(life, moment) {
            let view = self.recording.processes.life(id).memory.view(address, at, cell);
            (near.mapping, near.file) = (near.mapping.or(view.last), near.file.or(view.last_file));
            let held = self
                .code(id)
                .map(|code| code.timed.around(address, |id| self.placement(id).time <= at.time));
            if id == life {
                (near.next_mapping, near.next_file) = (view.next, view.next_file);
                near.next_holder = held.as_ref().and_then(|held| held.after);
            }
            if let Some(held) = held {
                *cell = intersection(cell, &held.cell);
                near.holder = held.before;
                if near.holder.is_some() {
                    break;
                }
            }
        }
        near
    }

    fn decide(
        &self,
        life: LifeId,
        address: u64,
        near: &Surroundings,
        cell: &mut Range<u64>,
    ) -> (Finding, bool) {
        let is_after = |mapping: Option<&Mapping>, id| {
            mapping.is_some_and(|mapping| mapping.moment > moment_of(self.placement(id)))
        };
        // A file that is mapped over code ends it. An anonymous mapping is the kernel telling of
        // the same memory again, which only makes perf forget.
        if let Some(id) = near.holder.filter(|&id| !is_after(near.file, id)) {
            // Once the main thread has exited, a mapping reaches the others only under their own ids.
            let exited = self.recording.processes.life(life).exited;
            let is_hidden = is_after(near.mapping, id)
                || exited.is_some_and(|exited| exited < self.placement(id).time);
            return match self.placement(id).content {
                Content::Function(function) => (self.named(function, id, address), is_hidden),
                Content::InDoubt(function) => {
                    (Finding::Ambiguous(function, Doubt::CoarseTime), false)
                }
                Content::Unloaded => (Finding::Unreported, false),
            };
        }
        let backing = near.mapping.map(|mapping| mapping.backing);
        if let Some(Backing::Injected(file)) = backing {
            return (Finding::Injected(file), false);
        }
        let is_in_file = matches!(backing, Some(Backing::File(_)));
        let found = (self
            .inherited_before_recording(life, address, cell)
            .filter(|_| near.holder.is_none()))
        .or_else(|| self.early(address, near, is_in_file))
        .or_else(|| self.untimed(life, address, is_in_file, cell));
        if let Some(finding) = found {
            return (finding, matches!(finding, Finding::Named(..)));
        }
        let is_jit_memory = near.mapping.is_some_and(Mapping::is_jit_memory);
        let born = self.recording.processes.life(life).born;
        let is_inherited = near.mapping.is_none_or(|mapping| Some(mapping.moment) < born);
        let needs_blank =
            is_inherited && !is_in_file && self.was_anothers_code(life, address, cell);
        (if is_jit_memory { Finding::Unreported } else { Finding::NotJit }, needs_blank)
    }

    fn named(&self, function: FunctionId, placement: u32, address: u64) -> Finding {
        let source =
            &self.sources.sources[self.sources.functions[function as usize].source as usize];
        let is_shared = |code: &Code| {
            let others = [
                code.timed.around(address, |id| id < placement).before,
                code.timed.around(address, |id| id <= placement).after,
            ];
            others
                .into_iter()
                .flatten()
                .any(|other| !matches!(self.placement(other).content, Content::Unloaded))
        };
        let is_guess = source.clock.precision == Precision::Estimated
            && self.code(self.placement(placement).life).is_some_and(is_shared);
        Finding::Named(function, is_guess.then_some(Doubt::EstimatedClock))
    }

    /// Code can run before its runtime reports it. That is believed only of an address that nothing
    /// else held, whose memory stayed the same, and for which no record can have been lost.
    fn early(&self, address: u64, near: &Surroundings, is_in_file: bool) -> Option<Finding> {
        let next = self.placement(near.next_holder?);
        let function = next.function()?;
        let source =
            &self.sources.sources[self.sources.functions[function as usize].source as usize];
        let follows_damage = source
            .listing
            .first_after_damage
            .is_some_and(|first| function - source.functions.start >= first);
        let change = if is_in_file { near.next_mapping } else { near.next_file };
        let has_changed = change.is_some_and(|change| change.moment < moment_of(next))
            || is_in_file && next.time > self.recording.last_time;
        // With an estimated clock, a sample that seems early is no sign of a lost record.
        let is_doubtful = follows_damage && source.clock.precision == Precision::Exact;
        (!is_doubtful && !has_changed).then_some(self.named(function, near.next_holder?, address))
    }

    /// Nothing tells when such a child forked, so it gets only addresses that had one holder.
    fn inherited_before_recording(
        &self,
        life: LifeId,
        address: u64,
        cell: &mut Range<u64>,
    ) -> Option<Finding> {
        let code = self.code(*self.sources.heirs.get(&self.recording.processes.family(life))?)?;
        let held =
            code.timed.around(address, |id| self.placement(id).time <= self.recording.first_time);
        *cell = intersection(cell, &held.cell);
        let function = self.placement(held.before?).function()?;
        Some(match code.timed.first(address) == held.before {
            true => Finding::Named(function, None),
            false => Finding::Ambiguous(function, Doubt::NoTimes),
        })
    }

    /// Dumps without times, then maps, which only fill in.
    fn untimed(
        &self,
        life: LifeId,
        address: u64,
        is_in_file: bool,
        cell: &mut Range<u64>,
    ) -> Option<Finding> {
        let processes = &self.recording.processes;
        // V8 reports builtins that lie in its binary, but a library can also replace freed code.
        if is_in_file && processes.ground(life, address) == Ground::JitMemory {
            return None;
        }
        let mut search = |layer: usize| {
            let lineage = processes.lineage(life, Moment::default());
            lineage.filter_map(|(id, _)| self.code(id)).find_map(|code| {
                let (top, extent) = code.untimed[layer].at(address);
                *cell = intersection(cell, &extent);
                top
            })
        };
        match search(0) {
            Some(Top { id, is_contested: true }) => Some(Finding::Ambiguous(id, Doubt::NoTimes)),
            Some(Top { id, .. }) => Some(Finding::Named(id, None)),
            None if is_in_file => None,
            None => search(1)
                .map(|top| Finding::Named(top.id, top.is_contested.then_some(Doubt::MapOverlap))),
        }
    }

    /// perf keeps a process's mappings through exec, and copies them at a fork even if they are of
    /// code that the parent reported only later. Either can leave a name that must be blanked out.
    fn was_anothers_code(&self, life: LifeId, address: u64, cell: &mut Range<u64>) -> bool {
        let earlier = |&id: &LifeId| {
            let life = self.recording.processes.life(id);
            life.parent.or(life.before_exec)
        };
        let lives = std::iter::successors(earlier(&life), earlier).take(limits::ANCESTORS);
        lives.filter_map(|id| self.code(id)).any(|code| {
            let held = code.timed.around(address, |_| true);
            let [dumped, mapped] = code.untimed.each_ref().map(|layers| layers.at(address));
            *cell = [&held.cell, &dumped.1, &mapped.1]
                .into_iter()
                .fold(cell.clone(), |all, one| intersection(&all, one));
            held.before.is_some() || dumped.0.is_some() || mapped.0.is_some()
        })
    }
}
