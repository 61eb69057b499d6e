//! Writes the output recording: every input record as it was, with the new mappings between them.

mod destination;
mod features;
mod folder;
mod forms;
mod merge;

mod sink;
mod stream;

pub use destination::{Destination, write_small_file};
pub use folder::copy_kernel_files;
