//! jitinject

mod bytes;
mod code;
mod error;
mod format;
mod host;
mod limits;
mod ranges;
mod text;
