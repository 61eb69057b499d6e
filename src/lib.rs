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

// Some parts of the lower layers serve only the command line.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod api;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod command;
mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod model;
mod os;
mod read;
mod resolve;
mod runtime;
mod util;
mod write;

pub use api::{
    Counts, Error, ErrorKind, Options, Repair, Report, SampledFunction, SampledLine, Samples,
    SourceReport, Unnamed, Warning,
};
pub use command::inject::inject;
