//! What one address of one process was at one moment, and whether perf would see that unaided.

use std::ops::Range;

use super::loads::Content;
use super::shared::{Entry, Spot};
use super::{Ambiguity, Attribution, ImageIndex, Layer, Resolution, Resolver};
use crate::model::{FunctionId, ImageId, LoadId, Moment, Time, TimeUnit};
use crate::read::clock::Precision;
use crate::read::recording::{Backing, Mapping, MemoryKind};
use crate::util::{EVERYWHERE, Top, intersection, limits};

/// The records nearest in time to a moment, of those that cover an address.
#[derive(Default)]
struct Surroundings<'run> {
    holder: Option<LoadId>,
    mapping: Option<&'run Mapping>,
    file: Option<&'run Mapping>,
    next_holder: Option<LoadId>,
    next_mapping: Option<&'run Mapping>,
    next_file: Option<&'run Mapping>,
    /// In shared memory, the same among all that any process put there.
    shared: Option<Spot<'run>>,
    shared_holder: Option<Entry>,
    next_shared_holder: Option<Entry>,
}

struct Finding {
    attribution: Attribution,
    shift: u64,
    needs_patch: bool,
}

impl Finding {
    /// One that the loads make perf show.
    fn shown(attribution: Attribution) -> Self {
        Self { attribution, shift: 0, needs_patch: false }
    }

    fn patched(attribution: Attribution, shift: u64) -> Self {
        Self { attribution, shift, needs_patch: true }
    }
}

impl Resolver<'_> {
    pub fn resolve(&self, image: ImageId, address: u64, moment: Moment) -> Resolution {
        let mut cell = EVERYWHERE;
        let near = self.surroundings(image, address, moment, &mut cell);
        let Finding { attribution, shift, needs_patch } =
            self.decide(image, address, &near, &mut cell);
        let moments = |holder: Option<LoadId>, shared: Option<Entry>, mapping: Option<&Mapping>| {
            let placed = holder
                .map(|id| self.loads[id].time)
                .into_iter()
                .chain(shared.map(|entry| entry.time));
            placed.map(Moment::start_of).chain(mapping.map(|mapping| mapping.moment))
        };
        let from = moments(near.holder, near.shared_holder, near.mapping).max().unwrap_or_default();
        let until = moments(near.next_holder, near.next_shared_holder, near.next_mapping).min();
        let valid_interval = from..until.unwrap_or(Moment::end_of(Time::END));
        Resolution { attribution, shift, needs_patch, valid_range: cell, valid_interval }
    }

    fn surroundings(
        &self,
        image: ImageId,
        address: u64,
        moment: Moment,
        cell: &mut Range<u64>,
    ) -> Surroundings<'_> {
        let mut near = Surroundings::default();
        for (id, at) in self.processes.lineage(image, moment) {
            let view = self.processes.images[id].memory.view(address, at, cell);
            near.mapping = near.mapping.or(view.last);
            near.file = near.file.or(view.last_file);
            let held = self
                .index(id)
                .map(|index| index.timed.around(address, |id| self.loads[id].time <= at.time));
            if id == image {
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
        near.shared = self.shared.spot(image, address, moment, cell);
        if let Some(spot) = &near.shared {
            (near.shared_holder, near.next_shared_holder) = spot.around(moment.time, cell);
        }
        near
    }

    fn decide(
        &self,
        image: ImageId,
        address: u64,
        near: &Surroundings,
        cell: &mut Range<u64>,
    ) -> Finding {
        let held =
            self.shared_holder(image, near).or_else(|| self.own_holder(image, address, near, cell));
        if let Some(finding) = held {
            return finding;
        }
        let backing = near.mapping.map(|mapping| mapping.backing);
        if let Some(Backing::Injected(file)) = backing {
            return Finding::shown(Attribution::Injected(file));
        }
        let is_in_file = matches!(backing, Some(Backing::File(_)));
        let may_inherit = near.holder.is_none()
            && near.shared.is_none()
            && near.file.is_none_or(Mapping::predates_recording);
        let inherited = may_inherit
            .then(|| self.inherited.find(image, address, near.file.is_some(), cell))
            .flatten();
        let found = inherited
            .map(|attribution| (attribution, 0))
            .or_else(|| self.early(address, near, is_in_file))
            .or_else(|| self.untimed(image, address, near, is_in_file, cell));
        match found {
            Some((named @ Attribution::Named(..), shift)) => return Finding::patched(named, shift),
            Some((other, _)) => return Finding::shown(other),
            None => {}
        }
        if near.mapping.is_none()
            && let Some(id) = self.inherited.of_unknown_parent(image, address, cell)
        {
            return Finding::shown(Attribution::Ambiguous(id, Ambiguity::Inheritance));
        }
        let is_jit_memory = near.mapping.is_some_and(Mapping::is_jit_memory);
        let born = self.processes.images[image].born;
        let is_inherited = near.mapping.is_none_or(|mapping| Some(mapping.moment) < born);
        Finding {
            attribution: if is_jit_memory { Attribution::Unreported } else { Attribution::NotJit },
            shift: 0,
            needs_patch: is_inherited
                && !is_in_file
                && self.was_anothers_code(image, address, cell),
        }
    }

    /// What another process last put into shared memory. No load tells perf of that.
    fn shared_holder(&self, image: ImageId, near: &Surroundings) -> Option<Finding> {
        let entry = near.shared_holder?;
        let holder = near.holder.map(|id| self.loads[id]);
        let is_placed = holder
            .is_some_and(|holder| holder.time == entry.time && holder.content == entry.content);
        // A process's own reports are believed over what its mappings imply.
        let is_own = entry.writer == Some(image)
            && (entry.shift != 0 || holder.is_some_and(|holder| holder.time > entry.time));
        if is_own || is_placed && entry.shift == 0 {
            return None;
        }
        let attribution = match entry.content {
            Content::Function(function) => self.named_in_shared(function, near),
            Content::Ambiguous(function) => self.in_doubt(function),
            Content::Unloaded => Attribution::Unreported,
        };
        Some(Finding::patched(attribution, entry.shift))
    }

    /// What the image last put there, or its ancestors before the fork.
    fn own_holder(
        &self,
        image: ImageId,
        address: u64,
        near: &Surroundings,
        cell: &mut Range<u64>,
    ) -> Option<Finding> {
        let id = near.holder?;
        let load = &self.loads[id];
        let is_after = |mapping: &Mapping| mapping.moment > load.moment();
        let is_overbuilt =
            load.content.candidate().is_some_and(|id| self.jit_code.overbuilt.contains(&id));
        // A file that is mapped over code ends it. An anonymous mapping is the kernel telling of
        // the same memory again, which only makes perf forget.
        if near.file.is_some_and(|file| is_after(file) || is_overbuilt) {
            return None;
        }
        if load.image != image
            && near.shared.is_none()
            && let Some(rival) = self.inherited.rival(image, address, cell)
        {
            return Some(Finding::patched(
                Attribution::Ambiguous(rival, Ambiguity::Inheritance),
                0,
            ));
        }
        // Once the main thread has exited, a mapping reaches the others only under their own ids.
        let is_orphaned =
            self.processes.images[image].exited.is_some_and(|exited| exited < load.time);
        Some(match load.content {
            Content::Function(function) => Finding {
                attribution: self.named(function, id, address, near),
                shift: 0,
                needs_patch: is_overbuilt || is_orphaned || near.mapping.is_some_and(is_after),
            },
            Content::Ambiguous(function) => Finding::patched(self.in_doubt(function), 0),
            Content::Unloaded => Finding::shown(Attribution::Unreported),
        })
    }

    fn in_doubt(&self, function: FunctionId) -> Attribution {
        let is_coarse = self.jit_code.matched_file_of(function).history.unit == TimeUnit::Second;
        Attribution::Ambiguous(
            function,
            if is_coarse { Ambiguity::CoarseTime } else { Ambiguity::SeenLate },
        )
    }

    fn named_in_shared(&self, function: FunctionId, near: &Surroundings) -> Attribution {
        let is_guess = self.jit_code.matched_file_of(function).clock.precision
            == Precision::Estimated
            && near.shared.as_ref().is_some_and(Spot::is_reused);
        Attribution::Named(function, is_guess.then_some(Ambiguity::EstimatedClock))
    }

    fn named(
        &self,
        function: FunctionId,
        load: LoadId,
        address: u64,
        near: &Surroundings,
    ) -> Attribution {
        if near.shared.is_some() {
            return self.named_in_shared(function, near);
        }
        let matched = self.jit_code.matched_file_of(function);
        let is_reused = |index: &ImageIndex| {
            let others = [
                index.timed.around(address, |id| id < load).before,
                index.timed.around(address, |id| id <= load).after,
            ];
            others.into_iter().flatten().any(|other| self.loads[other].content != Content::Unloaded)
        };
        let is_guess = matched.clock.precision == Precision::Estimated
            && self.index(self.loads[load].image).is_some_and(is_reused);
        Attribution::Named(function, is_guess.then_some(Ambiguity::EstimatedClock))
    }

    /// Code can run before its runtime reports it. That is believed only of an address that nothing
    /// else held, whose memory stayed the same, and for which no record can have been lost.
    fn early(
        &self,
        address: u64,
        near: &Surroundings,
        is_in_file: bool,
    ) -> Option<(Attribution, u64)> {
        let own = near.next_holder.map(|id| (id, self.loads[id]));
        let is_sooner = |entry: &Entry| own.is_none_or(|(_, own)| entry.time < own.time);
        let (time, content, shift) = match near.next_shared_holder.filter(is_sooner) {
            Some(entry) => (entry.time, entry.content, entry.shift),
            None => own.map(|(_, own)| (own.time, own.content, 0))?,
        };
        let Content::Function(function) = content else { return None };
        let matched = self.jit_code.matched_file_of(function);
        let number = (function - matched.functions.start).index();
        let follows_damage =
            matched.history.functions_before_damage.is_some_and(|before| number >= before);
        let change = if is_in_file { near.next_mapping } else { near.next_file };
        let has_changed = change.is_some_and(|change| change.moment < Moment::start_of(time))
            || is_in_file && time > self.processes.last_time;
        // With an estimated clock, a sample that seems early is no sign of a lost record.
        let is_doubtful = follows_damage && matched.clock.is_exact();
        let named = match own {
            Some((id, _)) => self.named(function, id, address, near),
            None => self.named_in_shared(function, near),
        };
        (!is_doubtful && !has_changed).then_some((named, shift))
    }

    /// Dumps without times, then maps, which only fill in.
    fn untimed(
        &self,
        image: ImageId,
        address: u64,
        near: &Surroundings,
        is_in_file: bool,
        cell: &mut Range<u64>,
    ) -> Option<(Attribution, u64)> {
        let processes = self.processes;
        // A runtime can report builtins that lie in its binary, but a library can also replace freed code.
        if is_in_file && processes.kind_at(image, address) == MemoryKind::JitMemory {
            return None;
        }
        let mut search = |layer: Layer| {
            if let Some(found) = near.shared.as_ref().and_then(|spot| spot.top(layer, cell)) {
                return Some(found);
            }
            let lineage = processes.lineage(image, Moment::default());
            lineage.filter_map(|(id, _)| self.index(id)).find_map(|index| {
                let (top, extent) = index.untimed[layer as usize].at(address);
                *cell = intersection(cell, &extent);
                Some((top?, 0))
            })
        };
        match search(Layer::Dump) {
            Some((Top { id, is_contested: true }, _)) => {
                Some((Attribution::Ambiguous(id, Ambiguity::NoTimes), 0))
            }
            Some((Top { id, .. }, shift)) => Some((Attribution::Named(id, None), shift)),
            None if is_in_file => None,
            None => search(Layer::Fallback).map(|(top, shift)| {
                (
                    Attribution::Named(top.id, top.is_contested.then_some(Ambiguity::MapOverlap)),
                    shift,
                )
            }),
        }
    }

    /// perf keeps a process's mappings through exec, and `thread__fork` copies even those of
    /// code that the parent reported only later. Either can leave a name that must be blanked out.
    fn was_anothers_code(&self, image: ImageId, address: u64, cell: &mut Range<u64>) -> bool {
        let earlier = |&id: &ImageId| {
            let image = &self.processes.images[id];
            image.parent.or(image.before_exec)
        };
        let mut images = std::iter::successors(earlier(&image), earlier).take(limits::ANCESTORS);
        images.any(|id| {
            self.had_code(id, address, cell)
                || self.shared.spot(id, address, Moment::end_of(Time::END), cell).is_some()
                || self.inherited.find(id, address, false, cell).is_some()
        })
    }

    fn had_code(&self, image: ImageId, address: u64, cell: &mut Range<u64>) -> bool {
        let Some(index) = self.index(image) else { return false };
        let held = index.timed.around(address, |_| true);
        *cell = intersection(cell, &held.cell);
        held.before.is_some()
            || index.untimed.iter().any(|layers| {
                let (top, extent) = layers.at(address);
                *cell = intersection(cell, &extent);
                top.is_some()
            })
    }
}
