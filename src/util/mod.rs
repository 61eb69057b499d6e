//! Parts that know nothing of perf or of JITs.

pub mod bytes;
pub mod json;
pub mod limits;
pub mod line_fit;
mod progress;
mod ranges;
mod text;

pub use bytes::{Cursor, Endian, pad, slice, until_nul};
pub use progress::Progress;
pub use ranges::*;
pub use text::*;
