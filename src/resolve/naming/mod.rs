//! Which function held which address of which process, and when.

mod attribution;
mod cache;
mod inherited;
mod loads;
mod lookup;
mod regions;
mod shared;
mod watched;

pub use attribution::{Ambiguity, Attribution, Resolution};
pub use cache::{CachedResolver, Period};
use index_vec::IndexVec;
pub use loads::Load;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::inherited::Inherited;
use self::loads::Loads;
use self::regions::Regions;
use self::shared::SharedCode;
use crate::model::{FunctionId, ImageId, LoadId};
use crate::read::clock::Precision;
use crate::read::recording::Processes;
use crate::resolve::ownership::{JitCode, Writer};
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
    image: ImageId,
    /// If not, its writer is not recorded, and `image` has the same dump.
    is_own: bool,
}

/// The code of one image, without what it inherits.
struct ImageIndex {
    timed: RangeIndex<LoadId>,
    /// By layer.
    untimed: [Layers<FunctionId>; 2],
}

#[derive(Default)]
struct Members {
    timed: Vec<LoadId>,
    untimed: [Vec<FunctionId>; 2],
}

pub struct Resolver<'run> {
    pub processes: &'run Processes,
    pub jit_code: &'run JitCode,
    /// In time order.
    pub loads: IndexVec<LoadId, Load>,
    indexes: IndexVec<ImageId, Option<Box<ImageIndex>>>,
    shared: SharedCode<'run>,
    inherited: Inherited<'run>,
    regions: Regions,
}

impl<'run> Resolver<'run> {
    /// `appearance` is a hash of all that perf would show of a function.
    pub fn new(
        processes: &'run Processes,
        jit_code: &'run JitCode,
        appearance: impl Fn(FunctionId) -> u64 + Sync,
    ) -> Self {
        let mut loads = Loads::default();
        let mut untimed = Vec::new();
        for matched in &jit_code.matched_files {
            if matched.clock.precision != Precision::Untimed {
                loads::add(processes, jit_code, matched, &mut loads);
                continue;
            }
            let layer = if matched.is_fallback() { Layer::Fallback } else { Layer::Dump };
            let used = matched
                .function_ids()
                .filter(|id| jit_code.is_used[*id] && !jit_code.overbuilt.contains(id));
            untimed.extend(used.map(|id| match matched.writer(&jit_code.functions[id]) {
                Writer::Recorded(image) => Untimed { id, layer, image, is_own: true },
                _ => Untimed { id, layer, image: matched.image, is_own: false },
            }));
        }
        let own = &mut loads.own;
        own.sort_by_key(|load| load.time);
        let ambiguities = watched::ambiguities(processes, jit_code, own, &appearance);
        if !ambiguities.is_empty() {
            own.extend(ambiguities);
            own.sort_by_key(|load| load.time);
        }
        own.shrink_to_fit();
        let shared = SharedCode::new(processes, jit_code, &loads, &untimed, &appearance);
        let inherited = Inherited::new(processes, jit_code, &appearance);

        let loads = IndexVec::<LoadId, _>::from_vec(loads.own);
        let mut members: FxHashMap<ImageId, Members> = FxHashMap::default();
        for Untimed { id, layer, image, .. } in
            untimed.into_iter().filter(|function| function.is_own)
        {
            members.entry(image).or_default().untimed[layer as usize].push(id);
        }
        for (id, load) in loads.iter_enumerated() {
            members.entry(load.image).or_default().timed.push(id);
        }

        let layers =
            |ids| Layers::new(ids, |id: FunctionId| jit_code.functions[id].range(), &appearance);
        let index = |(image, own): (ImageId, Members)| {
            let timed = RangeIndex::new(own.timed.iter().map(|&id| (id, loads[id].range())));
            (image, ImageIndex { timed, untimed: own.untimed.map(layers) })
        };
        let mut indexes: IndexVec<_, _> = processes.images.iter().map(|_| None).collect();
        for (image, own) in members.into_par_iter().map(index).collect::<Vec<_>>() {
            indexes[image] = Some(Box::new(own));
        }
        let regions = Regions::new(&jit_code.functions.raw, processes);
        Self { processes, jit_code, loads, indexes, shared, inherited, regions }
    }

    /// False for most addresses that are far from any function, and quicker than any lookup.
    #[inline]
    pub fn may_be_jit_code(&self, address: u64) -> bool {
        self.regions.may_hold(address)
    }

    fn index(&self, image: ImageId) -> Option<&ImageIndex> {
        self.indexes[image].as_deref()
    }

    /// Whether another load had taken this one's first byte when the recording began.
    pub fn was_replaced_early(&self, id: LoadId) -> bool {
        let is_early = |id: LoadId| self.loads[id].time < self.processes.first_time;
        let load = &self.loads[id];
        is_early(id)
            && self.index(load.image).is_some_and(|index| {
                index.timed.around(load.range().start, is_early).before != Some(id)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Moment, Time};
    use crate::resolve::ownership::examples::{self, CHILD, PARENT};

    /// The function at `address`, and whether perf needs a patch to show it.
    fn holder(image: ImageId, address: u64, time: u64) -> Option<(usize, bool)> {
        let processes = examples::parent_and_child(50);
        let jit_code = examples::dump(&processes, &[(10, 0x1000..0x1100), (60, 0x1080..0x1200)]);
        let resolver = Resolver::new(&processes, &jit_code, |_| 0);
        let found = resolver.resolve(image, address, Moment::end_of(Time(time)));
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
