//! What perf must be told so that it shows each sample's function, and what it forgets.
//!
//! perf keeps one list of mappings for each process. A new mapping replaces whatever it overlaps, a
//! fork copies the list, and an exec leaves it as it is. Two kinds of mapping are added to that:
//!
//! - A *load* is mapped at its own time, as `perf inject` does ([`loads`]).
//! - A *fix-up* goes just before the first sample for which perf's list would be wrong
//!   ([`perf_memory`]), so there are no more of them than addresses in samples.
//!
//! [`forks`] keeps the lists short where perf would copy them often, and [`queue`] turns it all into
//! records.

mod fixups;
mod forks;
mod loads;
mod perf_memory;
mod queue;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use self::fixups::{Fixup, Fixups};
pub use self::perf_memory::PerfMemory;
pub use self::queue::{Mappings, NewMapping};
use crate::model::ImageId;
use crate::resolve::naming::Load;
use crate::resolve::samples::Usage;

pub struct MmapPlan {
    /// In time order.
    loads: Vec<Load>,
    /// In file order.
    fixups: Vec<Fixup>,
    /// The images whose code is unmapped before each fork.
    forking: FxHashSet<ImageId>,
    /// False if aux trace has too many mappings for every name under them to be restored.
    pub is_restored: bool,
}

impl MmapPlan {
    /// `found` is what `memory` noted in the pass that gave `usage`.
    pub fn new(memory: &PerfMemory, usage: &Usage, found: Vec<Fixups>) -> Self {
        let PerfMemory { recording, resolver, unmaps } = memory;
        let mut fixups = found.into_iter().reduce(Fixups::merge).unwrap_or_default();
        let (loads, is_restored) = if recording.has_aux_trace {
            (loads::all(resolver), memory.restore_everything(&mut fixups))
        } else {
            (loads::choose(resolver, usage), true)
        };
        let mut fixups = fixups.into_distinct();
        fixups.extend(unmaps.fixups(resolver.processes, &loads, &fixups));
        fixups.extend(resolver.processes.moved_text.iter().map(Fixup::restoring));
        fixups.par_sort_unstable_by_key(|fixup| {
            (fixup.before.sequence, fixup.before.time, fixup.image, fixup.range.start)
        });
        Self { loads, fixups, forking: unmaps.images(), is_restored }
    }
}
