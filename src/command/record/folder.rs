//! The folder that holds one run, and no other.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::api::setting::OUTPUT;
use crate::api::{Error, ErrorKind, Result};

const DEFAULT: &str = "profile";
const INPUTS: &str = "original";
const RECORDING: &str = "perf.data";

/// Unless it is kept, dropping it leaves things as they were before it was claimed.
pub struct ProfileFolder {
    path: PathBuf,
    is_new: bool,
    is_kept: bool,
}

impl ProfileFolder {
    /// `path` must be new or empty.
    pub fn claim(path: &Path) -> Result<Self> {
        let failed = |error| Error::writing(path, error, OUTPUT);
        let taken = || {
            let cause = "is not an empty folder, and one run is never mixed with another";
            let advice = format!("remove it, or choose another place with {OUTPUT}");
            Error::new(ErrorKind::Refused, path, cause, &advice)
        };
        let is_new = fs::symlink_metadata(path).is_err();
        if is_new {
            fs::create_dir_all(path).map_err(failed)?;
        } else if !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(taken());
        }
        // Of two runs that found the folder empty, only one can make this.
        match fs::create_dir(path.join(INPUTS)) {
            Ok(()) => Ok(Self { path: path.to_owned(), is_new, is_kept: false }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(taken()),
            Err(error) => Err(failed(error)),
        }
    }

    /// The first of `profile`, `profile-2` and so on that is free.
    pub fn claim_default() -> Result<Self> {
        let mut claimed = Self::claim(DEFAULT.as_ref());
        let mut number = 1_u64;
        while claimed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Refused) {
            number += 1;
            claimed = Self::claim(format!("{DEFAULT}-{number}").as_ref());
        }
        claimed
    }

    pub fn has_default_name(&self) -> bool {
        self.path == Path::new(DEFAULT)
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

    pub fn perf_log(&self) -> PathBuf {
        self.inputs().join("perf.log")
    }

    pub fn elf_files(&self) -> PathBuf {
        self.path.join("elf")
    }

    pub fn injected(&self) -> PathBuf {
        self.path.join(RECORDING)
    }

    pub fn keep(mut self) {
        self.is_kept = true;
    }

    /// Drops it now, for a process that is about to end without unwinding.
    pub fn give_up(self) {}
}

impl Drop for ProfileFolder {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = fs::remove_dir_all(self.inputs());
            if self.is_new {
                let _ = fs::remove_dir(&self.path);
            }
        }
    }
}
