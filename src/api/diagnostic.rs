//! Errors and warnings. Each reads `FILE: CAUSE; ADVICE`.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::Serialize;

use super::{Code, ErrorKind};
use crate::util::shown;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed run. Its text names the file, the offset where there is one, the cause and what to do.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    path: PathBuf,
    offset: Option<u64>,
    cause: String,
    advice: String,
    /// It is only ever read, and an `Error` must stay safe to unwind with.
    source: Option<AssertUnwindSafe<io::Error>>,
}

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file or folder concerned.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The byte offset in that file, where the fault has one.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    pub(crate) fn new(kind: ErrorKind, path: &Path, cause: &str, advice: &str) -> Self {
        let path = path.to_owned();
        let cause = cause.to_owned();
        let advice = advice.to_owned();
        Self(Box::new(Details { kind, path, offset: None, cause, advice, source: None }))
    }

    pub(crate) fn at(mut self, offset: u64) -> Self {
        self.0.offset = Some(offset);
        self
    }

    pub(crate) fn caused_by(mut self, source: io::Error) -> Self {
        self.0.cause = format!("{}: {source}", self.0.cause);
        self.0.source = Some(AssertUnwindSafe(source));
        self
    }

    /// Has the advice call a [setting](super::setting) by another name.
    pub(crate) fn renaming(mut self, setting: &str, name: &str) -> Self {
        self.0.advice = self.0.advice.replace(setting, name);
        self
    }

    pub(crate) fn reading(path: &Path, error: io::Error) -> Self {
        let advice = match error.kind() {
            io::ErrorKind::PermissionDenied => "run as its owner, or make it readable",
            _ => "check the path",
        };
        Self::new(ErrorKind::Read, path, "cannot be read", advice).caused_by(error)
    }

    pub(crate) fn input_changed(path: &Path, cause: &str) -> Self {
        Self::new(ErrorKind::InputChanged, path, cause, "run again when its writer has finished")
    }

    /// `setting` is what sends this output somewhere else.
    pub(crate) fn refused(path: &Path, cause: &str, setting: &str) -> Self {
        Self::new(ErrorKind::Refused, path, cause, &format!("choose another place with {setting}"))
    }

    /// `setting` is what sends this output somewhere else.
    pub(crate) fn writing(path: &Path, error: io::Error, setting: &str) -> Self {
        use io::ErrorKind::{BrokenPipe, FileTooLarge, QuotaExceeded, StorageFull};
        // The bytes to be written came from a mapped input that no longer has them.
        if error.raw_os_error() == Some(libc::EFAULT) {
            let cause = "cannot be written, as an input shrank while it was being read";
            return Self::input_changed(path, cause);
        }
        let advice = match error.kind() {
            StorageFull | QuotaExceeded => {
                &format!("free some space or inodes, or choose another place with {setting}")
            }
            FileTooLarge => "raise the file size limit (ulimit -f)",
            BrokenPipe => "the reader stopped early, so look at its messages",
            _ => &format!("choose a writable place with {setting}"),
        };
        Self::new(ErrorKind::Write, path, "cannot be written", advice).caused_by(error)
    }

    /// For a failure that costs the run only a part of its result.
    pub(crate) fn into_warning(self, code: Code) -> Warning {
        Warning { code: code.name, message: self.to_string(), advisory: code.is_advisory }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: ", shown(&self.0.path))?;
        if let Some(offset) = self.0.offset {
            write!(out, "at offset {offset}: ")?;
        }
        write!(out, "{}; {}", self.0.cause, self.0.advice)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

/// A loss or a guess.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name for the kind.
    pub code: &'static str,
    /// What happened, how much it cost, and the next step. The wording can change.
    pub message: String,
    /// Whether the run is [complete](crate::Report::is_complete) in spite of it.
    pub advisory: bool,
}

impl Warning {
    pub(crate) fn new(code: Code, cause: &str, advice: &str) -> Self {
        Self { code: code.name, message: format!("{cause}; {advice}"), advisory: code.is_advisory }
    }

    pub(crate) fn about(code: Code, path: &Path, cause: &str, advice: &str) -> Self {
        Self::new(code, &format!("{}: {cause}", shown(path)), advice)
    }
}
