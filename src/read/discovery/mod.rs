//! Finds the dumps and maps of a recording's processes.

mod age;
mod by_marker;
mod by_pid;
mod candidates;
mod find;
mod maps;
mod matcher;
mod score;
mod shortlist;

pub use find::{name_of, number_in_name};
pub use matcher::{FIRST_HOST_PID, Log, Match};

use crate::api::{Options, Result};
use crate::read::recording::Recording;

/// Each file that belongs to the recording, with a process that had it open.
pub struct Matches {
    pub matches: Vec<Match>,
    pub log: Log,
}

pub fn discover(recording: &Recording, options: &Options) -> Result<Matches> {
    let mut log = Log::default();
    let finder = find::Finder::new(recording, options, &mut log.notes)?;
    let mut matcher = matcher::Matcher::new(&finder, log);
    let unmet = matcher.match_markers();
    matcher.match_dumps(unmet);
    matcher.match_maps();
    Ok(Matches { matches: matcher.matches, log: matcher.log })
}
