//! Copies the dumps and maps that the command's processes wrote of their own accord.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use index_vec::IndexVec;

use super::staging::{self, Staging};
use crate::api::{Code, Warning};
use crate::model::{ImageId, Pid, Time};
use crate::os::untrusted_owner;
use crate::read::recording::{ProcessImage, Recording};

/// A file's time is that of the last clock tick, and threads can outlive the main one a little.
const EARLY: Duration = Duration::from_millis(20);
const LATE: Duration = Duration::from_secs(2);

/// What comes before and after the PID in the paths of files that no marker leads to.
const FIXED_PATHS: [(&str, &str); 5] = [
    ("/tmp/perf-", ".map"),
    ("/tmp/perf-", ".log"),
    ("/tmp/jit-", ".dump"),
    ("/tmp/.oprofile/jitdump/", ".dump"),
    ("/var/lib/oprofile/jitdump/", ".dump"),
];

/// The command and its descendants.
pub struct ForkTree<'run> {
    pub recording: &'run Recording<'run>,
    is_member: IndexVec<ImageId, bool>,
}

impl<'run> ForkTree<'run> {
    pub fn of(recording: &'run Recording, command: u32, is_system_wide: bool) -> Self {
        let mut is_member = IndexVec::new();
        for image in &recording.processes.images {
            let ancestor = image.parent.or(image.before_exec);
            let descends = ancestor.is_some_and(|id| is_member.get(id) == Some(&true));
            is_member.push(!is_system_wide || image.pid == Pid(command) || descends);
        }
        Self { recording, is_member }
    }

    pub fn images(&self) -> impl Iterator<Item = (ImageId, &'run ProcessImage)> {
        self.recording.processes.images.iter_enumerated().filter(|(id, _)| self.is_member[*id])
    }

    /// `began` is when the command did. Returns a warning for each file that was not copied.
    pub fn gather(&self, began: SystemTime, staging: &Staging, force: bool) -> Vec<Warning> {
        let staged = staging.list();
        let staged: HashSet<_> = staged.iter().map(|path| path.file_name()).collect();
        let mut warnings = Vec::new();
        for (path, pid) in self.candidates() {
            let Ok(file) = fs::symlink_metadata(&path) else { continue };
            // Injection takes what lies in our folder on trust, so a planted file must stay out.
            let is_trusted = force || untrusted_owner(&path, file.uid(), 0).is_none();
            if !file.is_file()
                || !is_trusted
                || staged.contains(&path.file_name())
                || !self.wrote(pid, &file, began)
            {
                continue;
            }
            let place = staging::free_place(&staging.files(), path.file_name().unwrap_or_default());
            if let Err(error) = place.and_then(|place| staging::copy(&path, &place)) {
                let cause = format!("cannot be copied into the profile's folder: {error}");
                let advice = "keep it if you want to inject the run again";
                warnings.push(Warning::about(Code::RECORD_LIMITED, &path, &cause, advice));
            }
        }
        warnings
    }

    /// Each with the process that would have written it.
    fn candidates(&self) -> BTreeMap<PathBuf, Pid> {
        let processes = &self.recording.processes;
        let mut candidates = BTreeMap::new();
        for marker in processes.markers.iter().filter(|marker| self.is_member[marker.image]) {
            candidates.insert(marker.path.clone(), processes.images[marker.image].pid);
        }
        for (_, ProcessImage { pid, .. }) in self.images() {
            let paths = FIXED_PATHS.map(|(start, end)| format!("{start}{pid}{end}"));
            candidates.extend(paths.map(|path| (path.into(), *pid)));
        }
        candidates
    }

    /// Whether the file was last written while a member with that PID was alive.
    fn wrote(&self, pid: Pid, file: &Metadata, began: SystemTime) -> bool {
        let Ok(written) = file.modified() else { return false };
        let processes = &self.recording.processes;
        processes.images_of(pid).iter().any(|&id| {
            let image = &processes.images[id];
            let born = image.born.and_then(|born| self.wall_time(born.time)).unwrap_or(began);
            let ended = image.exited.or(image.replaced).and_then(|time| self.wall_time(time));
            self.is_member[id]
                && written + EARLY >= born.max(began)
                && ended.is_none_or(|ended| written <= ended + LATE)
        })
    }

    fn wall_time(&self, time: Time) -> Option<SystemTime> {
        let nanoseconds = self.recording.wall_time(time)?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(nanoseconds.try_into().ok()?))
    }
}
