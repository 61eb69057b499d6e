//! Tells of JIT code that no JIT file reports, and what to switch on.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::api::{Code, Samples, Warning};
use crate::model::ImageId;
use crate::read::recording::{Processes, Recording};
use crate::resolve::ownership::Discovery;
use crate::resolve::samples::SampleCounts;
use crate::runtime;
use crate::util::{counted, shown};

/// Up to one JIT sample in this many is put down to stubs that no runtime reports.
const STUB_SHARE: u64 = 20;

const FLUSH: &str = "let the process exit normally, as a runtime may write nothing out until then";

impl Outcome {
    pub(super) fn add_no_jit_code(
        &mut self,
        recording: &Recording,
        discovery: &Discovery,
        counts: &SampleCounts,
    ) {
        let processes = &recording.processes;
        let with_switch = |id| Some((id, runtime::switch(&processes.binaries(id))?));
        let known = processes.images.indices().take(10_000).filter_map(with_switch);
        let likeliest = known.max_by_key(|(id, _)| {
            (counts.unreported.get(id), processes.images[*id].memory.has_jit_memory)
        });
        let cause = format!("no JIT code was found for {}", shown(&recording.input.path));
        // A process that wrote a file had its switch on.
        let mut files = discovery.jit_code.matched_files.iter().zip(&discovery.files);
        let is_likeliest = |image| likeliest.is_none_or(|(id, _)| id == image);
        let advice = match files.find(|(matched, _)| is_likeliest(matched.image)) {
            Some((_, file)) => &format!("{} has no functions, so {FLUSH}", shown(file.path())),
            None => likeliest.map_or(runtime::ANY_SWITCH, |(_, switch)| switch),
        };
        self.warn(Code::NO_JIT_CODE, &cause, advice);
    }

    /// Returns the warning on code that a JIT file leaves out, if there is much of it.
    pub(super) fn add_unreported(
        &mut self,
        processes: &Processes,
        discovery: &Discovery,
        counts: &SampleCounts,
    ) -> Option<Warning> {
        let Discovery { jit_code, files, log } = discovery;
        let mut is_damaged: FxHashMap<ImageId, bool> =
            jit_code.early_children().map(|child| (child, false)).collect();
        for (matched, file) in jit_code.matched_files.iter().zip(files) {
            for image in matched.images(processes) {
                *is_damaged.entry(image).or_default() |= file.lost_records();
            }
        }
        let explained: FxHashSet<ImageId> = log.warnings.iter().map(|(image, _)| *image).collect();
        let Samples { unnamed, jit_unnamed, jit_named, .. } = &mut self.report.samples;
        let mut sourceless: BTreeMap<_, Vec<ImageId>> = BTreeMap::new();
        for (&id, &count) in counts.unreported.iter().collect::<BTreeMap<_, _>>() {
            let lineage = || processes.lineage(id, Default::default()).map(|(id, _)| id);
            match lineage().filter_map(|id| is_damaged.get(&id)).max() {
                Some(true) => unnamed.source_damaged += count,
                None if !processes.images[id].is_injected => {
                    unnamed.no_source += count;
                    if !lineage().any(|id| explained.contains(&id)) {
                        sourceless
                            .entry(runtime::switch(&processes.binaries(id)))
                            .or_default()
                            .push(id);
                    }
                }
                _ => unnamed.never_reported += count,
            }
        }
        let never_reported = unnamed.never_reported;
        *jit_unnamed = unnamed.causes().map(|(count, _)| count).sum();

        let stubs = (*jit_named + *jit_unnamed) / STUB_SHARE;
        for (switch, images) in sourceless {
            let others = if images.len() > 1 {
                format!(" and {} more", images.len() - 1)
            } else {
                String::new()
            };
            let process = &processes.images[images[0]];
            let samples = images.iter().map(|image| counts.unreported[image]).sum();
            let cause = format!(
                "no dump or map was found for {process}{others}, with {} in JIT memory",
                counted(samples, "sample")
            );
            let warning =
                Warning::new(Code::NO_SOURCE, &cause, switch.unwrap_or(runtime::ANY_SWITCH));
            // A few samples in a process that is no known runtime are trampolines, such as libffi's.
            if switch.is_some() || samples > stubs {
                self.report.warnings.push(warning);
            } else {
                self.notes.push(warning.message);
            }
        }
        let cause = format!(
            "{} lie in code that the runtime never reported",
            counted(never_reported, "sample")
        );
        let advice = "let the process exit normally, so that it flushes its dump or map, and check \
            that the runtime reports all its code, stubs included";
        (never_reported > stubs.max(10))
            .then(|| Warning::new(Code::UNREPORTED_CODE, &cause, advice))
    }
}
