//! Finds and reads the logs that lie beside the dumps.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::V8Log;
use crate::api::{Code, Warning};
use crate::model::Pid;
use crate::os::{self, Mapped, folder_of};

#[derive(Default)]
pub struct Logs {
    /// In the order of their paths.
    pub all: Vec<Arc<V8Log>>,
    /// For each dump that was asked about, indexes into those.
    pub by_dump: Vec<Vec<u32>>,
    pub warnings: Vec<Warning>,
}

impl Logs {
    /// Takes the path and the PID of each dump, or `None` for one that is not V8's. `trusted` is
    /// the recording's owner, or `None` if anyone's file will do.
    pub fn beside(dumps: &[Option<(&Path, Pid)>], trusted: Option<u32>) -> Self {
        let mut listings = FxHashMap::default();
        let mut wanted = BTreeMap::<PathBuf, Vec<usize>>::new();
        for (dump, entry) in dumps.iter().enumerate() {
            let Some((path, pid)) = entry else { continue };
            let listing = listings.entry(folder_of(path)).or_insert_with(|| list(folder_of(path)));
            for log in listing.get(&pid.0).into_iter().flatten() {
                wanted.entry(log.clone()).or_default().push(dump);
            }
        }
        let results: Vec<_> = wanted.par_iter().map(|(path, _)| read(path, trusted)).collect();
        let mut logs = Self { by_dump: vec![Vec::new(); dumps.len()], ..Self::default() };
        for (result, dumps) in results.into_iter().zip(wanted.into_values()) {
            match result {
                Ok(log) => {
                    for dump in dumps {
                        logs.by_dump[dump].push(logs.all.len() as u32);
                    }
                    logs.all.push(Arc::new(log));
                }
                Err(warning) => logs.warnings.push(warning),
            }
        }
        logs
    }
}

/// The logs in `folder`, by PID. `V8FileLogger` puts `isolate-ADDRESS-PID-` before any name.
fn list(folder: &Path) -> FxHashMap<u32, Vec<PathBuf>> {
    let mut logs = FxHashMap::<_, Vec<_>>::default();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(pid_in) {
            logs.entry(pid).or_default().push(entry.path());
        }
    }
    logs
}

fn pid_in(name: &str) -> Option<u32> {
    name.strip_prefix("isolate-")?.strip_suffix(".log")?.split('-').nth(1)?.parse().ok()
}

fn read(path: &Path, trusted: Option<u32>) -> Result<V8Log, Warning> {
    let bytes = Mapped::open(path).map_err(|error| error.into_warning(Code::LOG_UNUSED))?;
    if let Some(owner) = trusted.and_then(|it| os::untrusted_owner(path, bytes.owner(), it)) {
        let cause = format!("lies in a world-writable folder and belongs to user {owner}");
        return Err(Warning::about(Code::LOG_UNUSED, path, &cause, "pass --force if you trust it"));
    }
    let advice = "record again, or remove it to do with the dump's own lines";
    V8Log::read(bytes).map_err(|cause| Warning::about(Code::LOG_UNUSED, path, cause, advice))
}
