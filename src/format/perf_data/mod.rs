//! perf.data in file and pipe form, and the record streams of the directory form.

mod compression;
mod edit;
mod event;
pub mod feature;
mod header;
mod record;
mod sample;
pub mod side_band;
pub mod write;

pub use compression::{Compressor, Decompressor};
pub use edit::{SampleEdit, drop_stack_copies};
pub use event::{Event, Events};
pub use header::Header;
pub use record::{Record, kind, record_at};
pub use sample::{Evidence, Sample, context};

/// The most frames that the kernel records, and that perf shows, unless they are told otherwise.
pub const DEFAULT_MAX_STACK: usize = 127;

/// Something in a recording that cannot be read.
#[derive(Clone, Debug)]
pub struct Damage {
    pub offset: u64,
    pub cause: String,
    /// The bytes are sound but past one of our limits.
    pub is_over_limit: bool,
}

impl Damage {
    pub fn new(offset: usize, cause: impl Into<String>) -> Self {
        Self { offset: offset as u64, cause: cause.into(), is_over_limit: false }
    }

    pub fn too_short(offset: usize, record: &Record) -> Self {
        Self::new(offset, format!("a record of type {} is too short for its fields", record.kind))
    }

    pub fn over_limit(offset: usize, cause: impl Into<String>) -> Self {
        Self { is_over_limit: true, ..Self::new(offset, cause) }
    }
}
