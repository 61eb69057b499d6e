//! All that is released: the settings of a run, its report, its errors and their codes.

mod codes;
mod diagnostic;
mod options;
mod report;

pub use codes::{Code, ErrorKind};
pub use diagnostic::{Error, Result, Warning};
pub use options::{Options, setting};
pub use report::*;
