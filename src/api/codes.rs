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

macro_rules! codes {
    ($($constant:ident = $kind:ident $name:literal;)*) => {
        impl Code {
            $(pub const $constant: Self = Self::$kind($name);)*
            #[cfg(test)]
            const ALL: &[Self] = &[$(Self::$constant),*];
        }
    };
}

codes! {
    NO_JIT_CODE = loss "no-jit-code";
    NO_SOURCE = loss "no-source";
    DUMP_MISSING = loss "dump-missing";
    DUMP_EMPTY = loss "dump-empty";
    DUMP_TRUNCATED = loss "dump-truncated";
    DUMP_DAMAGED = loss "dump-damaged";
    DUMP_STALE = loss "dump-stale";
    MAP_STALE = loss "map-stale";
    MAP_BAD_LINES = loss "map-bad-lines";
    MAP_OVERLAP = loss "map-overlap";
    SOURCE_UNREADABLE = loss "source-unreadable";
    SOURCE_UNTRUSTED = loss "source-untrusted";
    SOURCE_GUESSED = loss "source-guessed";
    OVER_LIMIT = loss "over-limit";
    LINES_LOST = loss "lines-lost";
    UNWIND_LOST = loss "unwind-lost";
    CLOCK_ESTIMATED = loss "clock-estimated";
    CLOCK_COARSE = loss "clock-coarse";
    NO_TIMES = loss "no-times";
    RECORDING_TRUNCATED = loss "recording-truncated";
    ELF_MISSING = loss "elf-missing";
    CODE_UNREAD = loss "code-unread";
    BUNDLE_MISSING = loss "bundle-missing";
    SOURCE_MAP_LOST = loss "source-map-lost";
    INHERITANCE_UNKNOWN = loss "inheritance-unknown";
    UNREPORTED_CODE = advisory "unreported-code";
    AUX_KEEPS_ALL = advisory "aux-keeps-all";
    FEATURE_DROPPED = advisory "feature-dropped";
    UNKNOWN_RECORDS = advisory "unknown-records";
    NOT_INJECTED = advisory "not-injected";
    CHAINS_DEEP = advisory "chains-deep";
    UNWIND_REUSED = advisory "unwind-reused";
    STACKS_CUT = advisory "stacks-cut";
    MAP_UNDATED = advisory "map-undated";
    CAPTURE_LATE = advisory "capture-late";
    BUNDLE_REPLACED = advisory "bundle-replaced";
    BUNDLE_STACKS = advisory "bundle-stacks";
    INTERPRETED_CODE = advisory "interpreted-code";
    FILES_UNNEEDED = advisory "files-unneeded";
    LOG_UNUSED = advisory "log-unused";
    RECORD_LIMITED = advisory "record-limited";
}

impl Code {
    const fn loss(name: &'static str) -> Self {
        Self { name, is_advisory: false }
    }

    const fn advisory(name: &'static str) -> Self {
        Self { name, is_advisory: true }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_manual_lists_just_these_warnings() {
        let manual = include_str!("../../docs/reference.md");
        let section =
            manual.split("\n## ").find(|section| section.starts_with("Warnings")).unwrap();
        let rows = section.lines().filter_map(|row| row.strip_prefix("| `")?.split_once("` | "));
        let listed: BTreeSet<_> =
            rows.map(|(code, text)| (code, text.starts_with("Advisory"))).collect();
        assert_eq!(listed, Code::ALL.iter().map(|code| (code.name, code.is_advisory)).collect());
    }
}
