//! What a file's own dates tell of which run wrote it, where it holds no exact times.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use crate::model::{ImageId, SECOND};
use crate::os::Mapped;
use crate::read::recording::Recording;

/// Covers the rounding of file dates, and a copy that a script makes as soon as perf has ended.
const SLACK: i128 = 2 * SECOND as i128;
/// Covers a file system's clock tick.
const TICK: i128 = SECOND as i128 / 20;
/// How long perf may take to finish a recording, and a user to copy one.
const FINISHING: i128 = 60 * SECOND as i128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    Plausible,
    /// Last written before its process began.
    Older,
    /// Made while its process ran, and written again after it had ended.
    Rewritten,
    /// Made after its process had ended, by another run or as a copy.
    Newer,
}

/// In nanoseconds of wall-clock time.
struct Dates {
    /// Not every file system keeps it.
    created: Option<i128>,
    modified: i128,
}

impl Dates {
    fn of(path: &Path) -> Option<Self> {
        let nanoseconds = |time: SystemTime| {
            i128::try_from(time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos()).ok()
        };
        let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self {
            created: metadata.created().ok().and_then(nanoseconds),
            modified: nanoseconds(metadata.modified().ok()?)?,
        })
    }
}

impl Age {
    pub fn of(file: &Mapped, image: ImageId, recording: &Recording) -> Self {
        let processes = &recording.processes;
        let born = processes.images[image].born.and_then(|born| recording.wall_time(born.time));
        let predates = |file: &Mapped| {
            born.is_some_and(|born| {
                i128::from(file.modified()) * i128::from(SECOND) < born - SLACK - i128::from(SECOND)
            })
        };
        // If the recording too seems older than its process, an archive has reset the files' dates.
        if predates(file) && !predates(&recording.input.main) {
            return Self::Older;
        }
        let later = processes.has_ended(image).then(|| Self::since_end(file, image, recording));
        later.flatten().unwrap_or(Self::Plausible)
    }

    fn since_end(file: &Mapped, image: ImageId, recording: &Recording) -> Option<Self> {
        let processes = &recording.processes;
        let saved = Dates::of(recording.input.main.path()).map(|dates| dates.modified);
        let ended = recording.wall_time(processes.last_time).or(saved)?;
        let Dates { created, modified } = Dates::of(file.path())?;
        let born = processes.images[image].born;
        let began = born.map(|born| ended - i128::from(processes.last_time.distance(born.time)));
        let is_own_file = |created| {
            created < ended - TICK && began.is_none_or(|began| created > began - FINISHING)
        };
        if created.is_some_and(is_own_file) && modified > ended + 4 * TICK {
            return Some(Self::Rewritten);
        }
        let is_copied_along =
            |saved: i128| saved > ended + SLACK && (modified - saved).abs() < FINISHING;
        (modified > ended + SLACK && !saved.is_some_and(is_copied_along)).then_some(Self::Newer)
    }
}
