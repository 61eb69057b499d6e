//! Chooses how each function is stored, if at all.

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::Request;
use crate::model::{Function, FunctionId};
use crate::write::elf::Layout;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// A file of its own.
    Single,
    /// A pack in which its address plays no part.
    Pack,
    /// A pack that keeps its members as far apart as they were at run time, for unwinding.
    AnchoredPack,
    /// A move that is mapped from the copy made for its load, or for another move of that load.
    Shared,
}

pub struct Choice<'run> {
    functions: &'run IndexVec<FunctionId, Function>,
    pub storages: IndexVec<FunctionId, Option<Storage>>,
    /// For a load whose own copy cannot be shared, the move that has one that can.
    stand_ins: FxHashMap<FunctionId, FunctionId>,
    pub moves_without_unwinding: u64,
}

impl<'run> Choice<'run> {
    pub fn new(request: &Request<'run>) -> Self {
        let Request { sources, options, layout, .. } = *request;
        let mut choice = Self {
            functions: &sources.functions,
            storages: vec![None; sources.functions.len()].into(),
            stand_ins: FxHashMap::default(),
            moves_without_unwinding: 0,
        };
        // A move record is 64 bytes, and must not be able to make us copy a gigabyte each time.
        // Finding the cost is itself work, so the first refusal is final.
        let mut budget = Some(request.copy_budget);
        let mut may_copy = |id| {
            budget = budget.and_then(|left| left.checked_sub((request.copy_size)(id)));
            budget.is_some()
        };
        for (id, function) in sources.functions.iter_enumerated() {
            let is_seen = (request.is_seen)(id);
            if !sources.is_used[id] || (options.only_sampled && !is_seen) {
                continue;
            }
            let is_packed = options.pack || sources.source_of(id).is_fallback();
            let loose = if is_packed { Storage::Pack } else { Storage::Single };
            // Unwinding data is tied to one address, so a move in a stack needs its own copy.
            let needs_anchor = layout == Layout::Anchored && is_seen;
            if function.is_load() || needs_anchor && may_copy(id) {
                choice.storages[id] =
                    Some(if needs_anchor && is_packed { Storage::AnchoredPack } else { loose });
            } else {
                choice.moves_without_unwinding += u64::from(needs_anchor);
                choice.share(id, loose);
            }
        }
        choice
    }

    fn share(&mut self, id: FunctionId, loose: Storage) {
        let load = id - self.functions[id].distance_to_load();
        self.storages[id] = Some(Storage::Shared);
        match self.storages[load] {
            None => self.storages[load] = Some(loose),
            // A mapping of that pack at another distance would break unwinding for all its members.
            Some(Storage::AnchoredPack) if *self.stand_ins.entry(load).or_insert(id) == id => {
                self.storages[id] = Some(loose);
            }
            _ => {}
        }
    }

    pub fn with_storage(&self, wanted: Storage) -> impl Iterator<Item = FunctionId> {
        self.storages.indices().filter(move |&id| self.storages[id] == Some(wanted))
    }

    /// Each function without a copy of its own, and the function whose copy it uses.
    pub fn sharers(&self) -> impl Iterator<Item = (FunctionId, FunctionId)> {
        self.with_storage(Storage::Shared).map(|id| {
            let load = id - self.functions[id].distance_to_load();
            (id, self.stand_ins.get(&load).copied().unwrap_or(load))
        })
    }
}
