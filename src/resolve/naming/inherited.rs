//! Looks up code that a process may have, though the recording does not show how it came by it.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::{Ambiguity, Attribution};
use crate::model::{FunctionId, ImageId, JitFileId, Moment, Time};
use crate::read::recording::{Mapping, Processes};
use crate::resolve::ownership::{Claim, Inheritance, JitCode, MatchedFile};
use crate::util::{Probe, RangeIndex};

/// An address that more functions held than this is not looked into, and gets no name.
const MOST_CANDIDATES: usize = 4096;

/// All functions of one dump, whoever wrote them and when.
struct DumpIndex {
    ranges: RangeIndex<FunctionId>,
    appearances: Vec<u64>,
}

pub struct Inherited<'run> {
    processes: &'run Processes,
    jit_code: &'run JitCode,
    dumps: FxHashMap<JitFileId, DumpIndex>,
    /// The code of all processes that began before the recording.
    early_code: OnceLock<RangeIndex<FunctionId>>,
}

impl<'run> Inherited<'run> {
    pub fn new(
        processes: &'run Processes,
        jit_code: &'run JitCode,
        appearance: impl Fn(FunctionId) -> u64,
    ) -> Self {
        let mut dumps = FxHashMap::default();
        for id in jit_code.inheritances.values().flatten().map(Inheritance::dump) {
            let ids = jit_code.matched_files[id].function_ids();
            dumps.entry(id).or_insert_with(|| DumpIndex {
                ranges: jit_code.index(ids.clone()),
                appearances: ids.map(&appearance).collect(),
            });
        }
        Self { processes, jit_code, dumps, early_code: OnceLock::new() }
    }

    /// What a process has at an address where no load of its own or of a recorded parent is known.
    /// That is a name only if all functions that it can be look alike.
    pub fn find(&self, image: ImageId, probe: &Probe, is_in_file: bool) -> Option<Attribution> {
        let Self { processes, jit_code, .. } = *self;
        let mut strong: Option<FunctionId> = None;
        let mut weak: Option<FunctionId> = None;
        let mut first_appearance: Option<u64> = None;
        for inheritance in jit_code.inheritances_of(processes, image) {
            let matched = &jit_code.matched_files[inheritance.dump()];
            let dump = &self.dumps[&inheritance.dump()];
            for (count, id) in dump.ranges.covering(probe).enumerate() {
                let ambiguous = Attribution::Ambiguous(id, Ambiguity::Inheritance);
                if count == MOST_CANDIDATES {
                    return (!is_in_file).then_some(ambiguous);
                }
                let claim = inheritance.claim(jit_code, processes, image, id);
                if claim == Claim::None || is_in_file && !self.lies_in_file(matched, id, probe) {
                    continue;
                }
                let appearance = dump.appearances[(id - matched.functions.start).index()];
                if *first_appearance.get_or_insert(appearance) != appearance {
                    return Some(ambiguous);
                }
                if claim == Claim::Strong {
                    strong = Some(id);
                } else {
                    weak = Some(id);
                }
            }
        }
        let named = strong.map(|id| Attribution::Named(id, None));
        named.or(weak.map(|id| Attribution::Ambiguous(id, Ambiguity::Inheritance)))
    }

    /// Whether a function is part of a file, rather than older than it.
    fn lies_in_file(&self, matched: &MatchedFile, id: FunctionId, probe: &Probe) -> bool {
        let image = matched.image_of(&self.jit_code.functions[id]);
        let mapping = self.processes.mapping_around(image, probe, Moment::end_of(Time::START));
        mapping.and_then(Mapping::file).is_some() && !self.jit_code.freed.contains(&id)
    }

    /// A function that a process may have loaded over what it inherited, for all that is known.
    #[inline]
    pub fn possible_replacement(
        &self,
        image: ImageId,
        probe: &Probe,
        inherited: Option<FunctionId>,
    ) -> Option<FunctionId> {
        let Self { processes, jit_code, .. } = *self;
        for inheritance in jit_code.inheritances_of(processes, image) {
            let Inheritance::UnknownWriter(dump) = inheritance else { continue };
            for (count, id) in self.dumps[dump].ranges.covering(probe).enumerate() {
                if count == MOST_CANDIDATES
                    || Some(id) != inherited
                        && inheritance.claim(jit_code, processes, image, id) != Claim::None
                {
                    return Some(id);
                }
            }
        }
        None
    }

    /// For a process of which the recording shows only samples, code of one that may be its parent.
    pub fn of_unknown_parent(&self, image: ImageId, probe: &Probe) -> Option<FunctionId> {
        let Self { processes: Processes { images, .. }, jit_code, .. } = *self;
        if !images[images[image].fork_tree].is_undescribed() {
            return None;
        }
        let index = self.early_code.get_or_init(|| {
            let files = jit_code.matched_files.iter();
            let early = files.filter(|matched| images[matched.image].born.is_none());
            let ids = early.flat_map(MatchedFile::function_ids);
            jit_code.index(ids.filter(|&id| jit_code.is_used[id]))
        });
        index.last(probe)
    }
}
