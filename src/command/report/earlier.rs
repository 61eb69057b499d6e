//! Tells what became of an earlier injection.

use std::collections::BTreeSet;

use super::Outcome;
use crate::api::Code;
use crate::model::MappedFileId;
use crate::read::recording::{Backing, MappedFile, Recording};
use crate::resolve::samples::SampleCounts;
use crate::util::{counted, path_of, shown};
use crate::write::buildid_cache::build_id_at;

#[derive(Clone, Copy, PartialEq)]
enum Loss {
    Gone,
    Replaced,
}

impl Outcome {
    /// Returns whether there was one.
    pub(super) fn add_earlier_injection(
        &mut self,
        recording: &Recording,
        counts: &SampleCounts,
    ) -> bool {
        let processes = &recording.processes;
        let mappings = processes.images.iter().flat_map(|image| image.memory.mappings());
        let injected: Vec<MappedFileId> = mappings
            .filter(|mapping| matches!(mapping.backing, Backing::Injected(_)))
            .filter_map(|mapping| mapping.file())
            .collect();
        if injected.is_empty() {
            return false;
        }
        let mappings = counted(injected.len() as u64, "mapping");
        self.notes.push(format!(
            "{mappings} are from an earlier injection, so their processes are left as they are"
        ));

        let files = BTreeSet::from_iter(injected).into_iter();
        let mut lost: Vec<_> =
            files.filter_map(|id| Some((id, loss_of(&processes.files[id])?))).collect();
        // Callers count too: CPython's functions are never anything else.
        if !lost.is_empty()
            && let Ok(sampled) = recording.sampled_files()
        {
            let sampled: BTreeSet<_> = sampled.iter().map(|file| &file.path).collect();
            lost.retain(|(id, _)| sampled.contains(&processes.files[*id].path));
        }
        self.report.samples.jit_named += counts.injected.values().sum::<u64>();
        for (loss, fate) in [(Loss::Gone, "are gone"), (Loss::Replaced, "have been replaced")] {
            let files = lost.iter().filter(|(_, its)| *its == loss).map(|(id, _)| *id);
            let Some(first) = files.clone().next() else { continue };
            let samples = files.clone().filter_map(|id| counts.injected.get(&id)).sum();
            self.report.samples.jit_named -= samples;
            self.report.samples.unnamed.no_source += samples;
            let what = match samples {
                0 => "callers".to_owned(),
                _ => counted(samples, "sample"),
            };
            let cause = format!(
                "{what} lie in files of an earlier injection that {fate}, such as {}",
                shown(path_of(&processes.files[first].path))
            );
            self.warn(Code::ELF_MISSING, &cause, "inject the original recording again");
        }
        true
    }
}

/// perf takes no names from a file whose build id is not that of its mapping.
fn loss_of(file: &MappedFile) -> Option<Loss> {
    let path = path_of(&file.path);
    match &file.build_id {
        _ if !path.exists() => Some(Loss::Gone),
        Some(recorded) if build_id_at(path)? != *recorded => Some(Loss::Replaced),
        _ => None,
    }
}
