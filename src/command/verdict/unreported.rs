//! Tells of JIT code that no source reports, and what to switch on.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Verdict;
use crate::api::{Code, Samples, Warning};
use crate::model::LifeId;
use crate::read::recording::{Processes, Recording};
use crate::read::sources::Discovery;
use crate::resolve::samples::SampleCounts;
use crate::runtime;
use crate::util::{counted, shown};

/// Up to one JIT sample in this many is put down to stubs that no runtime reports.
const STUB_SHARE: u64 = 20;

const FLUSH: &str = "let the process exit normally, as a runtime may write nothing out until then";

impl Verdict {
    pub(super) fn add_no_jit_code(
        &mut self,
        recording: &Recording,
        discovery: &Discovery,
        counts: &SampleCounts,
    ) {
        let processes = &recording.processes;
        let with_switch = |id| Some((id, runtime::switch(&processes.binaries(id))?));
        let known = processes.lives.indices().take(10_000).filter_map(with_switch);
        let likeliest = known.max_by_key(|(id, _)| {
            (counts.unreported.get(id), processes.lives[*id].memory.has_jit_memory)
        });
        let cause = format!("no JIT code was found for {}", shown(&recording.input.path));
        // A process that wrote a file had its switch on.
        let mut files = discovery.sources.sources.iter().zip(&discovery.files);
        let is_likeliest = |life| likeliest.is_none_or(|(id, _)| id == life);
        let advice = match files.find(|(source, _)| is_likeliest(source.life)) {
            Some((_, file)) => &format!("{} has no functions, so {FLUSH}", shown(file.path())),
            None => likeliest.map_or(runtime::ANY_SWITCH, |(_, switch)| switch),
        };
        self.warn(Code::NO_JIT_CODE, &cause, advice);
    }

    /// Returns the warning on code that a source leaves out, if there is much of it.
    pub(super) fn add_unreported(
        &mut self,
        processes: &Processes,
        discovery: &Discovery,
        counts: &SampleCounts,
    ) -> Option<Warning> {
        let Discovery { sources, files, log } = discovery;
        let mut is_damaged: FxHashMap<LifeId, bool> =
            sources.heirs().map(|heir| (heir, false)).collect();
        for (source, file) in sources.sources.iter().zip(files) {
            for life in source.lives(processes) {
                *is_damaged.entry(life).or_default() |= file.lost_records();
            }
        }
        let explained: FxHashSet<LifeId> = log.warnings.iter().map(|(life, _)| *life).collect();
        let Samples { unnamed, jit_unnamed, jit_named, .. } = &mut self.report.samples;
        let mut sourceless: BTreeMap<_, Vec<LifeId>> = BTreeMap::new();
        for (&id, &count) in counts.unreported.iter().collect::<BTreeMap<_, _>>() {
            let lineage = || processes.lineage(id, Default::default()).map(|(id, _)| id);
            match lineage().filter_map(|id| is_damaged.get(&id)).max() {
                Some(true) => unnamed.source_damaged += count,
                None if !processes.lives[id].is_injected => {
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
        for (switch, lives) in sourceless {
            let others = if lives.len() > 1 {
                format!(" and {} more", lives.len() - 1)
            } else {
                String::new()
            };
            let process = &processes.lives[lives[0]];
            let samples = lives.iter().map(|life| counts.unreported[life]).sum();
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
