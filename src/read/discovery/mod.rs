//! Finds the dumps and maps of a recording's processes.
//!
//! The evidence is a *marker* (a process's mapping of its own dump), else a PID, else the addresses
//! alone. [`score`] tests a file against a process: its times must lie within the process's, and
//! some of its functions in the process's *JIT memory*, which is executable memory that is
//! anonymous, `/dev/zero`, a memfd, System V shared memory, or a deleted file that is mapped shared.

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
