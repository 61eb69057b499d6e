//! What the program can be asked to do, each made of the phases below. Nothing here prints.

mod analysis;
#[cfg(feature = "cli")]
pub mod bundle;
#[cfg(feature = "cli")]
pub mod capture;
#[cfg(any(feature = "cli", fuzzing))]
pub mod flamegraph;
pub mod inject;
#[cfg(any(feature = "cli", fuzzing))]
pub mod inspect;
mod kept_scripts;
#[cfg(feature = "cli")]
pub mod record;
pub mod report;
