//! Tells when the samples lie in an interpreter, whose name says nothing of the program.

use rustc_hash::FxHashMap;

use super::Verdict;
use crate::api::Code;
use crate::command::analysis::Analysis;
use crate::model::{FunctionId, SourceId};
use crate::util::counted;

/// Every program starts in the interpreter, so a few samples there mean nothing.
const FEWEST_SAMPLES: u64 = 50;

impl Verdict {
    pub(super) fn add_interpreted(&mut self, Analysis { discovery, usage, .. }: &Analysis) {
        let sources = &discovery.sources;
        let name = |id: FunctionId| {
            discovery.files[sources.source_id(id)].raw_name(&sources.functions[id])
        };
        let mut by_source = FxHashMap::<SourceId, u64>::default();
        for (&id, count) in &usage.counts.by_function {
            let interpreter = sources.source_of(id).runtime.interpreter();
            if interpreter.is_some_and(|interpreter| (interpreter.is_part)(name(id))) {
                *by_source.entry(sources.source_id(id)).or_default() += count;
            }
        }
        let is_most = |samples: u64| samples >= FEWEST_SAMPLES && samples > usage.counts.named / 2;
        if !is_most(by_source.values().sum()) {
            return;
        }
        let mut samples = 0;
        let mut advice = None;
        for (id, count) in by_source {
            let source = &sources.sources[id];
            // A map lists interpreted functions with or without the switch, by their bytecode.
            if let Some(interpreter) = source.runtime.interpreter()
                && !source.is_fallback()
                && !source.function_ids().any(|id| (interpreter.is_interpreted)(name(id)))
            {
                samples += count;
                advice = Some(interpreter.switch);
            }
        }
        if let Some(advice) = advice.filter(|_| is_most(samples)) {
            let cause = format!(
                "{samples} of {} in JIT code lie in the interpreter, and show no function of the \
                 program",
                counted(usage.counts.named, "sample")
            );
            self.warn(Code::INTERPRETED_CODE, &cause, advice);
        }
    }
}
