//! Which function held which address of which process, and when.

mod attribution;
mod cache;
mod inherited;
mod loads;
mod nearest;
mod regions;
mod rules;
mod shared;
#[cfg(test)]
mod tests;
mod watched;

pub use attribution::{Ambiguity, Attribution, Resolution, Rule};
pub use cache::{CachedResolver, Period};
use index_vec::IndexVec;
pub use loads::Load;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::inherited::Inherited;
use self::loads::Loads;
use self::regions::Regions;
use self::shared::SharedCode;
use crate::model::{FunctionId, ImageId, LoadId, Moment, Time};
use crate::read::clock::Precision;
use crate::read::recording::Processes;
use crate::resolve::ownership::{JitCode, Writer};
use crate::util::{Layers, Probe, RangeIndex};

/// Where functions without times go, in the order in which they are asked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layer {
    Dump,
    Map,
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

impl ImageIndex {
    fn has_code(&self, probe: &Probe) -> bool {
        self.timed.last(probe).is_some()
            || self.untimed.iter().any(|layers| layers.at(probe).is_some())
    }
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
            let layer = if matched.is_fallback() { Layer::Map } else { Layer::Dump };
            let used = matched
                .function_ids()
                .filter(|id| jit_code.is_used[*id] && !jit_code.freed.contains(id));
            untimed.extend(used.map(|id| match matched.writer(&jit_code.functions[id]) {
                Writer::Recorded(image) => Untimed { id, layer, image, is_own: true },
                _ => Untimed { id, layer, image: matched.image, is_own: false },
            }));
        }
        for lost in &jit_code.lost {
            // Where the dump has no times either, the entry is one more function at those addresses.
            let dump = jit_code.matched_file_of(lost.after);
            if dump.clock.precision == Precision::Untimed {
                let (id, image) = (lost.entry, dump.image);
                untimed.push(Untimed { id, layer: Layer::Dump, image, is_own: true });
            }
        }
        let own = &mut loads.own;
        own.sort_by_key(|load| load.time);
        let ambiguities = watched::ambiguities(processes, jit_code, own, &appearance);
        own.extend(ambiguities);
        loads::add_dated_entries(processes, jit_code, own);
        own.sort_by_key(|load| load.time);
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

    /// Whether its code was gone when the recording began, and a library lay there.
    pub fn was_freed(&self, load: &Load) -> bool {
        load.content.candidate().is_some_and(|id| self.jit_code.freed.contains(&id))
    }

    /// False only if no rule could give the address a name in `image` at any time.
    pub fn may_have_had_code(&self, image: ImageId, probe: &Probe) -> bool {
        self.index(image).is_some_and(|index| index.has_code(probe))
            || self.shared.place(image, probe, Moment::end_of(Time::END)).is_some()
            || self.inherited.find(image, probe, false).is_some()
    }

    /// Whether another load had taken this one's first byte when the recording began.
    pub fn was_replaced_early(&self, id: LoadId) -> bool {
        let is_early = |id: LoadId| self.loads[id].time < self.processes.first_time;
        let load = &self.loads[id];
        is_early(id)
            && self.index(load.image).is_some_and(|index| {
                index.timed.around(&Probe::at(load.range().start), is_early).before != Some(id)
            })
    }
}
