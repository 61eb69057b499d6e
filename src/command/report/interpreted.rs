//! Tells when the samples lie in an interpreter, whose name says nothing of the program.

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::api::Code;
use crate::command::analysis::Analysis;
use crate::model::{FunctionId, JitFileId};
use crate::runtime::hotspot;
use crate::util::counted;

/// Every program starts in the interpreter, so a few samples there mean nothing.
const FEWEST_SAMPLES: u64 = 50;

impl Outcome {
    pub(super) fn add_interpreted(&mut self, analysis: &Analysis) {
        self.add_unswitched_interpreter(analysis);
        self.add_jvm_interpreter(analysis);
    }

    /// No switch makes HotSpot show the methods that it interprets.
    fn add_jvm_interpreter(&mut self, Analysis { discovery, usage, .. }: &Analysis) {
        let jit_code = &discovery.jit_code;
        let mut samples = 0;
        for (&id, count) in &usage.counts.by_function {
            let name = discovery.files[jit_code.jit_file_id(id)].raw_name(&jit_code.functions[id]);
            if name == hotspot::INTERPRETER {
                samples += count;
            }
        }
        if samples >= FEWEST_SAMPLES && samples > usage.counts.named / 4 {
            let cause = format!(
                "{samples} of {} in JIT code lie in the JVM's `Interpreter`, which runs the methods \
                 that are not compiled yet and does not show which they are",
                counted(usage.counts.named, "sample")
            );
            let advice = "that is the cost of start-up and of cold code, so to see the steady \
                state, run for longer or leave out the warm-up with perf's --delay";
            self.warn(Code::INTERPRETED_CODE, &cause, advice);
        }
    }

    fn add_unswitched_interpreter(&mut self, Analysis { discovery, usage, .. }: &Analysis) {
        let jit_code = &discovery.jit_code;
        let name = |id: FunctionId| {
            discovery.files[jit_code.jit_file_id(id)].raw_name(&jit_code.functions[id])
        };
        let mut by_jit_file = FxHashMap::<JitFileId, u64>::default();
        for (&id, count) in &usage.counts.by_function {
            let interpreter = jit_code.matched_file_of(id).runtime.interpreter();
            if interpreter.is_some_and(|interpreter| (interpreter.is_part)(name(id))) {
                *by_jit_file.entry(jit_code.jit_file_id(id)).or_default() += count;
            }
        }
        let is_most = |samples: u64| samples >= FEWEST_SAMPLES && samples > usage.counts.named / 2;
        if !is_most(by_jit_file.values().sum()) {
            return;
        }
        let mut samples = 0;
        let mut advice = None;
        for (id, count) in by_jit_file {
            let matched = &jit_code.matched_files[id];
            // A map lists interpreted functions with or without the switch, by their bytecode.
            if let Some(interpreter) = matched.runtime.interpreter()
                && !matched.is_fallback()
                && !matched.function_ids().any(|id| (interpreter.is_interpreted)(name(id)))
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
