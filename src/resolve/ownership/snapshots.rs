//! Dates the entries of a map that lists only the code of one moment, as a JVM's does.
//!
//! Such a map would give a freed method's samples the name of whatever took its place.

use super::MatchedFile;
use crate::model::{FunctionId, Time};
use crate::read::clock::has_monotonic_clock;
use crate::read::discovery::Match;
use crate::read::recording::Recording;
use crate::runtime::CodeLog;

/// A map's entry that lies where other code was before.
pub struct Successor {
    pub entry: FunctionId,
    /// When the last of that was freed. `None` if the recording has another clock than the log.
    pub since: Option<Time>,
}

/// `None` if there is no log to tell.
pub fn successors(
    recording: &Recording,
    map: &MatchedFile,
    found: &Match,
) -> Option<Vec<Successor>> {
    let log = CodeLog::parse(found.code_log.as_ref()?)?;
    let mut entries: Vec<_> = map.function_ids().zip(&found.parsed.functions).collect();
    entries.sort_by_key(|(_, entry)| entry.start);
    let named = entries.iter().map(|(_, entry)| (entry.range(), found.parsed.file.raw_name(entry)));
    let has_same_clock = has_monotonic_clock(recording) && recording.events.have_times;
    let mut successors = Vec::new();
    for (&(entry, _), freed) in entries.iter().zip(log.last_frees(named)) {
        if let Some(freed) = freed {
            successors.push(Successor { entry, since: has_same_clock.then_some(Time(freed.0)) });
        }
    }
    Some(successors)
}
