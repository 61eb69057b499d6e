//! Tells when many stacks miss their outermost frames, which gives a flame graph false roots.

use std::fs;

use super::Outcome;
use crate::api::{Code, Options, Result};
use crate::command::analysis::Analysis;
use crate::format::perf_data::DEFAULT_MAX_STACK;
use crate::read::recording::Recording;
use crate::resolve::stacks::{StackCounts, are_converted};
use crate::util::{counted, path_of, shown};
use crate::write::call_chains::warn_of_deep_chains;

/// The largest copy that perf asks for is 65,528 bytes, less the sample's other fields.
const NEARLY_LARGEST_COPY: usize = 60_000;
const DEPTH_SETTING: &str = "/proc/sys/kernel/perf_event_max_stack";

/// Counts nothing unless the counts will be told.
pub fn count_stacks(analysis: &Analysis, options: &Options) -> Result<StackCounts> {
    if options.warns_of_cut_stacks || are_converted(analysis.recording, options) {
        return StackCounts::new(analysis.recording, analysis.stacks.as_ref());
    }
    Ok(StackCounts::default())
}

impl Outcome {
    pub fn add_cut_stacks(
        &mut self,
        recording: &Recording,
        options: &Options,
        counts: &StackCounts,
    ) {
        self.add_missing_binaries(recording, counts);
        if counts.lost > 0 {
            let cause = "end early, at code whose caller nothing tells for certain";
            self.notes.push(format!("{} {cause}", share(counts.lost, counts)));
        }
        if options.warns_of_cut_stacks {
            self.add_small_copies(counts);
            self.add_deep_stacks(recording, options, counts);
        }
    }

    fn add_missing_binaries(&mut self, recording: &Recording, counts: &StackCounts) {
        let by_file = &counts.without_binary;
        let Some((&commonest, _)) = by_file.iter().max_by_key(|(_, count)| **count) else { return };
        let path = path_of(&recording.processes.files[commonest].path);
        let count = by_file.values().sum();
        let mut cause = format!(
            "is missing or has changed, so {} cannot be unwound past it",
            share(count, counts)
        );
        if by_file.len() > 1 {
            cause += &format!(" or {}", counted(by_file.len() as u64 - 1, "other file"));
        }
        if are_many(count, counts) {
            let advice = "restore it, or inject on the machine that recorded";
            self.warn_about(Code::STACKS_CUT, path, &cause, advice);
        } else {
            self.notes.push(format!("{}: {cause}", shown(path)));
        }
    }

    fn add_small_copies(&mut self, counts: &StackCounts) {
        if !are_many(counts.beyond_copy, counts) {
            return;
        }
        let cause = format!(
            "{} are cut, as perf copied only {} bytes of each",
            share(counts.beyond_copy, counts),
            counts.copy_size
        );
        let advice = if counts.copy_size < NEARLY_LARGEST_COPY {
            "record with --call-graph dwarf,65528"
        } else {
            "it can copy no more, so use --call-graph fp and a runtime that keeps frame pointers"
        };
        self.warn(Code::STACKS_CUT, &cause, advice);
    }

    fn add_deep_stacks(&mut self, recording: &Recording, options: &Options, counts: &StackCounts) {
        let Some((&deepest, &at_deepest)) = counts.by_depth.last_key_value() else { return };
        let kernel_limit = kernel_limit();
        let limit = match recording.events.max_stack {
            0 => kernel_limit,
            asked => asked.into(),
        };
        if !recording.events.have_stack_copies() && deepest == limit && are_many(at_deepest, counts)
        {
            let cause = format!("{} are cut at {limit} frames", share(at_deepest, counts));
            let advice = if limit < kernel_limit {
                format!("record with --call-graph fp,{kernel_limit}")
            } else {
                let more = 1024.max(2 * limit);
                format!("run `sysctl kernel.perf_event_max_stack={more}` as root, and record again")
            };
            self.warn(Code::STACKS_CUT, &cause, &advice);
        }
        // The source view has counted its own chains, which are deeper.
        if !options.by_function {
            let deep = counts.by_depth.range(DEFAULT_MAX_STACK + 1..).map(|(_, count)| count).sum();
            self.report.warnings.extend(warn_of_deep_chains(deep, counts.total, deepest));
        }
    }
}

/// A recording does not state this, but `record` has only just made it here.
fn kernel_limit() -> usize {
    let setting = fs::read_to_string(DEPTH_SETTING).unwrap_or_default();
    setting.trim().parse().unwrap_or(DEFAULT_MAX_STACK)
}

/// Over 5%.
fn are_many(count: u64, counts: &StackCounts) -> bool {
    count > counts.total / 20
}

fn share(count: u64, counts: &StackCounts) -> String {
    format!("{count} of {}", counted(counts.total, "stack"))
}
