//! Which of the names `jitted-PID-N.so` a run finds taken before it writes anything.
//!
//! Those files are compared first, so that a run that must go to a folder of its own leaves nothing
//! among the files of the earlier one. This is only a forecast: each name is still claimed alone.

use std::fs;

use rustc_hash::FxHashSet;

use super::folders::{ElfFolder, ElfFolders, PREFIX};
use crate::model::Pid;

/// The number of a folder, a PID and an N.
#[derive(Default)]
pub struct TakenNames(FxHashSet<(usize, Pid, u64)>);

impl TakenNames {
    pub fn list(folders: &ElfFolders) -> Self {
        let mut taken = FxHashSet::default();
        for folder in folders.iter() {
            let Ok(entries) = fs::read_dir(folder.destination()) else { continue };
            for entry in entries.map_while(Result::ok) {
                if let Some((pid, number)) = entry.file_name().to_str().and_then(parse) {
                    taken.insert((folder.number, pid, number));
                }
            }
        }
        Self(taken)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, folder: &ElfFolder, pid: Pid, number: u64) -> bool {
        self.0.contains(&(folder.number, pid, number))
    }
}

fn parse(name: &str) -> Option<(Pid, u64)> {
    let (pid, number) = name.strip_prefix(PREFIX)?.strip_suffix(".so")?.split_once('-')?;
    Some((Pid(pid.parse().ok()?), number.parse().ok()?))
}
