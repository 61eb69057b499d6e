//! Tells when a late attach has had many files written for code that was long gone.

use super::Outcome;
use crate::api::Code;
use crate::command::analysis::Analysis;
use crate::model::FunctionId;

/// Fewer take a fraction of a second.
const FEWEST_FILES: usize = 5_000;

impl Outcome {
    pub(super) fn add_unneeded(&mut self, Analysis { resolver, usage, plan, .. }: &Analysis) {
        if plan.files.len() < FEWEST_FILES {
            return;
        }
        let has_own_file = |&id: &FunctionId| {
            plan.slots[id].is_some_and(|slot| plan.members(&plan.files[slot.file]) == [id])
        };
        let loads = resolver.loads.iter_enumerated();
        let replaced = loads.filter(|(id, _)| resolver.was_replaced_early(*id));
        let unseen = replaced.filter_map(|(_, it)| it.function()).filter(|&id| !usage.is_seen(id));
        let count = unseen.filter(has_own_file).count();
        if count >= FEWEST_FILES {
            let cause = format!(
                "{count} of the {} ELF files hold code that was replaced before the recording began",
                plan.files.len()
            );
            self.warn(Code::FILES_UNNEEDED, &cause, "add --only-sampled to leave them out");
        }
    }
}
