//! What a run tells its caller. The public fields are those of the JSON report.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use crate::host::Access;
use crate::text::{counted, serialize_path};

/// The verdict on a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The functions that the sources gave, whether or not they were written. Moves add none.
    pub functions: u64,
    /// The ELF files that were written.
    pub elf_files: u64,
    /// What became of the samples.
    pub samples: Samples,
    /// Each dump and map that was used.
    pub sources: Vec<SourceReport>,
    /// Each loss and guess.
    pub warnings: Vec<Warning>,
    /// Decisions that cost nothing, for `-v`.
    #[serde(skip)]
    pub(crate) notes: Vec<String>,
    #[serde(skip)]
    pub(crate) phases: Vec<(&'static str, Duration)>,
    /// The recording's permissions, which bound those of a saved report.
    #[serde(skip)]
    pub(crate) access: Access,
}

impl Report {
    /// Whether JIT code was found and no source was missing, damaged or guessed at.
    /// The command's `--strict` exits with 3 when this is false.
    pub fn is_complete(&self) -> bool {
        !self.warnings.iter().any(|warning| warning.is_strict)
    }
}

/// Samples, counted by the address at which each was taken.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Samples {
    /// All samples in the recording.
    pub total: u64,
    /// Those in JIT code that have a name.
    pub jit_named: u64,
    /// Those of the named ones that also have a file and line.
    pub jit_with_line: u64,
    /// Those in executable anonymous memory that have no name.
    pub jit_unnamed: u64,
    /// Why those have none.
    pub unnamed: Unnamed,
}

/// The unnamed samples by cause.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Unnamed {
    /// Their process has no dump or map.
    pub no_source: u64,
    /// Their process's dump is empty, cut short or damaged.
    pub source_damaged: u64,
    /// The runtime never reported code at their address.
    pub never_reported: u64,
    /// Several functions held their address, and the times cannot tell which ran.
    pub ambiguous: u64,
}

impl Unnamed {
    /// Each cause that cost samples, with their number.
    pub(crate) fn causes(&self) -> impl Iterator<Item = (u64, &'static str)> {
        let causes = [
            (self.no_source, "the process has no dump or map"),
            (self.source_damaged, "the dump is empty, cut short or damaged"),
            (self.never_reported, "the runtime never reported the address"),
            (self.ambiguous, "several functions held the address"),
        ];
        causes.into_iter().filter(|(count, _)| *count > 0)
    }
}

/// One dump or map.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SourceReport {
    /// Where it was found.
    #[serde(serialize_with = "serialize_path")]
    pub path: PathBuf,
    /// `jitdump`, `perf-map` or `oprofile`.
    pub kind: &'static str,
    /// Its process, as the recording numbers it.
    pub pid: u32,
    /// What it holds.
    pub counts: Counts,
    /// The faults in it that were mended.
    pub repairs: Vec<Repair>,
}

/// The whole records in a dump or map.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Loads, or a map's entries.
    pub functions: u64,
    /// Moves of a function to another address.
    pub moves: u64,
    /// Unloads of a function.
    pub unloads: u64,
    /// Line records.
    pub line_tables: u64,
    /// Unwinding records.
    pub unwind_tables: u64,
}

impl Counts {
    /// Such as "3 functions, 1 move".
    pub(crate) fn in_words(&self) -> String {
        let others = [
            (self.moves, "move"),
            (self.unloads, "unload"),
            (self.line_tables, "line table"),
            (self.unwind_tables, "unwinding record"),
        ];
        let others = others.into_iter().filter(|(count, _)| *count > 0);
        let all = [(self.functions, "function")].into_iter().chain(others);
        all.map(|(count, noun)| counted(count, noun)).collect::<Vec<_>>().join(", ")
    }
}

/// One kind of fault that was mended without loss.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// A stable name for the kind.
    pub code: &'static str,
    /// How often it occurred.
    pub count: u64,
    /// What was done. The wording can change.
    pub message: String,
}

/// A loss or a guess.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name for the kind.
    pub code: &'static str,
    /// What happened, how much it cost, and the next step. The wording can change.
    pub message: String,
    #[serde(skip)]
    is_strict: bool,
}

impl Warning {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        let is_advisory = matches!(
            code,
            Code::UnreportedCode | Code::AuxKeepsAll | Code::FeatureDropped | Code::UnknownRecords
        );
        Self { code: code.name(), message: message.into(), is_strict: !is_advisory }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::enum_variant_names, reason = "in the variants, code means instructions")]
pub enum Code {
    /// Nothing was found to inject.
    NoJitCode,
    /// A process ran JIT code but has no dump or map.
    NoSource,
    /// The recording has a marker for a dump that was not found.
    DumpMissing,
    DumpEmpty,
    DumpTruncated,
    DumpDamaged,
    /// A dump from another run was refused.
    DumpStale,
    MapStale,
    MapBadLines,
    MapOverlap,
    SourceUnreadable,
    /// Another user's file in a world-writable folder was refused.
    SourceUntrusted,
    /// A file with another PID was matched to a process by its addresses alone.
    SourceGuessed,
    OverLimit,
    LinesLost,
    UnwindLost,
    ClockEstimated,
    /// OProfile's whole seconds leave samples in doubt.
    ClockCoarse,
    /// Samples or loads have no usable times, so reused addresses have no names.
    NoTimes,
    RecordingTruncated,
    /// An ELF that an already injected recording maps is gone.
    ElfMissing,
    /// `capture` could not read some code.
    CodeUnread,
    /// Over 5% of the JIT samples lie in code that no source reports. Advisory.
    UnreportedCode,
    /// `--only-sampled` kept every function. Advisory.
    AuxKeepsAll,
    /// Pipe form cannot carry a feature section. Advisory.
    FeatureDropped,
    /// Records or sample fields are newer than we know, and were copied unread. Advisory.
    UnknownRecords,
}

impl Code {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoJitCode => "no-jit-code",
            Self::NoSource => "no-source",
            Self::DumpMissing => "dump-missing",
            Self::DumpEmpty => "dump-empty",
            Self::DumpTruncated => "dump-truncated",
            Self::DumpDamaged => "dump-damaged",
            Self::DumpStale => "dump-stale",
            Self::MapStale => "map-stale",
            Self::MapBadLines => "map-bad-lines",
            Self::MapOverlap => "map-overlap",
            Self::SourceUnreadable => "source-unreadable",
            Self::SourceUntrusted => "source-untrusted",
            Self::SourceGuessed => "source-guessed",
            Self::OverLimit => "over-limit",
            Self::LinesLost => "lines-lost",
            Self::UnwindLost => "unwind-lost",
            Self::ClockEstimated => "clock-estimated",
            Self::ClockCoarse => "clock-coarse",
            Self::NoTimes => "no-times",
            Self::RecordingTruncated => "recording-truncated",
            Self::ElfMissing => "elf-missing",
            Self::CodeUnread => "code-unread",
            Self::UnreportedCode => "unreported-code",
            Self::AuxKeepsAll => "aux-keeps-all",
            Self::FeatureDropped => "feature-dropped",
            Self::UnknownRecords => "unknown-records",
        }
    }
}
