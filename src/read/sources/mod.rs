//! Finds the dumps and maps of a recording's processes, and relates their times to its clock.

mod by_marker;
mod by_pid;
mod estimate;
mod find;
mod matcher;
mod score;
mod source;

use index_vec::IndexVec;
pub use matcher::Log;
pub use source::{Source, Sources};

use crate::api::{Error, ErrorKind, Options, Result};
use crate::model::SourceId;
use crate::read::jit_file::JitFile;
use crate::read::recording::Recording;
use crate::util::limits;

pub struct Discovery {
    pub sources: Sources,
    pub files: IndexVec<SourceId, JitFile>,
    pub log: Log,
}

pub fn discover(recording: &Recording, options: &Options) -> Result<Discovery> {
    let processes = &recording.processes;
    let mut log = Log::default();
    let finder = find::Finder::new(recording, options, &mut log.notes)?;
    let mut matcher = matcher::Matcher::new(&finder, log);
    let unmet = matcher.match_markers();
    matcher.match_dumps(unmet);
    matcher.match_maps();

    let mut sources = IndexVec::new();
    let mut files = IndexVec::new();
    let mut functions = IndexVec::new();
    for matcher::Match { mut parsed, score, marked_at } in matcher.matches {
        if functions.len() + parsed.functions.len() > limits::FUNCTIONS {
            let cause = format!("takes the run past its limit of {} functions", limits::FUNCTIONS);
            let path = parsed.file.path();
            return Err(Error::new(ErrorKind::OverLimit, path, &cause, "record fewer processes"));
        }
        let pid = processes.lives[score.life].pid;
        sources.push(Source {
            pid,
            life: score.life,
            clock: score.clock,
            runtime: parsed.runtime(&processes.binaries(score.life)),
            functions: functions.next_idx()..functions.next_idx() + parsed.functions.len(),
            history: parsed.history,
            marked_at,
            states_recorded_pids: parsed.file.pid == Some(pid),
        });
        files.push(parsed.file);
        if functions.is_empty() {
            functions.raw = parsed.functions;
        } else {
            functions.raw.append(&mut parsed.functions);
        }
    }
    functions.shrink_to_fit();
    estimate::refine_clocks(recording, &mut sources, &functions)?;
    let sources = Sources::new(processes, sources, functions, matcher.early_parents);
    Ok(Discovery { sources, files, log: matcher.log })
}
