//! The `--json` file: a result or an error.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::console;
use crate::error::{Error, ErrorKind, Result};
use crate::format::sniff::{FileKind, sniff};
use crate::host::{Access, Folder, Mapped, folder_of, is_same_file, is_standard_stream};
use crate::json;
use crate::rewrite::write_small_file;
use crate::text::serialize_path;

const FLAG: &str = "--json";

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
    /// Checks the place before the run, so that a bad one leaves no output behind, and so that not
    /// even the report of a failure is written over an input.
    pub fn prepare(path: &Path, input: &Path, output: Option<&Path>) -> Result<Self> {
        if !is_standard_stream(path)
            && !fs::metadata(path).is_ok_and(|old| !old.is_file() && !old.is_dir())
        {
            check_place(path, input, output)?;
        }
        let metadata = fs::metadata(input.join("data")).or_else(|_| fs::metadata(input)).ok();
        let access = metadata
            .filter(|_| !is_standard_stream(input))
            .map_or(Access::PRIVATE, |input| Access::of(&input));
        Ok(Self { path: path.to_owned(), access })
    }

    /// Makes the file no more readable than `access` allows either.
    pub fn restrict(&mut self, access: Access) {
        self.access = self.access.and(access);
    }

    /// Saves the result or the error, and passes it on.
    pub fn save<T: Serialize>(file: Option<Self>, outcome: Result<T>) -> anyhow::Result<T> {
        match file {
            Some(file) => {
                let body = outcome.inspect_err(|error| file.save_error(error))?;
                file.save_body(&body).map(|()| body)
            }
            None => Ok(outcome?),
        }
    }

    pub fn save_error(&self, error: &Error) {
        if error.kind() == ErrorKind::Refused && error.path() == self.path {
            return;
        }
        let (code, message) = (error.kind().code(), error.to_string());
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

fn check_place(path: &Path, input: &Path, output: Option<&Path>) -> Result<()> {
    let refuse = |cause: String| {
        Err(Error::new(ErrorKind::Refused, path, cause, "give --json another name"))
    };
    if path.is_dir() {
        return refuse("is a folder".to_owned());
    }
    if is_same_place(path, input) || path.exists() && is_same_place(folder_of(path), input) {
        return refuse("is the input, which is never replaced".to_owned());
    }
    if output.is_some_and(|output| is_same_place(path, output)) {
        return refuse("is also the output".to_owned());
    }
    let kind = Mapped::open(path).map_or(FileKind::Empty, |old| sniff(&old));
    if !matches!(kind, FileKind::Empty | FileKind::Other(_)) {
        return refuse(format!("is {}, which is never replaced", kind.description()));
    }
    let trial = Folder::open(folder_of(path)).and_then(|folder| folder.stage(Access::PRIVATE));
    // A link such as /dev/stdout is written through, so its own folder does not matter.
    match trial {
        Err(error) if !path.is_symlink() => Err(Error::writing(path, &error, FLAG)),
        _ => Ok(()),
    }
}

/// Whether two paths lead to one file, or would once it is made.
pub fn is_same_place(a: &Path, b: &Path) -> bool {
    is_same_file(a, b) || a.file_name() == b.file_name() && is_same_file(folder_of(a), folder_of(b))
}
