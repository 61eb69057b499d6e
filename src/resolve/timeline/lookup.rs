//! What one address of one process was at one moment, and whether perf would see that unaided.

use std::ops::Range;

use super::placements::Content;
use super::{LifeIndex, Timeline};
use crate::model::{FunctionId, LifeId, MappedFileId, Moment, PlacementId, Time};
use crate::read::clock::Precision;
use crate::read::recording::{Backing, Mapping, MemoryKind};
use crate::util::{EVERYWHERE, Layers, Top, intersection, limits};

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
pub enum Attribution {
    Named(FunctionId, Option<Doubt>),
    /// It may be this function, or another.
    Ambiguous(FunctionId, Doubt),
    /// JIT memory that no source describes.
    Unreported,
    /// A file that an earlier injection mapped.
    Injected(MappedFileId),
    NotJit,
}

impl Attribution {
    pub fn function(self) -> Option<FunctionId> {
        if let Self::Named(function, _) = self { Some(function) } else { None }
    }
}

pub struct Resolution {
    pub attribution: Attribution,
    /// Whether perf needs a mapping here besides the placements to show the attribution.
    pub needs_patch: bool,
    /// The addresses and the moments for which all this is the same.
    pub cell: Range<u64>,
    pub during: Range<Moment>,
}

/// The records nearest in time to a moment, of those that cover an address.
#[derive(Default)]
struct Surroundings<'run> {
    holder: Option<PlacementId>,
    mapping: Option<&'run Mapping>,
    file: Option<&'run Mapping>,
    next_holder: Option<PlacementId>,
    next_mapping: Option<&'run Mapping>,
    next_file: Option<&'run Mapping>,
}

impl<'run> Timeline<'run> {
    fn index(&self, life: LifeId) -> Option<&LifeIndex> {
        self.indexes[life].as_deref()
    }

    pub fn resolve(&self, life: LifeId, address: u64, moment: Moment) -> Resolution {
        let mut cell = EVERYWHERE;
        let near = self.surroundings(life, address, moment, &mut cell);
        let (attribution, needs_patch) = self.decide(life, address, &near, &mut cell);
        let moments = |holder: Option<PlacementId>, mapping: Option<&Mapping>| {
            let placed = holder.map(|id| self.placements[id].moment());
            placed.into_iter().chain(mapping.map(|mapping| mapping.moment))
        };
        let from = moments(near.holder, near.mapping).max().unwrap_or_default();
        let until =
            moments(near.next_holder, near.next_mapping).min().unwrap_or(Moment::end_of(Time::END));
        Resolution { attribution, needs_patch, cell, during: from..until }
    }

    fn surroundings(
        &self,
        life: LifeId,
        address: u64,
        moment: Moment,
        cell: &mut Range<u64>,
    ) -> Surroundings<'run> {
        let mut near = Surroundings::default();
        for (id, at) in self.processes.lineage(life, moment) {
            let view = self.processes.lives[id].memory.view(address, at, cell);
            near.mapping = near.mapping.or(view.last);
            near.file = near.file.or(view.last_file);
            let held = self
                .index(id)
                .map(|index| index.timed.around(address, |id| self.placements[id].time <= at.time));
            if id == life {
                near.next_mapping = view.next;
                near.next_file = view.next_file;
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
    ) -> (Attribution, bool) {
        let is_after = |mapping: Option<&Mapping>, id: PlacementId| {
            mapping.is_some_and(|mapping| mapping.moment > self.placements[id].moment())
        };
        // A file that is mapped over code ends it. An anonymous mapping is the kernel telling of
        // the same memory again, which only makes perf forget.
        if let Some(id) = near.holder.filter(|&id| !is_after(near.file, id)) {
            // Once the main thread has exited, a mapping reaches the others only under their own ids.
            let exited = self.processes.lives[life].exited;
            let is_hidden = is_after(near.mapping, id)
                || exited.is_some_and(|exited| exited < self.placements[id].time);
            return match self.placements[id].content {
                Content::Function(function) => (self.named(function, id, address), is_hidden),
                Content::InDoubt(function) => {
                    (Attribution::Ambiguous(function, Doubt::CoarseTime), false)
                }
                Content::Unloaded => (Attribution::Unreported, false),
            };
        }
        let backing = near.mapping.map(|mapping| mapping.backing);
        if let Some(Backing::Injected(file)) = backing {
            return (Attribution::Injected(file), false);
        }
        let is_in_file = matches!(backing, Some(Backing::File(_)));
        let inherited =
            self.inherited_before_recording(life, address, cell).filter(|_| near.holder.is_none());
        let timed = inherited.or_else(|| self.early(address, near, is_in_file));
        let found = timed.or_else(|| self.untimed(life, address, is_in_file, cell));
        if let Some(attribution) = found {
            return (attribution, matches!(attribution, Attribution::Named(..)));
        }
        let is_jit_memory = near.mapping.is_some_and(Mapping::is_jit_memory);
        let born = self.processes.lives[life].born;
        let is_inherited = near.mapping.is_none_or(|mapping| Some(mapping.moment) < born);
        let needs_blank =
            is_inherited && !is_in_file && self.was_anothers_code(life, address, cell);
        (if is_jit_memory { Attribution::Unreported } else { Attribution::NotJit }, needs_blank)
    }

    fn named(&self, function: FunctionId, placement: PlacementId, address: u64) -> Attribution {
        let source = self.sources.source_of(function);
        let is_shared = |index: &LifeIndex| {
            let others = [
                index.timed.around(address, |id| id < placement).before,
                index.timed.around(address, |id| id <= placement).after,
            ];
            others
                .into_iter()
                .flatten()
                .any(|other| self.placements[other].content != Content::Unloaded)
        };
        let is_guess = source.clock.precision == Precision::Estimated
            && self.index(self.placements[placement].life).is_some_and(is_shared);
        Attribution::Named(function, is_guess.then_some(Doubt::EstimatedClock))
    }

    /// Code can run before its runtime reports it. That is believed only of an address that nothing
    /// else held, whose memory stayed the same, and for which no record can have been lost.
    fn early(&self, address: u64, near: &Surroundings, is_in_file: bool) -> Option<Attribution> {
        let next = self.placements[near.next_holder?];
        let function = next.function()?;
        let source = self.sources.source_of(function);
        let number = (function - source.functions.start).index();
        let follows_damage =
            source.history.functions_before_damage.is_some_and(|before| number >= before);
        let change = if is_in_file { near.next_mapping } else { near.next_file };
        let has_changed = change.is_some_and(|change| change.moment < next.moment())
            || is_in_file && next.time > self.processes.last_time;
        // With an estimated clock, a sample that seems early is no sign of a lost record.
        let is_doubtful = follows_damage && source.clock.is_exact();
        (!is_doubtful && !has_changed).then_some(self.named(function, near.next_holder?, address))
    }

    /// Nothing tells when such a child forked, so it gets only addresses that had one holder.
    fn inherited_before_recording(
        &self,
        life: LifeId,
        address: u64,
        cell: &mut Range<u64>,
    ) -> Option<Attribution> {
        let index =
            self.index(*self.sources.early_parents.get(&self.processes.lives[life].family)?)?;
        let held =
            index.timed.around(address, |id| self.placements[id].time <= self.processes.first_time);
        *cell = intersection(cell, &held.cell);
        let function = self.placements[held.before?].function()?;
        Some(match index.timed.first(address) == held.before {
            true => Attribution::Named(function, None),
            false => Attribution::Ambiguous(function, Doubt::NoTimes),
        })
    }

    /// Dumps without times, then maps, which only fill in.
    fn untimed(
        &self,
        life: LifeId,
        address: u64,
        is_in_file: bool,
        cell: &mut Range<u64>,
    ) -> Option<Attribution> {
        let processes = self.processes;
        // A runtime can report builtins that lie in its binary, but a library can also replace freed code.
        if is_in_file && processes.kind_at(life, address) == MemoryKind::JitMemory {
            return None;
        }
        let mut search = |layer: fn(&LifeIndex) -> &Layers<FunctionId>| {
            let lineage = processes.lineage(life, Moment::default());
            lineage.filter_map(|(id, _)| self.index(id)).find_map(|index| {
                let (top, extent) = layer(index).at(address);
                *cell = intersection(cell, &extent);
                top
            })
        };
        match search(|index| &index.untimed) {
            Some(Top { id, is_contested: true }) => {
                Some(Attribution::Ambiguous(id, Doubt::NoTimes))
            }
            Some(Top { id, .. }) => Some(Attribution::Named(id, None)),
            None if is_in_file => None,
            None => search(|index| &index.fallback).map(|top| {
                Attribution::Named(top.id, top.is_contested.then_some(Doubt::MapOverlap))
            }),
        }
    }

    /// perf keeps a process's mappings through exec, and `thread__fork` copies even those of
    /// code that the parent reported only later. Either can leave a name that must be blanked out.
    fn was_anothers_code(&self, life: LifeId, address: u64, cell: &mut Range<u64>) -> bool {
        let earlier = |&id: &LifeId| {
            let life = &self.processes.lives[id];
            life.parent.or(life.before_exec)
        };
        let lives = std::iter::successors(earlier(&life), earlier).take(limits::ANCESTORS);
        lives.filter_map(|id| self.index(id)).any(|index| {
            let held = index.timed.around(address, |_| true);
            let [dumped, mapped] =
                [&index.untimed, &index.fallback].map(|layers| layers.at(address));
            *cell =
                intersection(&intersection(cell, &held.cell), &intersection(&dumped.1, &mapped.1));
            held.before.is_some() || dumped.0.is_some() || mapped.0.is_some()
        })
    }
}
