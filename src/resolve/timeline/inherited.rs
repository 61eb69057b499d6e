//! Code that a process may have, though the recording does not show how it came by it.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::{Attribution, Doubt};
use crate::model::{FunctionId, LifeId, Moment, SourceId, Time};
use crate::read::recording::{Mapping, Processes};
use crate::read::sources::{Claim, Heir, Source, Sources, Writer};
use crate::util::{RangeIndex, intersection};

/// An address that more functions held than this is not looked into, and gets no name.
const MOST_CANDIDATES: usize = 4096;

/// All functions of one dump, whoever wrote them and when.
struct Estate {
    index: RangeIndex<FunctionId>,
    appearances: Vec<u64>,
}

/// Why a family may run a dump's code.
enum Title<'run> {
    /// Its oldest life forked before the recording began.
    Heir(&'run Heir),
    /// Some of its lives wrote to the dump, but which is not known.
    Unidentified(SourceId),
}

pub struct Inherited<'run> {
    processes: &'run Processes,
    sources: &'run Sources,
    titles: FxHashMap<LifeId, Vec<Title<'run>>>,
    estates: FxHashMap<SourceId, Estate>,
    /// The code of all processes that began before the recording.
    early_code: OnceLock<RangeIndex<FunctionId>>,
}

impl Title<'_> {
    fn source(&self) -> SourceId {
        match *self {
            Self::Heir(heir) => heir.source,
            Self::Unidentified(source) => source,
        }
    }
}

impl<'run> Inherited<'run> {
    pub fn new(
        processes: &'run Processes,
        sources: &'run Sources,
        appearance: impl Fn(FunctionId) -> u64,
    ) -> Self {
        let mut titles: FxHashMap<LifeId, Vec<Title>> = FxHashMap::default();
        for heir in &sources.heirs {
            titles.entry(heir.life).or_default().push(Title::Heir(heir));
        }
        for (id, source) in sources.sources.iter_enumerated() {
            if source.has_founder && source.writers.any_is_unidentified() {
                titles
                    .entry(processes.lives[source.life].family)
                    .or_default()
                    .push(Title::Unidentified(id));
            }
        }
        let mut estates = FxHashMap::default();
        for id in titles.values().flatten().map(Title::source) {
            let ids = sources.sources[id].function_ids();
            estates.entry(id).or_insert_with(|| Estate {
                index: RangeIndex::new(ids.clone().map(|id| (id, sources.functions[id].range()))),
                appearances: ids.map(&appearance).collect(),
            });
        }
        Self { processes, sources, titles, estates, early_code: OnceLock::new() }
    }

    /// What a life has at an address where no load of its own or of a recorded parent is known.
    /// That is a name only if all functions that it can be look alike.
    pub fn find(
        &self,
        life: LifeId,
        address: u64,
        is_in_file: bool,
        cell: &mut Range<u64>,
    ) -> Option<Attribution> {
        let mut named: Option<FunctionId> = None;
        let mut weak: Option<FunctionId> = None;
        let mut seen: Option<u64> = None;
        for title in self.titles.get(&self.processes.lives[life].family)? {
            let source = &self.sources.sources[title.source()];
            let estate = &self.estates[&title.source()];
            let (candidates, extent) = estate.index.covering(address);
            *cell = intersection(cell, &extent);
            for (count, id) in candidates.enumerate() {
                let claim = self.claim(title, source, life, id);
                if count == MOST_CANDIDATES && !is_in_file {
                    return Some(Attribution::Ambiguous(id, Doubt::Inheritance));
                } else if count == MOST_CANDIDATES {
                    return None;
                } else if claim == Claim::None
                    || is_in_file && !self.lies_in_file(source, id, address)
                {
                    continue;
                }
                let appearance = estate.appearances[(id - source.functions.start).index()];
                if *seen.get_or_insert(appearance) != appearance {
                    return Some(Attribution::Ambiguous(id, Doubt::Inheritance));
                }
                *(if claim == Claim::Strong { &mut named } else { &mut weak }) = Some(id);
            }
        }
        let named = named.map(|id| Attribution::Named(id, None));
        named.or(weak.map(|id| Attribution::Ambiguous(id, Doubt::Inheritance)))
    }

    /// Whether a function is part of a file, rather than older than it.
    fn lies_in_file(&self, source: &Source, id: FunctionId, address: u64) -> bool {
        let witness = source.witness(&self.sources.functions[id]);
        let mapping = self.processes.mapping_at(witness, address, Moment::end_of(Time::START));
        mapping.and_then(Mapping::file).is_some() && !self.sources.overbuilt.contains(&id)
    }

    fn claim(&self, title: &Title, source: &Source, life: LifeId, id: FunctionId) -> Claim {
        let function = &self.sources.functions[id];
        match title {
            Title::Heir(heir) => heir.claim(source, function, self.processes),
            Title::Unidentified(_)
                if life != source.life && source.writer(function) == Writer::Unidentified =>
            {
                Claim::Strong
            }
            Title::Unidentified(_) => Claim::None,
        }
    }

    /// A function that a life may have loaded over what it inherited, for all that is known.
    #[inline]
    pub fn rival(&self, life: LifeId, address: u64, cell: &mut Range<u64>) -> Option<FunctionId> {
        self.titles.get(&self.processes.lives[life].family)?.iter().find_map(|title| {
            let Title::Unidentified(id) = *title else { return None };
            let source = &self.sources.sources[id];
            let (candidates, extent) = self.estates[&id].index.covering(address);
            *cell = intersection(cell, &extent);
            let is_rival = |&(count, id): &(usize, FunctionId)| {
                count == MOST_CANDIDATES || self.claim(title, source, life, id) != Claim::None
            };
            candidates.enumerate().find(is_rival).map(|(_, id)| id)
        })
    }

    /// For a life of which the recording shows only samples, code of a process that may be its parent.
    pub fn of_unknown_parent(
        &self,
        life: LifeId,
        address: u64,
        cell: &mut Range<u64>,
    ) -> Option<FunctionId> {
        let lives = &self.processes.lives;
        if !lives[lives[life].family].is_undescribed() {
            return None;
        }
        let index = self.early_code.get_or_init(|| {
            let early =
                self.sources.sources.iter().filter(|source| lives[source.life].born.is_none());
            let ids = early.flat_map(Source::function_ids).filter(|&id| self.sources.is_used[id]);
            RangeIndex::new(ids.map(|id| (id, self.sources.functions[id].range())))
        });
        let found = index.around(address, |_| true);
        *cell = intersection(cell, &found.cell);
        found.before
    }
}
