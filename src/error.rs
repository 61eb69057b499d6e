//! Why a run failed.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use crate::text::shown;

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
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input could not be opened or read.
    Read,
    /// An input is not the kind of file that was expected, or is in a form that is not read.
    WrongFormat,
    /// An input is damaged beyond use.
    Damaged,
    /// An input is past one of the documented limits.
    OverLimit,
    /// An input shrank or was rewritten during the run.
    InputChanged,
    /// An output would have replaced an input or something else that must be kept.
    Refused,
    /// An output could not be written.
    Write,
}

impl ErrorKind {
    /// The stable name that the JSON report uses.
    pub fn code(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::WrongFormat => "wrong-format",
            Self::Damaged => "damaged",
            Self::OverLimit => "over-limit",
            Self::InputChanged => "input-changed",
            Self::Refused => "refused",
            Self::Write => "write",
        }
    }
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

    pub(crate) fn new(
        kind: ErrorKind,
        path: &Path,
        cause: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        let (path, cause, advice) = (path.to_owned(), cause.into(), advice.into());
        Self(Box::new(Details { kind, path, offset: None, cause, advice }))
    }

    pub(crate) fn at(mut self, offset: u64) -> Self {
        self.0.offset = Some(offset);
        self
    }

    pub(crate) fn reading(path: &Path, error: &io::Error) -> Self {
        let advice = match error.kind() {
            io::ErrorKind::PermissionDenied => "run as its owner, or make it readable",
            _ => "check the path",
        };
        Self::new(ErrorKind::Read, path, format!("cannot be read: {error}"), advice)
    }

    /// `flag` is the option that sends this output somewhere else.
    pub(crate) fn writing(path: &Path, error: &io::Error, flag: &str) -> Self {
        use io::ErrorKind::{BrokenPipe, FileTooLarge, QuotaExceeded, StorageFull};
        let advice = match error.kind() {
            // The bytes to be written came from a mapped input that no longer has them.
            _ if error.raw_os_error() == Some(libc::EFAULT) => {
                let cause = "cannot be written, as an input shrank while it was being read";
                return Self::new(
                    ErrorKind::InputChanged,
                    path,
                    cause,
                    "run again when its writer has finished",
                );
            }
            StorageFull | QuotaExceeded => {
                format!("free some space or inodes, or choose another place with {flag}")
            }
            FileTooLarge => "raise the file size limit (ulimit -f)".to_owned(),
            BrokenPipe => "the reader stopped early, so look at its messages".to_owned(),
            _ => format!("choose a writable place with {flag}"),
        };
        Self::new(ErrorKind::Write, path, format!("cannot be written: {error}"), advice)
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

impl std::error::Error for Error {}
