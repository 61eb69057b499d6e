//! The `--json` file: a result or an error.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::console;
use crate::api::{Error, ErrorKind, Result, setting};
use crate::format::sniff::{FileKind, sniff};
use crate::os::{Access, Folder, Mapped, PathKind, ProtectedPaths, folder_of};
use crate::util::{json, serialize_path};
use crate::write::recording::write_small_file;

pub const FLAG: &str = "--json";

const SETTINGS: [(&str, &str); 5] = [
    (setting::INPUT, "-i"),
    (setting::OUTPUT, "-o"),
    (setting::JIT_DIRS, "--jit-dir"),
    (setting::ELF_DIR, "--elf-dir"),
    (setting::BUILDID_DIR, "--buildid-dir"),
];

#[derive(Serialize)]
struct Failed<'a> {
    error: Failure<'a>,
}

#[derive(Serialize)]
struct Failure<'a> {
    code: &'static str,
    message: String,
    #[serde(serialize_with = "serialize_path")]
    path: &'a Path,
    offset: Option<u64>,
}

pub struct JsonFile {
    path: PathBuf,
    access: Access,
}

impl JsonFile {
    /// Checks the path before the run, so that a bad one leaves no output behind, and so that not
    /// even the report of a failure is written over an input.
    pub fn prepare(path: &Path, input: &Path, output: Option<&Path>) -> Result<Self> {
        check_destination(path, input, output, FLAG)?;
        let metadata = fs::metadata(input.join("data")).or_else(|_| fs::metadata(input)).ok();
        let access = metadata
            .filter(|_| PathKind::of(input) != PathKind::Standard)
            .map_or(Access::PRIVATE, |input| Access::of(&input));
        Ok(Self { path: path.to_owned(), access })
    }

    /// Makes the file no more readable than `access` allows either.
    pub fn restrict(&mut self, access: Access) {
        self.access = self.access.and(access);
    }

    /// Saves the result or the error, and passes it on.
    pub fn save<T: Serialize>(file: Option<Self>, outcome: Result<T>) -> anyhow::Result<T> {
        let body = outcome.map_err(|error| Self::fail(file.as_ref(), error))?;
        file.map_or(Ok(()), |file| file.save_body(&body)).map(|()| body)
    }

    /// Words an error with flags for the library's settings, saves it, and passes it on.
    pub fn fail(file: Option<&Self>, error: Error) -> Error {
        let error =
            SETTINGS.iter().fold(error, |error, (setting, flag)| error.renaming(setting, flag));
        file.into_iter().for_each(|file| file.save_error(&error));
        error
    }

    fn save_error(&self, error: &Error) {
        if error.kind() == ErrorKind::Refused && error.path() == self.path {
            return;
        }
        let code = error.kind().code();
        let message = error.to_string();
        let error = Failure { code, message, path: error.path(), offset: error.offset() };
        if let Err(unsaved) = self.save_body(&Failed { error }) {
            console::error(&unsaved);
        }
    }

    pub fn save_body(&self, body: &impl Serialize) -> anyhow::Result<()> {
        let mut bytes = Vec::new();
        json::write(&mut bytes, body)?;
        Ok(write_small_file(&self.path, &bytes, self.access, FLAG)?)
    }
}

/// Refuses a place for a report or a picture that cannot be written, or holds what must be kept.
pub fn check_destination(
    path: &Path,
    input: &Path,
    output: Option<&Path>,
    flag: &str,
) -> Result<()> {
    let is_stream = path.exists() && !path.is_file() && !path.is_dir();
    if is_stream || PathKind::of(path) == PathKind::Standard {
        return Ok(());
    }
    let refuse = |cause: &str| Err(Error::refused(path, cause, flag));
    if path.is_dir() {
        return refuse("is a folder");
    }
    let mut protected = ProtectedPaths::default();
    protected.add_input(input);
    output.into_iter().for_each(|output| protected.add_output(output));
    protected.check(path, flag)?;
    let kind = Mapped::open(path).map_or(FileKind::Empty, |old| sniff(&old));
    if !matches!(kind, FileKind::Empty | FileKind::Other(_)) {
        return refuse(&format!("is {}, which is never replaced", kind.description()));
    }
    let trial = Folder::open(folder_of(path)).and_then(|folder| folder.stage(Access::PRIVATE));
    // A link such as /dev/stdout is written through, so its own folder does not matter.
    match trial {
        Err(error) if !path.is_symlink() => Err(Error::writing(path, error, flag)),
        _ => Ok(()),
    }
}
