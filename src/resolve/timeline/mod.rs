//! Which function held which address of which process, and when.

mod lookup;
mod placements;

use index_vec::IndexVec;
pub use lookup::{Attribution, Doubt, Resolution};
pub use placements::Placement;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::model::{FunctionId, LifeId, PlacementId};
use crate::read::clock::Precision;
use crate::read::recording::Processes;
use crate::read::sources::Sources;
use crate::util::{Layers, RangeIndex};

/// The code of one life, without what it inherits.
struct LifeIndex {
    timed: RangeIndex<PlacementId>,
    /// The functions of dumps without usable times.
    untimed: Layers<FunctionId>,
    fallback: Layers<FunctionId>,
}

#[derive(Default)]
struct Members {
    timed: Vec<PlacementId>,
    untimed: Vec<FunctionId>,
    fallback: Vec<FunctionId>,
}

pub struct Timeline<'run> {
    pub processes: &'run Processes,
    pub sources: &'run Sources,
    /// In time order.
    pub placements: IndexVec<PlacementId, Placement>,
    indexes: IndexVec<LifeId, Option<Box<LifeIndex>>>,
}

impl<'run> Timeline<'run> {
    /// `appearance` is a hash of all that perf would show of a function.
    pub fn new(
        processes: &'run Processes,
        sources: &'run Sources,
        appearance: impl Fn(FunctionId) -> u64 + Sync,
    ) -> Self {
        let mut placements = IndexVec::<PlacementId, _>::new();
        let mut members: FxHashMap<LifeId, Members> = FxHashMap::default();
        for source in &sources.sources {
            if source.clock.precision == Precision::Untimed {
                let own = members.entry(source.life).or_default();
                let layer = if source.is_fallback() { &mut own.fallback } else { &mut own.untimed };
                layer.extend(source.function_ids().filter(|&id| sources.is_used[id]));
            } else {
                placements::add(processes, sources, source, &mut placements.raw);
            }
        }
        placements.shrink_to_fit();
        placements.sort_by_key(|placement| placement.time);
        for (id, placement) in placements.iter_enumerated() {
            members.entry(placement.life).or_default().timed.push(id);
        }

        let layers =
            |ids| Layers::new(ids, |id: FunctionId| sources.functions[id].range(), &appearance);
        let index = |(life, own): (LifeId, Members)| {
            let timed = RangeIndex::new(own.timed.iter().map(|&id| (id, placements[id].range())));
            (
                life,
                LifeIndex { timed, untimed: layers(own.untimed), fallback: layers(own.fallback) },
            )
        };
        let mut indexes: IndexVec<_, _> = processes.lives.iter().map(|_| None).collect();
        for (life, own) in members.into_par_iter().map(index).collect::<Vec<_>>() {
            indexes[life] = Some(Box::new(own));
        }
        Self { processes, sources, placements, indexes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Moment, Time};
    use crate::read::examples::{self, CHILD, PARENT};

    /// The function at `address`, and whether perf needs a patch to show it.
    fn holder(life: LifeId, address: u64, time: u64) -> Option<(usize, bool)> {
        let processes = examples::parent_and_child(50);
        let sources = examples::dump(&processes, &[(10, 0x1000..0x1100), (60, 0x1080..0x1200)]);
        let timeline = Timeline::new(&processes, &sources, |_| 0);
        let found = timeline.resolve(life, address, Moment::end_of(Time(time)));
        found.attribution.function().map(|id| (id.index(), found.needs_patch))
    }

    #[test]
    fn a_load_takes_only_its_own_addresses_and_only_from_its_time_on() {
        assert_eq!(holder(PARENT, 0x1080, 59), Some((0, false)));
        assert_eq!(holder(PARENT, 0x1080, 60), Some((1, false)));
        assert_eq!(holder(PARENT, 0x107f, 60), Some((0, false)));
    }

    #[test]
    fn a_child_has_its_parents_code_as_of_the_fork() {
        assert_eq!(holder(CHILD, 0x1080, 70), Some((0, false)));
        assert_eq!(holder(CHILD, 0x1100, 70), None);
    }

    #[test]
    fn code_that_runs_before_it_is_reported_needs_a_patch() {
        assert_eq!(holder(PARENT, 0x1100, 55), Some((1, true)));
    }
}
