//! Decides whose code each function is: which process began a dump, which wrote each of its
//! records, which inherited them, and which were freed before the recording.

mod children;
mod clock_fit;
#[cfg(test)]
pub mod examples;
mod freed;
mod inheritance;
mod jit_code;
mod owner;
mod writers;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use index_vec::IndexVec;
pub use inheritance::{Claim, Inheritance};
pub use jit_code::{JitCode, MatchedFile};
pub use writers::{Writer, Writers};

use crate::api::{Error, ErrorKind, Result};
use crate::model::{FunctionId, JitFileId};
use crate::read::discovery::{Log, Match, Matches};
use crate::read::jit_file::JitFile;
use crate::read::recording::Recording;
use crate::util::limits;

/// The dumps and maps that were found, and whose their functions are.
pub struct Discovery {
    pub jit_code: JitCode,
    pub files: IndexVec<JitFileId, JitFile>,
    pub log: Log,
}

impl Discovery {
    /// A hash of all that perf would show of a function: for a map's entry, just its name.
    pub fn appearance(&self, id: FunctionId) -> u64 {
        let function = &self.jit_code.functions[id];
        let file = &self.files[self.jit_code.jit_file_id(id)];
        let is_dumped = !self.jit_code.matched_file_of(id).is_fallback();
        let code = is_dumped.then(|| (function.range(), file.code(function)));
        BuildHasherDefault::<DefaultHasher>::new().hash_one((file.raw_name(function), code))
    }
}

pub fn assign(recording: &Recording, Matches { mut matches, log }: Matches) -> Result<Discovery> {
    let processes = &recording.processes;
    let latest_pids = owner::LatestPids::new(&matches);
    let forks = writers::Forks::new(processes);
    let mut libraries = freed::Libraries::new(processes);
    let mut matched_files = IndexVec::new();
    let mut origins = Vec::new();
    let mut count = 0;
    for found in &mut matches {
        let first = FunctionId::new(count);
        count += found.parsed.functions.len();
        if count > limits::FUNCTIONS {
            let cause = format!("takes the run past its limit of {} functions", limits::FUNCTIONS);
            let path = found.parsed.file.path();
            return Err(Error::new(ErrorKind::OverLimit, path, &cause, "record fewer processes"));
        }
        let (writers, origin) = Writers::find(found, &latest_pids, &forks, processes);
        let image = origin.owner.unwrap_or(found.score.image);
        let matched = MatchedFile {
            pid: processes.images[image].pid,
            image,
            has_owner: origin.owner.is_some(),
            writers,
            clock: found.score.clock,
            runtime: found.parsed.runtime(&processes.binaries(image)),
            functions: first..FunctionId::new(count),
            history: std::mem::take(&mut found.parsed.history),
            marked_at: found.marked_at,
        };
        libraries.check(&matched, &found.parsed);
        matched_files.push(matched);
        origins.push(origin);
    }
    let children = children::find(&matched_files, &matches, &origins, processes);
    let inheritances = inheritance::by_fork_tree(children, &matched_files, processes);

    let mut files = IndexVec::new();
    let mut functions = IndexVec::new();
    for Match { mut parsed, .. } in matches {
        files.push(parsed.file);
        if functions.is_empty() {
            functions.raw = parsed.functions;
        } else {
            functions.raw.append(&mut parsed.functions);
        }
    }
    functions.shrink_to_fit();
    clock_fit::refine_clocks(recording, &mut matched_files, &functions)?;
    let jit_code = JitCode {
        inheritances,
        freed: libraries.freed,
        ..JitCode::new(processes, matched_files, functions)
    };
    Ok(Discovery { jit_code, files, log })
}
