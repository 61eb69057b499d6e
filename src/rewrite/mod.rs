//! Writes the output recording: every input record as it was, with the new mappings between them.

mod destination;
mod features;
mod folder;
mod forms;
mod merge;
mod place;
mod refusal;
mod sink;
mod stream;

pub use destination::{Destination, write_small_file};
pub use folder::copy_kernel_files;
pub use refusal::refuse_if_input;

/// The option that sends the output somewhere else.
const OUTPUT_FLAG: &str = "-o";
