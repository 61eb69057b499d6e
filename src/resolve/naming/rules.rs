//! The rules of `docs/matching.md`: one method for each, in that order.
//!
//! A rule sees the address only as a [`Probe`], so it cannot forget to narrow the valid range.

use super::loads::Content;
use super::nearest::Nearest;
use super::shared::Entry;
use super::{Ambiguity, Attribution, Layer, Resolution, Resolver, Rule};
use crate::model::{FunctionId, ImageId, LoadId, Moment};
use crate::read::clock::Precision;
use crate::read::recording::{Backing, Mapping, MemoryKind};
use crate::util::{Probe, Top};

/// One address of one process image at one moment.
struct Query<'probe, 'run> {
    resolver: &'run Resolver<'run>,
    image: ImageId,
    probe: &'probe Probe,
    nearest: Nearest<'run>,
}

struct Answer {
    rule: Rule,
    attribution: Attribution,
    shift: u64,
}

impl Answer {
    fn new(rule: Rule, attribution: Attribution) -> Self {
        Self { rule, attribution, shift: 0 }
    }
}

impl Resolver<'_> {
    pub fn resolve(&self, image: ImageId, address: u64, moment: Moment) -> Resolution<'_> {
        let probe = &Probe::at(address);
        let nearest = Nearest::find(self, image, probe, moment);
        let query = Query { resolver: self, image, probe, nearest };
        let Answer { rule, attribution, shift } = (query.shared_memory())
            .or_else(|| query.last_load())
            .or_else(|| query.earlier_injection())
            .or_else(|| query.inherited())
            .or_else(|| query.later_load())
            .or_else(|| query.untimed())
            .unwrap_or_else(|| query.unnamed());
        Resolution {
            address,
            attribution,
            shift,
            rule,
            mapping: query.nearest.mapping,
            valid_range: probe.valid_range(),
            valid_interval: query.nearest.interval(self),
        }
    }
}

impl Query<'_, '_> {
    /// What another process last put into shared memory.
    fn shared_memory(&self) -> Option<Answer> {
        let entry = self.nearest.shared_load?;
        let own = self.nearest.load.map(|id| self.resolver.loads[id]);
        let is_same = own.is_some_and(|own| own.time == entry.time && own.content == entry.content);
        // A process's own reports are believed over what its mappings imply.
        let is_overruled = entry.writer == Some(self.image)
            && (entry.shift != 0 || own.is_some_and(|own| own.time > entry.time));
        if is_overruled || is_same && entry.shift == 0 {
            return None;
        }
        let attribution = self.attribute(entry.content, None);
        Some(Answer { rule: Rule::SharedMemory, attribution, shift: entry.shift })
    }

    /// What the process last put there, or its ancestors before the fork.
    fn last_load(&self) -> Option<Answer> {
        let Self { resolver, image, probe, ref nearest } = *self;
        let id = nearest.load?;
        let load = &resolver.loads[id];
        // A file that is mapped over code ends it. An anonymous mapping does not, as it is the
        // kernel telling of the same memory again.
        if nearest.file.is_some_and(|file| file.moment > load.moment() || resolver.was_freed(load))
        {
            return None;
        }
        if load.image != image
            && nearest.shared.is_none()
            && let Some(other) =
                resolver.inherited.possible_replacement(image, probe, load.function())
        {
            let attribution = Attribution::Ambiguous(other, Ambiguity::Inheritance);
            return Some(Answer::new(Rule::LastLoad(id), attribution));
        }
        Some(Answer::new(Rule::LastLoad(id), self.attribute(load.content, Some(id))))
    }

    /// A file that an earlier injection mapped keeps its addresses.
    fn earlier_injection(&self) -> Option<Answer> {
        let Backing::Injected(file) = self.nearest.mapping?.backing else { return None };
        Some(Answer::new(Rule::EarlierInjection, Attribution::Injected(file)))
    }

    /// What the process may have got by a fork that the recording does not show.
    fn inherited(&self) -> Option<Answer> {
        let Self { resolver, image, probe, ref nearest } = *self;
        let has_new_file = nearest.file.is_some_and(|file| !file.predates_recording());
        if nearest.load.is_some() || nearest.shared.is_some() || has_new_file {
            return None;
        }
        let attribution = resolver.inherited.find(image, probe, nearest.file.is_some())?;
        Some(Answer::new(Rule::Inherited, attribution))
    }

    /// Code can run before its runtime reports it. That is believed only of an address that nothing
    /// else held, whose memory stayed the same, and for which no record can have been lost.
    fn later_load(&self) -> Option<Answer> {
        let Self { resolver, ref nearest, .. } = *self;
        let own = nearest.next_load.map(|id| Entry::of(&resolver.loads[id]));
        let next =
            own.into_iter().chain(nearest.next_shared_load).min_by_key(|entry| entry.time)?;
        let Content::Function(function) = next.content else { return None };

        let is_in_file = self.is_in_file();
        let change = if is_in_file { nearest.next_mapping } else { nearest.next_file };
        if change.is_some_and(|change| change.moment < Moment::start_of(next.time))
            || is_in_file && next.time > resolver.processes.last_time
        {
            return None;
        }
        let matched = resolver.jit_code.matched_file_of(function);
        // With an estimated clock, a sample that seems early is no sign of a lost record.
        if matched.follows_damage(function) && matched.clock.is_exact() {
            return None;
        }
        let attribution = self.attribute(next.content, nearest.next_load);
        Some(Answer { rule: Rule::LaterLoad, attribution, shift: next.shift })
    }

    /// Dumps without times, and then maps, which only fill in.
    fn untimed(&self) -> Option<Answer> {
        let is_in_file = self.is_in_file();
        // A runtime can report builtins that lie in its binary, but a library can also replace
        // freed code.
        if is_in_file
            && self.resolver.processes.kind_around(self.image, self.probe) == MemoryKind::JitMemory
        {
            return None;
        }
        let rule = Rule::Untimed;
        if let Some((top, shift)) = self.top(Layer::Dump) {
            if top.is_contested {
                return Some(Answer::new(rule, Attribution::Ambiguous(top.id, Ambiguity::NoTimes)));
            }
            return Some(Answer { rule, attribution: Attribution::Named(top.id, None), shift });
        }
        if is_in_file {
            return None;
        }
        let (top, shift) = self.top(Layer::Map)?;
        let ambiguity = top.is_contested.then_some(Ambiguity::MapOverlap);
        Some(Answer { rule, attribution: Attribution::Named(top.id, ambiguity), shift })
    }

    /// No rule gives a name, so what is left is to say why.
    fn unnamed(&self) -> Answer {
        let Self { resolver, image, probe, ref nearest } = *self;
        if nearest.mapping.is_none()
            && let Some(id) = resolver.inherited.of_unknown_parent(image, probe)
        {
            let attribution = Attribution::Ambiguous(id, Ambiguity::Inheritance);
            return Answer::new(Rule::Inherited, attribution);
        }
        if nearest.mapping.is_some_and(Mapping::is_jit_memory) {
            Answer::new(Rule::None, Attribution::Unreported)
        } else {
            Answer::new(Rule::None, Attribution::NotJit)
        }
    }
}

/// What the rules have in common.
impl Query<'_, '_> {
    fn is_in_file(&self) -> bool {
        self.nearest.mapping.is_some_and(|mapping| matches!(mapping.backing, Backing::File(_)))
    }

    /// `load` is the process's own that has this content, if there is one.
    fn attribute(&self, content: Content, load: Option<LoadId>) -> Attribution {
        let jit_code = self.resolver.jit_code;
        match content {
            Content::Function(id) => {
                let is_guess = jit_code.matched_file_of(id).clock.precision == Precision::Estimated
                    && self.is_reused(load);
                Attribution::Named(id, is_guess.then_some(Ambiguity::EstimatedClock))
            }
            Content::Ambiguous(id, why) => Attribution::Ambiguous(id, why),
            Content::Unloaded => Attribution::Unreported,
        }
    }

    /// Whether other code than that of `load` ever lay at the address.
    fn is_reused(&self, load: Option<LoadId>) -> bool {
        let Self { resolver, probe, ref nearest, .. } = *self;
        if let Some(place) = &nearest.shared {
            return place.is_reused(probe);
        }
        let Some(load) = load else { return false };
        let Some(index) = resolver.index(resolver.loads[load].image) else { return false };
        let before = index.timed.around(probe, |id| id < load).before;
        let after = index.timed.around(probe, |id| id <= load).after;
        before.into_iter().chain(after).any(|id| resolver.loads[id].content != Content::Unloaded)
    }

    /// The last function without a time that was listed at the address, and its shift.
    fn top(&self, layer: Layer) -> Option<(Top<FunctionId>, u64)> {
        let Self { resolver, image, probe, ref nearest } = *self;
        if let Some(found) = nearest.shared.as_ref().and_then(|place| place.top(probe, layer)) {
            return Some(found);
        }
        let lineage = resolver.processes.lineage(image, Moment::default());
        let mut indexes = lineage.filter_map(|(id, _)| resolver.index(id));
        let top = indexes.find_map(|index| index.untimed[layer as usize].at(probe))?;
        Some((top, 0))
    }
}
