//! Makes stock `perf` show JIT-compiled code by name and line.
//!
//! [`inject`] reads a recording with the jitdumps, perf maps and OProfile dumps of its processes,
//! writes ELF files for their functions, and writes a copy of the recording that maps those files.
//! It prints nothing. What it found, repaired and lost is in the [`Report`].
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let results = scratch.path();
//! let mut options = jitinject::Options::new("testdata/perf.data");
//! options.output = Some(results.join("perf.data.jitted"));
//! options.elf_dir = Some(results.join("elfs"));
//!
//! let report = jitinject::inject(&options)?;
//! assert!(report.is_complete(), "{:?}", report.warnings);
//! assert!(report.samples.jit_named > 0 && report.samples.jit_unnamed == 0);
//! # Ok(())
//! # }
//! ```
//!
//! Inputs are memory-mapped. So that one that shrinks gives an error and no crash, the first call
//! installs a SIGBUS handler, which hands any other fault back to the previous one.

mod advice;
mod buildid_cache;
mod bundle;
mod bytes;
mod capture;
#[doc(hidden)]
pub mod cli;
mod code;
mod elf;
mod error;
mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host;
mod inject;
mod inspect;
mod json;
mod limits;
mod listing;
mod mappings;
mod options;
mod plan;
mod ranges;
mod recording;
mod report;
mod rewrite;
mod sources;
mod store;
mod target;
mod text;
mod timeline;
mod verdict;

pub use error::{Error, ErrorKind};
pub use inject::inject;
pub use options::Options;
pub use report::{Counts, Repair, Report, Samples, SourceReport, Unnamed, Warning};
