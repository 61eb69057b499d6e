//! Which function held which address of which process, and when.

mod memo;
mod place;
mod regions;
mod resolve;
mod usage;

use std::hash::{DefaultHasher, Hash, Hasher};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub use resolve::Doubt;
pub use usage::{Patch, Tally, Usage};

use crate::code::FunctionId;
use crate::listing::Kind;
use crate::ranges::{Layers, RangeIndex};
use crate::recording::{LifeId, Recording};
use crate::sources::{Precision, Sources};

/// From `time` on, a range of one process's addresses holds a function, or nothing known.
#[derive(Clone, Copy)]
pub struct Placement {
    pub time: u64,
    pub start: u64,
    pub size: u32,
    pub life: LifeId,
    content: Content,
}

#[derive(Clone, Copy)]
enum Content {
    Function(FunctionId),
    Unloaded,
    /// Either this function or the one before it, as its load has only a coarse time.
    InDoubt(FunctionId),
}

impl Placement {
    pub fn function(&self) -> Option<FunctionId> {
        match self.content {
            Content::Function(id) => Some(id),
            Content::Unloaded | Content::InDoubt(_) => None,
        }
    }
}

/// The code of one life, without what it inherits.
#[derive(Default)]
struct Code {
    /// Of placements.
    timed: RangeIndex,
    /// Of the functions of dumps, and then of maps, that have no times.
    untimed: [Layers; 2],
}

pub struct Timeline {
    /// In time order.
    pub placements: Vec<Placement>,
    code: Vec<Option<Box<Code>>>,
}

impl Timeline {
    pub fn new(recording: &Recording, sources: &Sources) -> Self {
        let mut placements = Vec::new();
        let mut members: FxHashMap<LifeId, [Vec<u32>; 3]> = FxHashMap::default();
        for source in &sources.sources {
            if source.clock.precision == Precision::Untimed {
                let layer = 1 + usize::from(source.listing.kind == Kind::PerfMap);
                members.entry(source.life).or_default()[layer]
                    .extend(source.functions.clone().filter(|&id| sources.is_used(id)));
            } else {
                place::place(recording, sources, source, &mut placements);
            }
        }
        placements.shrink_to_fit();
        placements.sort_by_key(|placement| placement.time);
        for (id, placement) in (0..).zip(&placements) {
            members.entry(placement.life).or_default()[0].push(id);
        }

        let index = |(life, [timed, dumped, mapped]): (LifeId, [Vec<u32>; 3])| {
            let range = |id: u32| {
                placements[id as usize].start
                    ..placements[id as usize].start + u64::from(placements[id as usize].size)
            };
            let untimed = |ids| {
                Layers::new(
                    ids,
                    |id| sources.functions[id as usize].range(),
                    |id| look(sources, id),
                )
            };
            (
                life,
                Code {
                    timed: RangeIndex::new(timed.iter().map(|&id| (id, range(id)))),
                    untimed: [dumped, mapped].map(untimed),
                },
            )
        };
        let mut code: Vec<_> = recording.processes.lives.iter().map(|_| None).collect();
        for (life, own) in members.into_par_iter().map(index).collect::<Vec<_>>() {
            code[life as usize] = Some(Box::new(own));
        }
        Self { placements, code }
    }
}

/// A hash of all that perf would show of a function: for a map's entry, just its name.
fn look(sources: &Sources, id: FunctionId) -> u64 {
    let function = &sources.functions[id as usize];
    let (listing, mut hasher) = (sources.listing(function), DefaultHasher::new());
    listing.name(function).hash(&mut hasher);
    if listing.kind != Kind::PerfMap {
        (function.start, function.size, listing.code(function)).hash(&mut hasher);
    }
    hasher.finish()
}
