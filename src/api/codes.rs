//! The stable codes of errors and warnings. `docs/reference.md` says what each means.

/// The broad cause of an [`Error`](crate::Error).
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

/// A kind of warning.
#[derive(Clone, Copy)]
pub struct Code {
    pub name: &'static str,
    /// Whether a run that gets it still counts as complete.
    pub is_advisory: bool,
}

#[allow(dead_code)]
impl Code {
    pub const NO_JIT_CODE: Self = Self::loss("no-jit-code");
    pub const NO_SOURCE: Self = Self::loss("no-source");
    pub const DUMP_MISSING: Self = Self::loss("dump-missing");
    pub const DUMP_EMPTY: Self = Self::loss("dump-empty");
    pub const DUMP_TRUNCATED: Self = Self::loss("dump-truncated");
    pub const DUMP_DAMAGED: Self = Self::loss("dump-damaged");
    pub const DUMP_STALE: Self = Self::loss("dump-stale");
    pub const MAP_STALE: Self = Self::loss("map-stale");
    pub const MAP_BAD_LINES: Self = Self::loss("map-bad-lines");
    pub const MAP_OVERLAP: Self = Self::loss("map-overlap");
    pub const SOURCE_UNREADABLE: Self = Self::loss("source-unreadable");
    pub const SOURCE_UNTRUSTED: Self = Self::loss("source-untrusted");
    pub const SOURCE_GUESSED: Self = Self::loss("source-guessed");
    pub const OVER_LIMIT: Self = Self::loss("over-limit");
    pub const LINES_LOST: Self = Self::loss("lines-lost");
    pub const UNWIND_LOST: Self = Self::loss("unwind-lost");
    pub const CLOCK_ESTIMATED: Self = Self::loss("clock-estimated");
    pub const CLOCK_COARSE: Self = Self::loss("clock-coarse");
    pub const NO_TIMES: Self = Self::loss("no-times");
    pub const RECORDING_TRUNCATED: Self = Self::loss("recording-truncated");
    pub const ELF_MISSING: Self = Self::loss("elf-missing");
    pub const CODE_UNREAD: Self = Self::loss("code-unread");
    pub const BUNDLE_MISSING: Self = Self::loss("bundle-missing");
    pub const UNREPORTED_CODE: Self = Self::advisory("unreported-code");
    pub const AUX_KEEPS_ALL: Self = Self::advisory("aux-keeps-all");
    pub const FEATURE_DROPPED: Self = Self::advisory("feature-dropped");
    pub const UNKNOWN_RECORDS: Self = Self::advisory("unknown-records");
    pub const NOT_INJECTED: Self = Self::advisory("not-injected");
    pub const SOURCE_MAP_LOST: Self = Self::loss("source-map-lost");
    pub const UNWIND_REUSED: Self = Self::advisory("unwind-reused");
    pub const CAPTURE_LATE: Self = Self::advisory("capture-late");
    pub const INHERITANCE_UNKNOWN: Self = Self::loss("inheritance-unknown");
    pub const STREAM_IGNORED: Self = Self::advisory("stream-ignored");
    pub const ELF_REPLACED: Self = Self::advisory("elf-replaced");
    pub const BUNDLE_REPLACED: Self = Self::advisory("bundle-replaced");
    pub const INTERPRETED_CODE: Self = Self::advisory("interpreted-code");
    pub const RECORD_LIMITED: Self = Self::advisory("record-limited");

    const fn loss(name: &'static str) -> Self {
        Self { name, is_advisory: false }
    }

    const fn advisory(name: &'static str) -> Self {
        Self { name, is_advisory: true }
    }
}
