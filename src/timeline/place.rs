//! Turns one source's loads, moves and unloads into placements.

use std::ops::Range;

use super::{Content, Placement};
use crate::listing::Kind;
use crate::ranges::RangeMap;
use crate::recording::Recording;
use crate::sources::{Source, Sources};

const SECOND: u64 = 1_000_000_000;

pub fn place(
    recording: &Recording,
    sources: &Sources,
    source: &Source,
    placements: &mut Vec<Placement>,
) {
    placements.reserve(source.functions.len());
    let mut add = |pid: u32, raw_time: u64, range: Range<u64>, content: Content| {
        if let Some((life, time)) = source.place(recording, pid, raw_time) {
            placements.push(Placement {
                time,
                start: range.start,
                size: (range.end - range.start) as u32,
                life,
                content,
            });
        }
    };
    let functions = source.functions.clone().zip(sources.functions_of(source));
    if source.listing.kind != Kind::Oprofile {
        return functions
            .for_each(|(id, load)| add(load.pid, load.time, load.range(), Content::Function(id)));
    }

    // OProfile gives only the second in which something happened. A holder certainly stays until
    // that second begins and its successor is certainly there when it ends.
    let mut held_until: RangeMap<u64> = RangeMap::new();
    let mut unloads = source.listing.unloads.iter().peekable();
    for (number, next) in (0..).zip(functions.map(Some).chain([None])) {
        while let Some(unload) = unloads.next_if(|unload| unload.after <= number) {
            let gone = unload.time.saturating_add(SECOND);
            if !unload.range.is_empty() {
                held_until.insert(unload.range.clone(), gone, |_, _| ());
                add(source.pid, gone, unload.range.clone(), Content::Unloaded);
            }
        }
        let Some((id, load)) = next else { break };
        let mut time = load.time;
        held_until.insert(load.range(), u64::MAX, |piece, until| {
            if until > load.time {
                add(source.pid, load.time, piece, Content::InDoubt(id));
                time = load.time.saturating_add(SECOND);
            }
        });
        add(source.pid, time, load.range(), Content::Function(id));
    }
}
