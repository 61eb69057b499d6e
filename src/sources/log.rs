//! What the search for sources has to tell.

use std::path::{Path, PathBuf};

use super::fit::FIRST_HOST_PID;
use crate::advice;
use crate::listing::{Kind, Listing};
use crate::recording::{LifeId, Recording};
use crate::report::{Code, Warning};
use crate::text::shown;

#[derive(Default)]
pub struct Log {
    /// Each with the life that it is about.
    pub warnings: Vec<(LifeId, Warning)>,
    pub notes: Vec<String>,
    pub looked_for: Vec<(LifeId, PathBuf)>,
}

impl Log {
    pub(super) fn looked(&mut self, life: LifeId, places: Vec<PathBuf>) {
        self.looked_for.extend(places.into_iter().map(|place| (life, place)));
    }

    /// A refused file is worth a warning only if the process is the worse for it.
    pub(super) fn refused(&mut self, life: LifeId, warning: Warning, is_loss: bool) {
        if is_loss { self.warnings.push((life, warning)) } else { self.notes.push(warning.message) }
    }

    /// Tells that a file with another `pid` was taken for `life`'s. It is a guess unless a marker
    /// or the PID itself shows a namespace.
    pub(super) fn matched_by_address(
        &mut self,
        path: &Path,
        pid: u32,
        was_marked: bool,
        life: LifeId,
        recording: &Recording,
    ) {
        let (path, process) = (shown(path), advice::process(recording, life));
        let message =
            format!("{path}: names PID {pid}, and was matched to {process} by its addresses");
        if was_marked || pid < FIRST_HOST_PID {
            self.notes.push(message);
        } else {
            let message = format!("{message}; move it away if another process wrote it");
            self.warnings.push((life, Warning::new(Code::SourceGuessed, message)));
        }
    }
}

pub fn stale(listing: &Listing, recording: &Recording, life: LifeId, reason: &str) -> Warning {
    let (path, process) = (shown(listing.file.path()), advice::process(recording, life));
    let code = if listing.kind == Kind::PerfMap { Code::MapStale } else { Code::DumpStale };
    let step = "pass the right one's folder with --jit-dir";
    Warning::new(
        code,
        format!("{path}: not used for {process}, as it is from another run: {reason}; {step}"),
    )
}

pub fn missing(places: &[PathBuf], recording: &Recording, life: LifeId) -> Warning {
    let places = places.iter().map(|place| shown(place)).collect::<Vec<_>>().join(" or ");
    let process = advice::process(recording, life);
    Warning::new(
        Code::DumpMissing,
        format!("the dump of {process} is not at {places}; pass its folder with --jit-dir"),
    )
}

pub fn indistinguishable(path: &Path, recording: &Recording, life: LifeId) -> Warning {
    let (path, process) = (shown(path), advice::process(recording, life));
    let step = "start recording before the processes start";
    let message = format!(
        "the dump of {process} cannot be told from another's, such as {path}, so neither is used; {step}"
    );
    Warning::new(Code::DumpMissing, message)
}
