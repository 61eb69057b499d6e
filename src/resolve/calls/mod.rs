//! What the sampled functions call, and jump to, by an address in their code.
//!
//! A dump has a function's bytes as they were when it was loaded, so a target is looked up at that
//! time. Nearly every target then stays the same to the end. For the others, [`timing`] asks when
//! the function ran.

mod callee;
mod native;
mod timing;

use std::borrow::Cow;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::callee::{Callee, Callees};
use self::native::NativeNames;
pub use self::timing::Unmapping;
use crate::api::Result;
use crate::format::instructions::InstructionSet;
use crate::model::{FunctionId, Moment};
use crate::read::binaries::Binaries;
use crate::read::recording::Recording;
use crate::resolve::naming::Resolver;
use crate::resolve::samples::Usage;
use crate::resolve::symbols::Symbols;

/// Bounds the memory for one function's calls. No runtime compiles a tenth of this at once.
const MOST_CODE_BYTES: u32 = 16 << 20;

/// A place outside a function that its code branches to.
pub struct Call<'run> {
    /// The distance from the function's first byte.
    pub target: i64,
    /// The function that lay there, if that is known.
    pub name: Option<Cow<'run, [u8]>>,
    /// How far into that function.
    pub offset: u32,
}

pub struct Calls<'run> {
    symbols: &'run Symbols<'run>,
    /// By load.
    targets: FxHashMap<FunctionId, Box<[Target]>>,
    native_names: NativeNames,
    /// In time order.
    pub unmappings: Vec<Unmapping>,
}

struct Target {
    distance: i64,
    callee: Callee,
    /// Whether the callee lay there from the caller's load to the end of the recording.
    is_settled: bool,
}

impl<'run> Calls<'run> {
    pub fn new(
        recording: &Recording,
        resolver: &Resolver,
        symbols: &'run Symbols<'run>,
        binaries: &Binaries,
        usage: &Usage,
    ) -> Result<Self> {
        let loads = loads_to_decode(symbols, usage);
        let share = loads.len().div_ceil(16 * rayon::current_num_threads()).max(64);
        let found = loads.par_chunks(share).with_max_len(1).flat_map_iter(|loads| {
            let mut callees = Callees::new(resolver, binaries);
            loads.iter().enumerate().filter_map(move |(index, &id)| {
                symbols.prefetch_after(loads, index);
                Some((id, find_targets(id, symbols, &mut callees)?))
            })
        });
        let mut targets: FxHashMap<_, _> = found.collect();
        let unmappings =
            timing::settle(recording, &Callees::new(resolver, binaries), &mut targets)?;
        let callees = targets.values().flatten().map(|target| target.callee);
        let native_names = NativeNames::find(binaries, callees);
        Ok(Self { symbols, targets, native_names, unmappings })
    }

    /// By rising target. `None` if no sample shows the function, or its code cannot be read.
    pub fn of(&self, id: FunctionId) -> Option<Vec<Call<'_>>> {
        Some(self.targets_of(id)?.iter().map(|target| self.call(target)).collect())
    }

    /// The same, with only the distance of each target.
    pub fn distances(&self, id: FunctionId) -> Option<impl Iterator<Item = i64>> {
        Some(self.targets_of(id)?.iter().map(|target| target.distance))
    }

    fn targets_of(&self, id: FunctionId) -> Option<&[Target]> {
        let load = id - self.symbols.jit_code.functions[id].distance_to_load();
        Some(self.targets.get(&load)?)
    }

    fn call(&self, target: &Target) -> Call<'_> {
        let (name, offset) = match target.callee {
            Callee::Unknown => (None, 0),
            Callee::Jit { function, offset } => (Some(self.symbols.name(function)), offset),
            Callee::Native { file, address } => match self.native_names.get(file, address) {
                Some((name, offset)) => (Some(Cow::Borrowed(name)), offset),
                None => (None, 0),
            },
        };
        Call { target: target.distance, name, offset }
    }
}

/// The source view holds only the code of functions that have a sample's own address. Elsewhere a
/// reader can open a caller too, whose calls would get the labels of its neighbours in a pack.
fn loads_to_decode(symbols: &Symbols, usage: &Usage) -> Vec<FunctionId> {
    let functions = &symbols.jit_code.functions;
    let mut ids: Vec<_> = if symbols.stable_names().is_some() {
        usage.counts.by_function.keys().copied().collect()
    } else {
        functions.indices().filter(|&id| usage.is_seen(id)).collect()
    };
    ids.retain(|&id| functions[id].has_code && functions[id].size <= MOST_CODE_BYTES);
    let mut loads: Vec<_> = ids.iter().map(|&id| id - functions[id].distance_to_load()).collect();
    loads.sort_unstable();
    loads.dedup();
    loads
}

fn find_targets(id: FunctionId, symbols: &Symbols, callees: &mut Callees) -> Option<Box<[Target]>> {
    let function = &symbols.jit_code.functions[id];
    let file = symbols.file(id);
    let instructions = InstructionSet::of(file.target.machine, file.target.is_64)?;
    let own = 0..i64::from(function.size);
    let distances = instructions.targets(file.code(function)?, |it| !own.contains(&it));
    let (image, time) = callees.load_of(id)?;
    let targets = distances.into_iter().map(|distance| {
        let address = function.start.wrapping_add_signed(distance);
        let (callee, is_settled) = callees.from(image, address, Moment::end_of(time));
        Target { distance, callee, is_settled }
    });
    Some(targets.collect())
}
