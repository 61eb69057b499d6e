//! Processes and JIT files made from literals, for the tests of later phases.

use std::ops::Range;

use super::children::EarlyChild;
use super::{Inheritance, JitCode, MatchedFile, Writers};
use crate::format::perf_data::side_band::SideBand;
use crate::model::{DumpTime, Function, History, ImageId, JitFileId, Moment, Time};
use crate::read::clock::Clock;
use crate::read::recording::Journal;
use crate::read::recording::Processes;
use crate::runtime;

pub const PARENT: ImageId = ImageId::from_raw_unchecked(0);
pub const CHILD: ImageId = ImageId::from_raw_unchecked(1);

pub fn parent_and_child(forked_at: u64) -> Processes {
    let mut journal = Journal::default();
    let fork = SideBand::Fork { pid: 2, parent: 1, is_synthesized: false };
    journal.note(fork, Moment::start_of(Time(forked_at)));
    journal.replay(Time(1), Time(100))
}

/// The parent's loads, each with its time.
pub fn dump(processes: &Processes, loads: &[(u64, Range<u64>)]) -> JitCode {
    let mut files = Files::default();
    files.add(processes, PARENT, loads);
    files.into_jit_code(processes)
}

#[derive(Default)]
pub struct Files {
    matched: Vec<MatchedFile>,
    functions: Vec<Function>,
}

impl Files {
    /// Adds a dump with exact times.
    pub fn add(
        &mut self,
        processes: &Processes,
        image: ImageId,
        loads: &[(u64, Range<u64>)],
    ) -> &mut MatchedFile {
        let first = self.functions.len();
        for (time, Range { start, end }) in loads.iter().cloned() {
            let size = (end - start) as u32;
            self.functions.push(Function {
                start,
                size,
                time: DumpTime(time),
                ..Function::default()
            });
        }
        self.matched.push(MatchedFile {
            pid: processes.images[image].pid,
            image,
            clock: Clock::SAME,
            runtime: &runtime::UNKNOWN,
            functions: first.into()..self.functions.len().into(),
            history: History::default(),
            marked_at: None,
            has_owner: true,
            writers: Writers::default(),
        });
        self.matched.last_mut().unwrap()
    }

    pub fn into_jit_code(self, processes: &Processes) -> JitCode {
        JitCode::new(processes, self.matched.into(), self.functions.into())
    }
}

/// Makes every other process from before the recording a child of the first dump's owner.
pub fn inherit_first_dump(jit_code: &mut JitCode, processes: &Processes) {
    let dump = JitFileId::new(0);
    for (image, process) in processes.images.iter_enumerated() {
        if process.born.is_none() && image != jit_code.matched_files[dump].image {
            let child = EarlyChild {
                image,
                dump,
                may_be_writer: false,
                forked_before: None,
                lacks_dump: false,
                ancestors: Vec::new(),
            };
            jit_code.inheritances.insert(image, vec![Inheritance::EarlyFork(child)]);
        }
    }
}
