//! The folder that holds the library and all that is written while the command runs.
//!
//! It lies outside the command's own folders. Other users can load the library, as a process that
//! changes its user must, but can list nothing and enter no subfolder.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{DirBuilder, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use walkdir::WalkDir;

use super::folder::RECORDING;
use super::protocol::{
    AGENT, AGENT_LINK, BLOCK, DWARF, FILES, LIBRARY, NOTES, PRELOADED, SWITCHES, TAIL, TAIL_HEADER,
};
use super::{Agent, ProfileFolder, Switches, library};
use crate::api::{Code, Error, ErrorKind, Result, Warning};
use crate::util::shown;

pub const PARENT_VARIABLE: &str = "JITINJECT_TMPDIR";

/// Dropping it removes it.
pub struct Staging {
    root: PathBuf,
    keeps_library: bool,
    keeps_files: bool,
}

impl Staging {
    pub fn new(switches: &Switches, has_dwarf_stacks: bool) -> Result<Self> {
        let advice = format!(
            "set {PARENT_VARIABLE} to a folder that has room, allows execution, and has only \
             letters, digits and /._-+@ in its path"
        );
        let mut failure = None;
        for parent in parents() {
            match Self::create(&parent, switches, has_dwarf_stacks) {
                Ok(staging) => return Ok(staging),
                Err(error) => failure = failure.or(Some((parent, error))),
            }
        }
        let (parent, error) = failure.expect("there is always a folder to try");
        Err(Error::new(ErrorKind::Write, &parent, "cannot hold the run", &advice).caused_by(error))
    }

    fn create(parent: &Path, switches: &Switches, has_dwarf_stacks: bool) -> io::Result<Self> {
        let parent = fs::canonicalize(parent)?;
        // Other characters mean something in `LD_PRELOAD` or in the JVM's options.
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@".contains(byte);
        if !parent.as_os_str().as_bytes().iter().all(is_plain) {
            return Err(io::Error::other("its path has unusual characters"));
        }
        if forbids_execution(&parent) {
            return Err(io::Error::other("it is mounted with noexec"));
        }
        let root = tempfile::Builder::new().prefix("jitinject-").tempdir_in(parent)?.keep();
        let staging = Self { root, keeps_library: false, keeps_files: false };
        let root = staging.root();
        fs::set_permissions(root, Permissions::from_mode(0o711))?;
        for folder in [SWITCHES, NOTES, FILES] {
            DirBuilder::new().mode(0o700).create(root.join(folder))?;
        }
        for (name, bytes) in [(LIBRARY, library::PRELOAD), (AGENT, library::AGENT)] {
            fs::write(root.join(name), bytes)?;
            fs::set_permissions(root.join(name), Permissions::from_mode(0o555))?;
        }
        symlink(LIBRARY, root.join(PRELOADED))?;

        let switch_folder = root.join(SWITCHES);
        for name in switches.on.iter().chain(has_dwarf_stacks.then_some(&DWARF)) {
            File::create(switch_folder.join(name))?;
        }
        match &switches.agent {
            Agent::Ours => symlink(root.join(AGENT), switch_folder.join(AGENT_LINK))?,
            Agent::At(path) => symlink(path, switch_folder.join(AGENT_LINK))?,
            Agent::None => {}
        }
        Ok(staging)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// What will become the profile's `original/`.
    pub fn files(&self) -> PathBuf {
        self.root.join(FILES)
    }

    pub fn recording(&self) -> PathBuf {
        self.files().join(RECORDING)
    }

    pub fn perf_log(&self) -> PathBuf {
        self.files().join("perf.log")
    }

    /// For processes that outlive the command, whose children will still be told to load it.
    pub fn keep_library(&mut self) {
        self.keeps_library = true;
    }

    /// What the library said of the processes with each PID.
    pub fn notes(&self) -> HashMap<u32, String> {
        let mut notes = HashMap::<u32, String>::new();
        for entry in fs::read_dir(self.root.join(NOTES)).into_iter().flatten().flatten() {
            let path = entry.path();
            if let Some(pid) = path.file_stem().and_then(|pid| pid.to_str()?.parse().ok()) {
                *notes.entry(pid).or_default() += &fs::read_to_string(path).unwrap_or_default();
            }
        }
        notes
    }

    /// Every regular file that is to be kept, in the order of their paths.
    pub fn list(&self) -> Vec<PathBuf> {
        let entries = WalkDir::new(self.files()).sort_by_file_name().into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).map(|file| file.into_path()).collect()
    }

    /// Does what the processes left undone when they ended.
    pub fn complete_files(&self) -> Vec<Warning> {
        let _ = fs::remove_dir_all(self.root.join(SWITCHES));
        let mut warnings = Vec::new();
        for path in self.list() {
            let is_tail = path.as_os_str().as_bytes().ends_with(TAIL.as_bytes());
            let file = path.with_extension("");
            if is_tail && let Err(error) = append_tail(&path, &file).and(fs::remove_file(&path)) {
                let cause = format!("cannot be completed: {error}");
                let advice = format!("make room there, or choose a folder with {PARENT_VARIABLE}");
                warnings.push(Warning::about(Code::RECORD_LIMITED, &file, &cause, &advice));
            }
        }
        warnings
    }

    /// Puts the files in the profile's folder. If that fails they stay here, and the error says so.
    pub fn publish(mut self, folder: Result<ProfileFolder>) -> Result<ProfileFolder> {
        let failure = match folder {
            Ok(mut folder) => match self.move_files(&folder.inputs()) {
                Ok(()) => {
                    folder.keep();
                    return Ok(folder);
                }
                Err(error) => format!("{}: {error}", shown(folder.path())),
            },
            Err(error) => error.to_string(),
        };
        self.keeps_files = true;
        let cause = format!("holds the run, which could not be put in its own folder ({failure})");
        let advice = "move it to a safe place, and inject the perf.data in it with -i";
        Err(Error::new(ErrorKind::Write, &self.files(), &cause, advice))
    }

    /// Nothing is taken away here until all of it is there.
    fn move_files(&self, into: &Path) -> io::Result<()> {
        let files = self.files();
        for path in self.list() {
            // The library's numbered folders stay. LLVM and agents make one for each dump.
            let folder = path.parent().and_then(|folder| folder.strip_prefix(&files).ok());
            let numbered = folder.filter(|name| name.to_string_lossy().parse::<u32>().is_ok());
            let name = path.file_name().unwrap_or_default();
            let new = free_place(&into.join(numbered.unwrap_or("".as_ref())), name)?;
            fs::set_permissions(&path, Permissions::from_mode(0o600))?;
            // A process that is still running would go on writing through a link.
            if self.keeps_library || fs::hard_link(&path, &new).is_err() {
                copy(&path, &new)?;
            }
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.keeps_files {
            return;
        }
        if self.keeps_library {
            for folder in [SWITCHES, NOTES, FILES] {
                let _ = fs::remove_dir_all(self.root.join(folder));
            }
        } else {
            let _ = fs::remove_dir_all(&self.root);
        }
    }
}

/// The best come first. `/var/tmp` is on disk, and few commands think of it as theirs.
fn parents() -> Vec<PathBuf> {
    if let Some(chosen) = env::var_os(PARENT_VARIABLE).filter(|path| !path.is_empty()) {
        return vec![chosen.into()];
    }
    let here = env::current_dir().unwrap_or_default();
    let mut parents = vec!["/var/tmp".into(), "/tmp".into(), env::temp_dir(), "/dev/shm".into()];
    parents.sort_by_key(|parent| (!is_open_to_all(parent), parent.starts_with(&here)));
    parents
}

fn forbids_execution(folder: &Path) -> bool {
    const ST_NOEXEC: u64 = 8;
    rustix::fs::statvfs(folder).is_ok_and(|mount| mount.f_flag.bits() & ST_NOEXEC != 0)
}

fn is_open_to_all(folder: &Path) -> bool {
    folder.ancestors().all(|path| fs::metadata(path).is_ok_and(|folder| folder.mode() & 1 != 0))
}

/// Adds the bytes that the library's stream had not yet written.
fn append_tail(tail: &Path, file: &Path) -> io::Result<()> {
    let tail = File::open(tail)?;
    let mut bytes = vec![0; TAIL_HEADER + BLOCK];
    // A short one was never used.
    if tail.read_exact_at(&mut bytes, 0).is_err() {
        return Ok(());
    }
    let Some((header, block)) = bytes.split_first_chunk::<TAIL_HEADER>() else { return Ok(()) };
    let len = u64::from_ne_bytes(*header);
    let used = len % BLOCK as u64;
    let file = File::options().write(true).open(file)?;
    // It is longer if a process that is still running has moved on, or was killed while it wrote.
    if file.metadata()?.len() == len - used {
        file.write_all_at(&block[..used as usize], len - used)?;
    }
    Ok(())
}

/// A path for `name` in `folder`, or in a numbered subfolder if it is taken, as a dump is found by
/// its name.
pub fn free_place(folder: &Path, name: &OsStr) -> io::Result<PathBuf> {
    let mut place = folder.to_owned();
    let mut number = 1_u64;
    while place.join(name).exists() {
        number += 1;
        place = folder.join(number.to_string());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&place)?;
    Ok(place.join(name))
}

/// Keeps the file's time, by which a map is matched to its process.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    File::open(to)?.set_modified(fs::metadata(from)?.modified()?)
}
