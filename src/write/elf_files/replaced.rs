//! The files of an earlier run that this one has put different ones in place of.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::api::{Code, Warning};
use crate::util::{counted, shown};
use crate::write::buildid_cache::build_id_at;

#[derive(Default)]
pub struct Replaced(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    count: u64,
    /// The least path, so that it does not depend on the threads.
    example: Option<PathBuf>,
}

impl Replaced {
    /// Looks at the file at `path` just before one with `build_id` takes its place.
    pub fn note(&self, path: &Path, build_id: &[u8]) {
        if build_id_at(path).is_some_and(|old| old != build_id) {
            let mut tally = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            tally.count += 1;
            tally.example = tally.example.take().into_iter().chain([path.to_owned()]).min();
        }
    }

    pub fn warning(&self) -> Option<Warning> {
        let tally = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cause = format!(
            "this run replaced {} of an earlier one, such as {}, whose output has lost those names",
            counted(tally.count, "ELF file"),
            shown(tally.example.as_ref()?)
        );
        let advice = "inject that one again with an --elf-dir of its own, or use --pack or \
            --buildid-cache for each run";
        Some(Warning::new(Code::ELF_REPLACED, &cause, advice))
    }
}
