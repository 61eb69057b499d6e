//! Code that a process may have, though the recording does not show how it came by it.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::{Ambiguity, Attribution};
use crate::model::{FunctionId, ImageId, JitFileId, Moment, Time};
use crate::read::recording::{Mapping, Processes};
use crate::resolve::ownership::{Claim, Heir, JitCode, MatchedFile, Writer};
use crate::util::{RangeIndex, intersection};

/// An address that more functions held than this is not looked into, and gets no name.
const MOST_CANDIDATES: usize = 4096;

/// All functions of one dump, whoever wrote them and when.
struct Estate {
    index: RangeIndex<FunctionId>,
    appearances: Vec<u64>,
}

/// Why a fork tree may run a dump's code.
enum Title<'run> {
    /// Its oldest image forked before the recording began.
    Heir(&'run Heir),
    /// Some of its images wrote to the dump, but which is not known.
    Unidentified(JitFileId),
}

pub struct Inherited<'run> {
    processes: &'run Processes,
    jit_code: &'run JitCode,
    titles: FxHashMap<ImageId, Vec<Title<'run>>>,
    estates: FxHashMap<JitFileId, Estate>,
    /// The code of all processes that began before the recording.
    early_code: OnceLock<RangeIndex<FunctionId>>,
}

impl Title<'_> {
    fn matched(&self) -> JitFileId {
        match *self {
            Self::Heir(heir) => heir.matched,
            Self::Unidentified(matched) => matched,
        }
    }
}

impl<'run> Inherited<'run> {
    pub fn new(
        processes: &'run Processes,
        jit_code: &'run JitCode,
        appearance: impl Fn(FunctionId) -> u64,
    ) -> Self {
        let mut titles: FxHashMap<ImageId, Vec<Title>> = FxHashMap::default();
        for heir in &jit_code.heirs {
            titles.entry(heir.image).or_default().push(Title::Heir(heir));
        }
        for (id, matched) in jit_code.matched_files.iter_enumerated() {
            if matched.has_founder && matched.writers.any_is_unidentified() {
                titles
                    .entry(processes.images[matched.image].fork_tree)
                    .or_default()
                    .push(Title::Unidentified(id));
            }
        }
        let mut estates = FxHashMap::default();
        for id in titles.values().flatten().map(Title::matched) {
            let ids = jit_code.matched_files[id].function_ids();
            estates.entry(id).or_insert_with(|| Estate {
                index: RangeIndex::new(ids.clone().map(|id| (id, jit_code.functions[id].range()))),
                appearances: ids.map(&appearance).collect(),
            });
        }
        Self { processes, jit_code, titles, estates, early_code: OnceLock::new() }
    }

    /// What a process image has at an address where no load of its own or of a recorded parent is known.
    /// That is a name only if all functions that it can be look alike.
    pub fn find(
        &self,
        image: ImageId,
        address: u64,
        is_in_file: bool,
        cell: &mut Range<u64>,
    ) -> Option<Attribution> {
        let mut named: Option<FunctionId> = None;
        let mut weak: Option<FunctionId> = None;
        let mut seen: Option<u64> = None;
        for title in self.titles.get(&self.processes.images[image].fork_tree)? {
            let matched = &self.jit_code.matched_files[title.matched()];
            let estate = &self.estates[&title.matched()];
            let (candidates, extent) = estate.index.covering(address);
            *cell = intersection(cell, &extent);
            for (count, id) in candidates.enumerate() {
                let claim = self.claim(title, matched, image, id);
                if count == MOST_CANDIDATES && !is_in_file {
                    return Some(Attribution::Ambiguous(id, Ambiguity::Inheritance));
                } else if count == MOST_CANDIDATES {
                    return None;
                } else if claim == Claim::None
                    || is_in_file && !self.lies_in_file(matched, id, address)
                {
                    continue;
                }
                let appearance = estate.appearances[(id - matched.functions.start).index()];
                if *seen.get_or_insert(appearance) != appearance {
                    return Some(Attribution::Ambiguous(id, Ambiguity::Inheritance));
                }
                *(if claim == Claim::Strong { &mut named } else { &mut weak }) = Some(id);
            }
        }
        let named = named.map(|id| Attribution::Named(id, None));
        named.or(weak.map(|id| Attribution::Ambiguous(id, Ambiguity::Inheritance)))
    }

    /// Whether a function is part of a file, rather than older than it.
    fn lies_in_file(&self, matched: &MatchedFile, id: FunctionId, address: u64) -> bool {
        let witness = matched.witness(&self.jit_code.functions[id]);
        let mapping = self.processes.mapping_at(witness, address, Moment::end_of(Time::START));
        mapping.and_then(Mapping::file).is_some() && !self.jit_code.overbuilt.contains(&id)
    }

    fn claim(&self, title: &Title, matched: &MatchedFile, image: ImageId, id: FunctionId) -> Claim {
        let function = &self.jit_code.functions[id];
        match title {
            Title::Heir(heir) => heir.claim(matched, function, self.processes),
            Title::Unidentified(_)
                if image != matched.image && matched.writer(function) == Writer::Unidentified =>
            {
                Claim::Strong
            }
            Title::Unidentified(_) => Claim::None,
        }
    }

    /// A function that a process image may have loaded over what it inherited, for all that is known.
    #[inline]
    pub fn rival(&self, image: ImageId, address: u64, cell: &mut Range<u64>) -> Option<FunctionId> {
        self.titles.get(&self.processes.images[image].fork_tree)?.iter().find_map(|title| {
            let Title::Unidentified(id) = *title else { return None };
            let matched = &self.jit_code.matched_files[id];
            let (candidates, extent) = self.estates[&id].index.covering(address);
            *cell = intersection(cell, &extent);
            let is_rival = |&(count, id): &(usize, FunctionId)| {
                count == MOST_CANDIDATES || self.claim(title, matched, image, id) != Claim::None
            };
            candidates.enumerate().find(is_rival).map(|(_, id)| id)
        })
    }

    /// For a process image of which the recording shows only samples, code of a process that may be its parent.
    pub fn of_unknown_parent(
        &self,
        image: ImageId,
        address: u64,
        cell: &mut Range<u64>,
    ) -> Option<FunctionId> {
        let images = &self.processes.images;
        if !images[images[image].fork_tree].is_undescribed() {
            return None;
        }
        let index = self.early_code.get_or_init(|| {
            let early = self
                .jit_code
                .matched_files
                .iter()
                .filter(|matched| images[matched.image].born.is_none());
            let ids =
                early.flat_map(MatchedFile::function_ids).filter(|&id| self.jit_code.is_used[id]);
            RangeIndex::new(ids.map(|id| (id, self.jit_code.functions[id].range())))
        });
        let found = index.around(address, |_| true);
        *cell = intersection(cell, &found.cell);
        found.before
    }
}
