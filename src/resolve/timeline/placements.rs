//! Turns one source's loads, moves and unloads into placements.

use std::ops::Range;

use crate::model::{FunctionId, LifeId, Moment, SourceTime, Time, TimeUnit};
use crate::read::recording::Processes;
use crate::read::sources::{Source, Sources};
use crate::util::RangeMap;

/// From `time` on, a range of one process's addresses holds a function, or nothing known.
#[derive(Clone, Copy)]
pub struct Placement {
    pub time: Time,
    start: u64,
    size: u32,
    pub life: LifeId,
    pub(super) content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Function(FunctionId),
    Unloaded,
    /// Either this function or the one before it, as its load has only a coarse time.
    InDoubt(FunctionId),
}

impl Placement {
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
            Content::Unloaded | Content::InDoubt(_) => None,
        }
    }
}

pub fn add(
    processes: &Processes,
    sources: &Sources,
    source: &Source,
    placements: &mut Vec<Placement>,
) {
    let functions = sources.functions_of(source);
    placements.reserve(functions.len());
    let mut add = |pid, time, Range { start, end }, content| {
        if let Some((life, time)) = source.locate(processes, pid, time) {
            placements.push(Placement { time, start, size: (end - start) as u32, life, content });
        }
    };
    let functions = source.function_ids().zip(functions);
    if source.history.unit != TimeUnit::Second {
        return functions
            .for_each(|(id, load)| add(load.pid, load.time, load.range(), Content::Function(id)));
    }

    // Only the second in which something happened is known. A holder certainly stays until that
    // second begins, and its successor is certainly there when it ends.
    let mut unloaded_at: RangeMap<Option<SourceTime>> = RangeMap::new();
    let mut unloads =
        source.history.unloads.iter().filter(|unload| !unload.range.is_empty()).peekable();
    for (number, next) in functions.map(Some).chain([None]).enumerate() {
        while let Some(unload) = unloads.next_if(|unload| unload.after <= number) {
            let gone = unload.time.next_second();
            unloaded_at.insert(unload.range.clone(), Some(gone), |_, _| ());
            add(None, gone, unload.range.clone(), Content::Unloaded);
        }
        let Some((id, load)) = next else { break };
        let mut time = load.time;
        unloaded_at.insert(load.range(), None, |piece, gone| {
            if gone.is_none_or(|gone| gone > load.time) {
                add(None, load.time, piece, Content::InDoubt(id));
                time = load.time.next_second();
            }
        });
        add(None, time, load.range(), Content::Function(id));
    }
}
