//! Writes the output recording: the input's records, with the new mappings between them. Samples
//! stay as they were, unless a [`Rewriter`] changes them.

mod destination;
mod features;
mod folder;
mod forms;
mod merge;
mod rewrite;
mod sink;
mod stream;

pub use destination::{Destination, spool_rewritten, write_small_file};
pub use folder::copy_kernel_files;
pub use rewrite::Rewriter;
