//! Moves the dumps, maps and logs that the command's processes wrote into the profile's folder.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use index_vec::IndexVec;

use crate::api::{Code, Warning};
use crate::format::perf_map;
use crate::model::{ImageId, Pid, Time};
use crate::os::{Folder, Mapped, folder_of, is_same_file, put_copy, untrusted_owner};
use crate::read::recording::{ProcessImage, Recording, is_dump_name};
use crate::runtime;

/// A file's time is that of the last clock tick, and threads can outlive the main one a little.
const EARLY: Duration = Duration::from_millis(20);
const LATE: Duration = Duration::from_secs(2);

/// The command and its descendants.
pub struct ForkTree<'run> {
    pub recording: &'run Recording<'run>,
    is_member: IndexVec<ImageId, bool>,
}

impl<'run> ForkTree<'run> {
    pub fn of(recording: &'run Recording, command: u32, is_system_wide: bool) -> Self {
        let mut is_member = IndexVec::new();
        for image in &recording.processes.images {
            let forebear = image.parent.or(image.before_exec);
            let descends = forebear.is_some_and(|id| is_member.get(id) == Some(&true));
            is_member.push(!is_system_wide || image.pid == Pid(command) || descends);
        }
        Self { recording, is_member }
    }

    pub fn images(&self) -> impl Iterator<Item = (ImageId, &'run ProcessImage)> {
        self.recording.processes.images.iter_enumerated().filter(|(id, _)| self.is_member[*id])
    }

    /// `began` is when the command did. Returns a warning for each file that stays where it is.
    pub fn gather(&self, began: SystemTime, into: &Path, force: bool) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for path in self.candidates() {
            let Ok(file) = fs::symlink_metadata(&path) else { continue };
            // Injection takes what lies in our folder on trust, so a planted file must stay out.
            let is_trusted = force || untrusted_owner(&path, file.uid(), 0).is_none();
            if !file.is_file()
                || !is_trusted
                || is_same_file(folder_of(&path), into)
                || !self.wrote(&path, &file, began)
            {
                continue;
            }
            if let Err(error) = move_into(&path, &file, into) {
                let cause = format!("cannot be moved into the profile's folder: {error}");
                let advice = "keep it if you want to inject the run again";
                warnings.push(Warning::about(Code::RECORD_LIMITED, &path, &cause, advice));
            }
            remove_own_folder(&path);
        }
        let _ = fs::remove_dir(into.join(".debug/jit"));
        let _ = fs::remove_dir(into.join(".debug"));
        warnings
    }

    /// The files that are named after a process, in the folders where runtimes write.
    fn candidates(&self) -> BTreeSet<PathBuf> {
        let markers = self.recording.processes.markers.iter();
        let marked = markers.filter(|marker| self.is_member[marker.image]);
        let mut folders: BTreeSet<&Path> = marked.map(|marker| folder_of(&marker.path)).collect();
        folders.extend([Path::new("/tmp"), Path::new(".")]);
        let entries = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| !pids_in_name(path).is_empty()).collect()
    }

    /// Whether the file bears the PID of a member, and was last written while that was alive.
    fn wrote(&self, path: &Path, file: &Metadata, began: SystemTime) -> bool {
        let Ok(written) = file.modified() else { return false };
        let processes = &self.recording.processes;
        let was_alive = |id: &ImageId| {
            let image = &processes.images[*id];
            let born = image.born.and_then(|born| self.wall_time(born.time)).unwrap_or(began);
            let ended = image.exited.or(image.replaced).and_then(|time| self.wall_time(time));
            self.is_member[*id]
                && written + EARLY >= born.max(began)
                && ended.is_none_or(|ended| written <= ended + LATE)
        };
        pids_in_name(path)
            .into_iter()
            .any(|pid| processes.images_of(Pid(pid)).iter().any(was_alive))
    }

    fn wall_time(&self, time: Time) -> Option<SystemTime> {
        let nanoseconds = i128::from(time.0) + self.recording.header.wall_clock_lead()?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(nanoseconds.try_into().ok()?))
    }
}

/// A dump's name can have a thread's number or a count beside its process's.
fn pids_in_name(path: &Path) -> Vec<u32> {
    let name = path.file_name().unwrap_or_default();
    let text = name.to_str().unwrap_or_default();
    if is_dump_name(name.as_bytes()) {
        return text.split(['-', '.']).flat_map(str::parse).collect();
    }
    let of_log = || runtime::programs().find_map(|program| (program.pid_in_log_name)(text));
    Vec::from_iter(perf_map::pid_in_name(name.as_bytes()).or_else(of_log))
}

fn move_into(path: &Path, file: &Metadata, folder: &Path) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default();
    // A PID can be used twice in a long run, and a dump is found by its name.
    let mut place = folder.to_owned();
    let mut number = 1_u64;
    while place.join(name).exists() {
        number += 1;
        place = folder.join(number.to_string());
    }
    fs::create_dir_all(&place)?;
    match fs::rename(path, place.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        outcome => return outcome,
    }
    let original = Mapped::open(path).map_err(io::Error::other)?;
    put_copy(&Folder::open(&place)?, name, &original, original.access())?;
    File::open(place.join(name))?.set_modified(file.modified()?)?;
    fs::remove_file(path)
}

/// LLVM and perf's JVM agent make a folder for each dump.
fn remove_own_folder(dump: &Path) {
    let folder = folder_of(dump);
    if folder_of(folder).ends_with(".debug/jit") {
        let _ = fs::remove_dir(folder);
    }
}
