//! Turns one JIT file's loads, moves and unloads into loads.

use std::ops::Range;

use rangemap::RangeMap;

use super::Ambiguity;
use crate::model::{DumpTime, FunctionId, ImageId, Moment, Time, TimeUnit};
use crate::read::clock::Precision;
use crate::read::recording::Processes;
use crate::resolve::ownership::{JitCode, LostLoad, MatchedFile, Successor, Writer};
use crate::util::intersection;

/// From `time` on, a range of one process's addresses holds a function, or nothing known.
#[derive(Clone, Copy)]
pub struct Load {
    pub time: Time,
    start: u64,
    size: u32,
    pub image: ImageId,
    pub(super) content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Function(FunctionId),
    Unloaded,
    /// Either this function or the one before it, as the time of its load is known only roughly.
    Ambiguous(FunctionId, Ambiguity),
}

impl Content {
    /// The function that is there, or may be.
    pub fn candidate(self) -> Option<FunctionId> {
        match self {
            Self::Function(id) | Self::Ambiguous(id, _) => Some(id),
            Self::Unloaded => None,
        }
    }
}

impl Load {
    pub(super) fn new(image: ImageId, time: Time, range: Range<u64>, content: Content) -> Self {
        Self { time, start: range.start, size: (range.end - range.start) as u32, image, content }
    }

    pub fn is_ambiguous(&self) -> bool {
        matches!(self.content, Content::Ambiguous(..))
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.start + u64::from(self.size)
    }

    /// Its record is written before any other of the same time.
    pub fn moment(&self) -> Moment {
        Moment::start_of(self.time)
    }

    pub fn function(&self) -> Option<FunctionId> {
        match self.content {
            Content::Function(id) => Some(id),
            Content::Unloaded | Content::Ambiguous(..) => None,
        }
    }
}

#[derive(Default)]
pub struct Loads {
    pub own: Vec<Load>,
    /// Those of writers that are not recorded, each under a process image that has the same dump. They
    /// matter in shared memory.
    pub foreign: Vec<Load>,
}

pub fn add(processes: &Processes, jit_code: &JitCode, matched: &MatchedFile, loads: &mut Loads) {
    let functions = jit_code.functions_of(matched);
    loads.own.reserve(functions.len());
    let mut add_by = |writer, time, range, content| {
        let list =
            if matches!(writer, Writer::Recorded(_)) { &mut loads.own } else { &mut loads.foreign };
        let location = matched.locate(processes, writer, time);
        list.extend(location.map(|(image, time)| Load::new(image, time, range, content)));
    };
    let functions = matched.function_ids().zip(functions);
    if matched.history.unit != TimeUnit::Second {
        return functions.for_each(|(id, load)| {
            add_by(matched.writer(load), load.time, load.range(), Content::Function(id))
        });
    }
    let mut add =
        |time, range, content| add_by(Writer::Recorded(matched.image), time, range, content);

    // Only the second in which something happened is known. A holder certainly stays until that
    // second begins, and its successor is certainly there when it ends.
    let mut unloaded_at: RangeMap<u64, Option<DumpTime>> = RangeMap::new();
    let mut unloads =
        matched.history.unloads.iter().filter(|unload| !unload.range.is_empty()).peekable();
    for (number, next) in functions.map(Some).chain([None]).enumerate() {
        while let Some(unload) = unloads.next_if(|unload| unload.after <= number) {
            let gone = unload.time.next_second();
            unloaded_at.insert(unload.range.clone(), Some(gone));
            add(gone, unload.range.clone(), Content::Unloaded);
        }
        let Some((id, load)) = next else { break };
        let mut time = load.time;
        for (held, gone) in unloaded_at.overlapping(load.range()) {
            if gone.is_none_or(|gone| gone > load.time) {
                add(
                    load.time,
                    intersection(held, &load.range()),
                    Content::Ambiguous(id, Ambiguity::CoarseTime),
                );
                time = load.time.next_second();
            }
        }
        unloaded_at.insert(load.range(), None);
        add(time, load.range(), Content::Function(id));
    }
}

/// Adds the entries of maps that something else gives a time.
pub fn add_dated_entries(processes: &Processes, jit_code: &JitCode, loads: &mut Vec<Load>) {
    for &LostLoad { entry, ref range, after, by } in &jit_code.lost {
        let dump = jit_code.matched_file_of(after);
        let writer = Writer::Recorded(dump.image);
        if dump.clock.precision != Precision::Untimed
            && let Some((image, time)) =
                dump.locate(processes, writer, jit_code.functions[after].time)
        {
            let content = Content::Ambiguous(entry, Ambiguity::LostLoad);
            loads.push(Load::new(image, time.plus(1), range.clone(), content));
            loads
                .extend(by.map(|by| Load::new(image, by, range.clone(), Content::Function(entry))));
        }
    }
    for &Successor { entry, since } in &jit_code.successors {
        let image = jit_code.matched_file_of(entry).image;
        let range = jit_code.functions[entry].range();
        let born = processes.images[image].born.map_or(Time::START, |born| born.time).plus(1);
        if jit_code.is_used[entry] && since.is_none_or(|since| since > born) {
            let content = Content::Ambiguous(entry, Ambiguity::Freed);
            loads.push(Load::new(image, born, range.clone(), content));
            loads.extend(since.map(|time| Load::new(image, time, range, Content::Function(entry))));
        }
    }
}
