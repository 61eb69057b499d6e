//! Which function held which address of which process, and when.

mod attribution;
mod inherited;
mod lookup;
mod placements;
mod shared;
mod watched;

pub use attribution::{Attribution, Doubt, Resolution};
use index_vec::IndexVec;
pub use placements::Placement;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::inherited::Inherited;
use self::placements::Placements;
use self::shared::SharedCode;
use crate::model::{FunctionId, LifeId, PlacementId};
use crate::read::clock::Precision;
use crate::read::recording::Processes;
use crate::read::sources::{Sources, Writer};
use crate::util::{Layers, RangeIndex};

/// Where functions without times go, in the order in which they are asked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layer {
    Dump,
    Fallback,
}

struct Untimed {
    id: FunctionId,
    layer: Layer,
    life: LifeId,
    /// If not, its writer is not recorded, and `life` has the same dump.
    is_own: bool,
}

/// The code of one life, without what it inherits.
struct LifeIndex {
    timed: RangeIndex<PlacementId>,
    /// By layer.
    untimed: [Layers<FunctionId>; 2],
}

#[derive(Default)]
struct Members {
    timed: Vec<PlacementId>,
    untimed: [Vec<FunctionId>; 2],
}

pub struct Timeline<'run> {
    pub processes: &'run Processes,
    pub sources: &'run Sources,
    /// In time order.
    pub placements: IndexVec<PlacementId, Placement>,
    indexes: IndexVec<LifeId, Option<Box<LifeIndex>>>,
    shared: SharedCode<'run>,
    inherited: Inherited<'run>,
}

impl<'run> Timeline<'run> {
    /// `appearance` is a hash of all that perf would show of a function.
    pub fn new(
        processes: &'run Processes,
        sources: &'run Sources,
        appearance: impl Fn(FunctionId) -> u64 + Sync,
    ) -> Self {
        let mut placements = Placements::default();
        let mut untimed = Vec::new();
        for source in &sources.sources {
            if source.clock.precision != Precision::Untimed {
                placements::add(processes, sources, source, &mut placements);
                continue;
            }
            let layer = if source.is_fallback() { Layer::Fallback } else { Layer::Dump };
            let used = source
                .function_ids()
                .filter(|id| sources.is_used[*id] && !sources.overbuilt.contains(id));
            untimed.extend(used.map(|id| match source.writer(&sources.functions[id]) {
                Writer::Recorded(life) => Untimed { id, layer, life, is_own: true },
                _ => Untimed { id, layer, life: source.life, is_own: false },
            }));
        }
        let own = &mut placements.own;
        own.sort_by_key(|placement| placement.time);
        let doubts = watched::doubts(processes, sources, own, &appearance);
        if !doubts.is_empty() {
            own.extend(doubts);
            own.sort_by_key(|placement| placement.time);
        }
        own.shrink_to_fit();
        let shared = SharedCode::new(processes, sources, &placements, &untimed, &appearance);
        let inherited = Inherited::new(processes, sources, &appearance);

        let placements = IndexVec::<PlacementId, _>::from_vec(placements.own);
        let mut members: FxHashMap<LifeId, Members> = FxHashMap::default();
        for Untimed { id, layer, life, .. } in
            untimed.into_iter().filter(|function| function.is_own)
        {
            members.entry(life).or_default().untimed[layer as usize].push(id);
        }
        for (id, placement) in placements.iter_enumerated() {
            members.entry(placement.life).or_default().timed.push(id);
        }

        let layers =
            |ids| Layers::new(ids, |id: FunctionId| sources.functions[id].range(), &appearance);
        let index = |(life, own): (LifeId, Members)| {
            let timed = RangeIndex::new(own.timed.iter().map(|&id| (id, placements[id].range())));
            (life, LifeIndex { timed, untimed: own.untimed.map(layers) })
        };
        let mut indexes: IndexVec<_, _> = processes.lives.iter().map(|_| None).collect();
        for (life, own) in members.into_par_iter().map(index).collect::<Vec<_>>() {
            indexes[life] = Some(Box::new(own));
        }
        Self { processes, sources, placements, indexes, shared, inherited }
    }

    fn index(&self, life: LifeId) -> Option<&LifeIndex> {
        self.indexes[life].as_deref()
    }

    /// Whether another placement had taken this one's first byte when the recording began.
    pub fn was_replaced_early(&self, id: PlacementId) -> bool {
        let is_early = |id: PlacementId| self.placements[id].time < self.processes.first_time;
        let placement = &self.placements[id];
        is_early(id)
            && self.index(placement.life).is_some_and(|index| {
                index.timed.around(placement.range().start, is_early).before != Some(id)
            })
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
