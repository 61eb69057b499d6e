//! Tells what became of an earlier injection.

use std::collections::BTreeMap;

use super::Verdict;
use crate::api::Code;
use crate::model::MappedFileId;
use crate::read::recording::{Backing, Processes};
use crate::resolve::samples::SampleCounts;
use crate::util::{counted, path_of, shown};

impl Verdict {
    /// Returns whether there was one.
    pub(super) fn add_earlier_injection(
        &mut self,
        processes: &Processes,
        counts: &SampleCounts,
    ) -> bool {
        let mappings = processes.lives.iter().flat_map(|life| life.memory.mappings());
        let count =
            mappings.filter(|mapping| matches!(mapping.backing, Backing::Injected(_))).count();
        if count > 0 {
            let mappings = counted(count as u64, "mapping");
            self.notes.push(format!(
                "{mappings} are from an earlier injection, so their processes are left as they are"
            ));
        }
        let path = |file: MappedFileId| path_of(&processes.files[file].path);
        let (present, missing): (BTreeMap<_, u64>, _) =
            counts.injected.iter().partition(|(file, _)| path(**file).exists());
        let lost = missing.values().sum();
        self.report.samples.jit_named += present.values().sum::<u64>();
        self.report.samples.unnamed.no_source += lost;
        if let Some(&first) = missing.keys().next() {
            let samples = counted(lost, "sample");
            let cause = format!(
                "{samples} lie in files of an earlier injection that are gone, such as {}",
                shown(path(first))
            );
            self.warn(Code::ELF_MISSING, &cause, "inject the original recording again");
        }
        count > 0
    }
}
