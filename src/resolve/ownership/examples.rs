//! Processes and JIT files made from literals, for the tests of later phases.

use std::ops::Range;

use super::{JitCode, MatchedFile, Writers};
use crate::format::perf_data::side_band::SideBand;
use crate::model::{DumpTime, Function, History, ImageId, Moment, Pid, Time};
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
    let load = |(time, range): &(u64, Range<u64>)| {
        let size = (range.end - range.start) as u32;
        Function { start: range.start, size, time: DumpTime(*time), ..Function::default() }
    };
    let matched = MatchedFile {
        pid: Pid(1),
        image: PARENT,
        clock: Clock::SAME,
        runtime: &runtime::UNKNOWN,
        functions: 0.into()..loads.len().into(),
        history: History::default(),
        marked_at: None,
        has_founder: true,
        writers: Writers::default(),
    };
    JitCode::new(processes, vec![matched].into(), loads.iter().map(load).collect())
}
