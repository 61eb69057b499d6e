//! What a run tells its caller. The public fields are those of the JSON report.

use std::path::PathBuf;

use serde::Serialize;

use super::Warning;
use crate::util::{counted, serialize_path};

/// What a run found and did.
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
    /// The JIT functions that samples show, one for each of perf's rows, the hottest first.
    pub sampled_functions: Vec<SampledFunction>,
    /// The lines in which samples were taken, the hottest first.
    pub sampled_lines: Vec<SampledLine>,
    #[serde(skip)]
    pub(crate) hottest: Vec<HotFunction>,
}

impl Report {
    /// Whether JIT code was found and no source was missing, damaged or guessed at.
    /// The command's `--strict` exits with 3 when this is false.
    pub fn is_complete(&self) -> bool {
        self.warnings.iter().all(|warning| warning.advisory)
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
    /// Those of the named ones that have only their function's first line, which is all that is known.
    pub jit_with_first_line: u64,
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

/// One row of `perf report`: a compilation, or with [`by_function`](crate::Options::by_function)
/// all those of a source function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SampledFunction {
    /// As perf shows it with `--no-demangle`.
    pub name: String,
    /// Its source file, if the runtime tells it.
    pub file: Option<String>,
    /// The samples that were taken in its code. A compilation's code includes what is inlined in it.
    pub samples: u64,
    /// The samples that have it on their stack, if the recording has call chains.
    pub samples_on_stack: Option<u64>,
    /// The samples in which it is the nearest JIT frame: its own, and those of the runtime's
    /// builtins, the native code and the kernel that it called.
    pub samples_nearest: u64,
}

/// One line of one source function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SampledLine {
    /// The innermost function, which may have been inlined.
    pub function: String,
    /// The source file.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
    /// The samples that were taken in its code.
    pub samples: u64,
}

/// A row of the summary, by the samples in which it is the nearest JIT frame.
#[derive(Clone, Debug)]
pub(crate) struct HotFunction {
    pub name: String,
    pub samples: u64,
    /// The file, number and samples of its hottest line.
    pub line: Option<(String, u32, u64)>,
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
