//! Which processes may run a dump's code, though no recorded fork or load shows that they have it.

use rustc_hash::FxHashMap;

use super::children::EarlyChild;
use super::{JitCode, Writer};
use crate::model::{FunctionId, ImageId, JitFileId, Moment};
use crate::read::recording::Processes;

/// Why a fork tree may run a dump's code.
pub enum Inheritance {
    /// Its oldest image forked before the recording began.
    EarlyFork(EarlyChild),
    /// Some of its images wrote to the dump, but which is not known.
    UnknownWriter(JitFileId),
}

/// Whether a function can be what a process runs at its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    None,
    /// It stands in the way of others, but is too uncertain to give a name.
    Weak,
    Strong,
}

impl Inheritance {
    pub fn dump(&self) -> JitFileId {
        match self {
            Self::EarlyFork(child) => child.dump,
            Self::UnknownWriter(dump) => *dump,
        }
    }

    /// `image` is of the fork tree, and `id` of the dump.
    pub fn claim(
        &self,
        jit_code: &JitCode,
        processes: &Processes,
        image: ImageId,
        id: FunctionId,
    ) -> Claim {
        let matched = &jit_code.matched_files[self.dump()];
        let function = &jit_code.functions[id];
        if let Self::EarlyFork(child) = self {
            return child.claim(matched, function, processes);
        }
        if image == matched.image {
            return Claim::None;
        }
        if matched.writer(function) == Writer::Unidentified {
            return Claim::Strong;
        }
        if jit_code.unattributed.contains(&id)
            && processes.lineage(image, Moment::default()).any(|(id, _)| id == matched.image)
        {
            // Any code was copied from the parent, so it is the parent's function or the wrong code.
            return if function.has_code { Claim::Weak } else { Claim::Strong };
        }
        Claim::None
    }
}

pub fn by_fork_tree(
    children: Vec<EarlyChild>,
    jit_code: &JitCode,
    processes: &Processes,
) -> FxHashMap<ImageId, Vec<Inheritance>> {
    let mut all: FxHashMap<ImageId, Vec<Inheritance>> = FxHashMap::default();
    for child in children {
        all.entry(child.image).or_default().push(Inheritance::EarlyFork(child));
    }
    for (id, matched) in jit_code.matched_files.iter_enumerated() {
        let is_shared = matched.is_captured()
            && matched.function_ids().any(|id| jit_code.unattributed.contains(&id));
        if is_shared || matched.has_owner && matched.writers.any_is_unidentified() {
            let fork_tree = processes.images[matched.image].fork_tree;
            all.entry(fork_tree).or_default().push(Inheritance::UnknownWriter(id));
        }
    }
    all
}
