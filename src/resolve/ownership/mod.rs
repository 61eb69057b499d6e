//! Decides whose code each function is: which process began a dump, which wrote each of its
//! records, which inherited them, and which were freed before the recording.

mod children;
mod clock_fit;
#[cfg(test)]
pub mod examples;
mod freed;
mod inheritance;
mod jit_code;
mod lost;
mod owner;
mod shared_maps;
mod snapshots;
mod writers;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use index_vec::IndexVec;
pub use inheritance::{Claim, Inheritance};
pub use jit_code::{JitCode, MatchedFile};
pub use lost::LostLoad;
use rustc_hash::FxHashMap;
pub use shared_maps::ANY_FORK;
pub use snapshots::Successor;
pub use writers::{Writer, Writers};

use crate::api::{Error, ErrorKind, Result};
use crate::model::{FunctionId, ImageId, JitFileId};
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
    let mut dumps_of: FxHashMap<ImageId, Vec<JitFileId>> = FxHashMap::default();
    for (id, dump) in matched_files.iter_enumerated().filter(|(_, it)| !it.is_fallback()) {
        dumps_of.entry(dump.image).or_default().push(id);
    }
    let mut successors = Vec::new();
    let mut undated_maps = Vec::new();
    for ((id, map), found) in matched_files.iter_enumerated().zip(&matches) {
        // An agent's dump has the times that such a map lacks.
        if map.is_snapshot() && !dumps_of.contains_key(&map.image) {
            match snapshots::successors(recording, map, found) {
                Some(found) => successors.extend(found),
                None => undated_maps.push(id),
            }
        }
    }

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
    let mut jit_code = JitCode::new(processes, matched_files, functions);
    jit_code.freed = libraries.freed;
    jit_code.successors = successors;
    jit_code.undated_maps = undated_maps;
    jit_code.unattributed = shared_maps::unattributed(&jit_code, processes);
    jit_code.inheritances = inheritance::by_fork_tree(children, &jit_code, processes);
    jit_code.lost = lost_loads(recording, &jit_code, &files, &dumps_of);
    for lost in jit_code.lost.iter().filter(|lost| lost.by.is_some()) {
        jit_code.is_used[lost.entry] = true;
    }
    Ok(Discovery { jit_code, files, log })
}

fn lost_loads(
    recording: &Recording,
    jit_code: &JitCode,
    files: &IndexVec<JitFileId, JitFile>,
    dumps_of: &FxHashMap<ImageId, Vec<JitFileId>>,
) -> Vec<LostLoad> {
    let mut lost = Vec::new();
    for (map, file) in jit_code.matched_files.iter().zip(files) {
        if !map.is_fallback() || map.is_snapshot() {
            continue;
        }
        // With several runtimes in a process, the map's entries belong to no one dump.
        if let Some(&[dump]) = dumps_of.get(&map.image).map(Vec::as_slice) {
            lost.extend(lost::find(recording, jit_code, &jit_code.matched_files[dump], map, file));
        }
    }
    lost
}
