//! Describes a recording's clock and JIT processes, for `inspect`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::recording::Recording;
use crate::report::Report;
use crate::sources::Sources;
use crate::text::{printable, shown};

/// What a run would find.
#[derive(Debug, Serialize)]
pub struct Survey {
    /// `monotonic`, `realtime`, `perf` and so on, or `none` if samples have no times.
    pub clock: String,
    pub processes: Vec<JitProcess>,
    pub report: Report,
}

#[derive(Debug, Serialize)]
pub struct JitProcess {
    pub pid: u32,
    /// Escaped, as are the paths.
    pub command: String,
    pub looked_for: Vec<String>,
    pub sources: Vec<String>,
}

pub fn describe(recording: &Recording, sources: &Sources, report: Report) -> Survey {
    let clock = match recording.events.clock {
        _ if !recording.events.have_times => "none".to_owned(),
        None => "perf".to_owned(),
        Some(0) => "realtime".to_owned(),
        Some(1) => "monotonic".to_owned(),
        Some(4) => "monotonic_raw".to_owned(),
        Some(7) => "boottime".to_owned(),
        Some(other) => format!("clock {other}"),
    };
    let mut processes = BTreeMap::new();
    let looked_for =
        sources.log.looked_for.iter().map(|(life, path)| (*life, path.as_path(), false));
    for (id, path, is_source) in looked_for
        .chain(sources.sources.iter().map(|source| (source.life, source.listing.file.path(), true)))
    {
        let life = recording.processes.life(id);
        let new = || JitProcess {
            pid: life.pid,
            command: printable(&life.command),
            looked_for: Vec::new(),
            sources: Vec::new(),
        };
        let process = processes.entry(id).or_insert_with(new);
        if is_source { &mut process.sources } else { &mut process.looked_for }.push(shown(path));
    }
    Survey { clock, processes: processes.into_values().collect(), report }
}
