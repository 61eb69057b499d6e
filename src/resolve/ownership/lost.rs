//! Finds the loads that a dump has lost, by the perf map that its runtime wrote beside it.
//!
//! A runtime that is killed loses the end of its buffered dump, often just after a whole record,
//! while its map has every line. Both list the same code in the same order, so an entry that comes
//! after the dump's last function was loaded later.

use std::ops::Range;

use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::{JitCode, MatchedFile};
use crate::model::{FunctionId, SECOND, Time};
use crate::read::jit_file::JitFile;
use crate::read::recording::Recording;

/// A map's entry took addresses from a function of the dump.
pub struct LostLoad {
    pub entry: FunctionId,
    /// From the first such address to the last.
    pub range: Range<u64>,
    /// The dump's function that was loaded just before it.
    pub after: FunctionId,
    /// A time by which it was certainly there.
    pub by: Option<Time>,
}

/// An entry whose load would have stood in a part of the dump that is gone.
struct Missing {
    entry: FunctionId,
    after: FunctionId,
    is_at_end: bool,
}

/// In the order of the map.
pub fn find(
    recording: &Recording,
    jit_code: &JitCode,
    dump: &MatchedFile,
    map: &MatchedFile,
    map_file: &JitFile,
) -> Vec<LostLoad> {
    let mut lost = Vec::new();
    let completed = completed_at(recording, dump, map_file);
    let mut dumped = dump.function_ids().peekable();
    let mut held = RangeSet::new();
    for Missing { entry, after, is_at_end } in missing_entries(jit_code, dump, map) {
        while let Some(id) = dumped.next_if(|&id| id <= after) {
            held.insert(jit_code.functions[id].range());
        }
        let whole = jit_code.functions[entry].range();
        let mut overlapping = held.overlapping(&whole);
        let Some(first) = overlapping.next() else { continue };
        let last = overlapping.next_back().unwrap_or(first);
        let range = first.start.max(whole.start)..last.end.min(whole.end);
        // What lies between is now ambiguous too, so a later entry there must say when it came.
        held.insert(range.clone());
        let by = if is_at_end { completed } else { None };
        lost.push(LostLoad { entry, range, after, by });
    }
    lost
}

fn missing_entries(jit_code: &JitCode, dump: &MatchedFile, map: &MatchedFile) -> Vec<Missing> {
    let mut missing = Vec::new();
    let mut unpaired = Vec::new();
    let mut latest = None;
    for (entry, load) in map.function_ids().zip(pair(jit_code, dump, map)) {
        let Some(load) = load else {
            unpaired.extend(latest.map(|after| Missing { entry, after, is_at_end: true }));
            continue;
        };
        // Between whole records, an entry without a load is of a kind that the dump leaves out.
        let is_gap = dump.follows_damage(load);
        for earlier in unpaired.drain(..) {
            if is_gap {
                missing.push(Missing { is_at_end: false, ..earlier });
            }
        }
        latest = latest.max(Some(load));
    }
    missing.append(&mut unpaired);
    missing
}

/// The dump's function for each entry of the map. Names play no part, as they can be spelt
/// differently, and nor does the exact order, as threads race between the two files.
fn pair(jit_code: &JitCode, dump: &MatchedFile, map: &MatchedFile) -> Vec<Option<FunctionId>> {
    let loads = jit_code.functions_of(dump);
    let entries = jit_code.functions_of(map);
    let mut first_at = FxHashMap::default();
    let mut next_at_same_place = vec![None; loads.len()];
    for (number, load) in loads.iter().enumerate().rev() {
        next_at_same_place[number] = first_at.insert(load.range(), Some(number)).flatten();
    }
    let mut paired = Vec::with_capacity(entries.len());
    for entry in entries {
        let mut found = None;
        if let Some(first) = first_at.get_mut(&entry.range()) {
            found = *first;
            *first = found.and_then(|number| next_at_same_place[number]);
        }
        paired.push(found.map(|number| dump.functions.start + number));
    }
    paired
}

/// When the map had all its entries, by its date.
fn completed_at(recording: &Recording, dump: &MatchedFile, map_file: &JitFile) -> Option<Time> {
    // A fork can have written the last entries, and then they are not in this process at all.
    if recording.processes.images[dump.image].has_forked || !dump.clock.is_exact() {
        return None;
    }
    // The date is rounded down to a second, and can lag by a clock tick.
    let written = (i128::from(map_file.bytes.modified()) + 1) * i128::from(SECOND);
    let written = written + i128::from(SECOND / 50) - recording.wall_time(Time::START)?;
    let written = Time(written.try_into().ok()?);
    // An archive can have set the date back.
    (written > dump.clock.convert(dump.history.last_time)).then_some(written)
}
