//! The folder that holds one run, and no other.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::api::setting::OUTPUT;
use crate::api::{Code, Error, ErrorKind, Result, Warning};
use crate::util::shown;

const DEFAULT: &str = "profile";
const INPUTS: &str = "original";
pub const RECORDING: &str = "perf.data";

/// Unless it is kept, dropping it leaves things as they were before it was claimed.
pub struct ProfileFolder {
    path: PathBuf,
    /// The folders that were made for it, the innermost first.
    made: Vec<PathBuf>,
    is_kept: bool,
}

impl ProfileFolder {
    /// `chosen` must be new or empty. Without it, the first free default is taken.
    pub fn claim(chosen: Option<&Path>) -> Result<Self> {
        match chosen {
            Some(path) => Self::claim_empty(path),
            None => Self::claim_numbered(DEFAULT.as_ref()),
        }
    }

    /// Takes another folder if the command or a second run has filled the chosen one meanwhile.
    pub(super) fn claim_after_run(
        chosen: Option<&Path>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        // The command may keep results of its own beside the profile.
        let is_free = |path: &&Path| !path.join(RECORDING).exists();
        if let Some(Ok(folder)) = chosen.filter(is_free).map(Self::make) {
            return Ok(folder);
        }
        let wanted = chosen.unwrap_or(DEFAULT.as_ref());
        let folder = Self::claim_numbered(wanted)?;
        if folder.path != wanted {
            let cause =
                format!("this run is in {}, as `{}` is taken", shown(&folder.path), shown(wanted));
            warnings.push(Warning::new(Code::RECORD_LIMITED, &cause, "choose a folder with -o"));
        }
        Ok(folder)
    }

    /// The first of `path`, `path-2` and so on that is free.
    fn claim_numbered(path: &Path) -> Result<Self> {
        let mut claimed = Self::claim_empty(path);
        let mut number = 1_u64;
        while claimed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Refused) {
            number += 1;
            let mut next = path.components().as_path().as_os_str().to_owned();
            next.push(format!("-{number}"));
            claimed = Self::claim_empty(next.as_ref());
        }
        claimed
    }

    fn claim_empty(path: &Path) -> Result<Self> {
        let is_empty = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        if is_empty || is_absent(path) { Self::make(path) } else { Err(taken(path)) }
    }

    fn make(path: &Path) -> Result<Self> {
        let failed = |error| Error::writing(path, error, OUTPUT);
        let absent = path.ancestors().take_while(|path| is_absent(path));
        let made = absent.map(Path::to_owned).collect();
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
        // Dumps and logs hold the program's text and data.
        DirBuilder::new().mode(0o700).recursive(true).create(path).map_err(failed)?;
        // Of two runs that found the folder empty, only one can make this.
        match DirBuilder::new().mode(0o700).create(path.join(INPUTS)) {
            Ok(()) => Ok(Self { path: path.to_owned(), made, is_kept: false }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(taken(path)),
            Err(error) => Err(failed(error)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the recording, the dumps and the maps are kept.
    pub fn inputs(&self) -> PathBuf {
        self.path.join(INPUTS)
    }

    pub fn original(&self) -> PathBuf {
        self.inputs().join(RECORDING)
    }

    pub fn elf_files(&self) -> PathBuf {
        self.path.join("elf")
    }

    pub fn injected(&self) -> PathBuf {
        self.path.join(RECORDING)
    }

    pub(super) fn keep(&mut self) {
        self.is_kept = true;
    }
}

impl Drop for ProfileFolder {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = fs::remove_dir_all(self.inputs());
            for folder in &self.made {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

fn is_absent(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err()
}

fn taken(path: &Path) -> Error {
    let cause = "is not an empty folder, and one run is never mixed with another";
    let advice = format!("remove it, or choose another place with {OUTPUT}");
    Error::new(ErrorKind::Refused, path, cause, &advice)
}
