//! Chooses how each function is stored, if at all.

use index_vec::IndexVec;

use super::Request;
use crate::model::FunctionId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// A file of its own.
    Single,
    /// A pack in which its address plays no part.
    Pack,
    /// A move that is mapped from the copy made for its load.
    Shared,
}

pub struct Choice {
    /// `None` for a function that is not written, or only to an anchored pack.
    pub storages: IndexVec<FunctionId, Option<Storage>>,
    /// Whether it gets a copy that is linked where a stack shows it.
    pub is_anchored: IndexVec<FunctionId, bool>,
    pub moves_without_unwinding: u64,
}

impl Choice {
    pub fn new(request: &Request) -> Self {
        let Request { jit_code, options, usage, is_unwound, .. } = *request;
        let mut choice = Self {
            storages: vec![None; jit_code.functions.len()].into(),
            is_anchored: vec![false; jit_code.functions.len()].into(),
            moves_without_unwinding: 0,
        };
        // The source view has a file of its own kind, and maps no compilation.
        if options.by_function {
            return choice;
        }
        let mut budget = CopyBudget(Some(request.copy_budget()));
        for (id, function) in jit_code.functions.iter_enumerated() {
            let is_seen = usage.is_seen(id);
            if !jit_code.is_used[id] || (options.only_sampled && !is_seen) {
                continue;
            }
            let storage = if request.is_packed(id) { Storage::Pack } else { Storage::Single };
            // Unwinding data is tied to one address, so a move in a stack needs its own copy.
            let needs_anchor = is_unwound && is_seen;
            if needs_anchor && (function.is_load() || budget.spend(request, id)) {
                choice.is_anchored[id] = true;
                if storage == Storage::Single {
                    choice.storages[id] = Some(storage);
                }
            } else if function.is_load() {
                choice.storages[id] = Some(storage);
            } else if needs_anchor || !is_unwound {
                choice.moves_without_unwinding += u64::from(needs_anchor);
                choice.storages[id] = Some(Storage::Shared);
                choice.storages[id - function.distance_to_load()] = Some(storage);
            }
        }
        choice
    }

    pub fn with_storage(&self, wanted: Storage) -> impl Iterator<Item = FunctionId> {
        self.storages.indices().filter(move |&id| self.storages[id] == Some(wanted))
    }
}

/// The bytes that copies of moved functions may still take. A move record is 64 bytes, and must not
/// be able to make us copy a gigabyte each time.
struct CopyBudget(Option<u64>);

impl CopyBudget {
    /// Finding the cost is itself work, so the first refusal is final.
    fn spend(&mut self, request: &Request, id: FunctionId) -> bool {
        self.0 = self.0.and_then(|left| left.checked_sub(request.copy_size(id)));
        self.0.is_some()
    }
}
