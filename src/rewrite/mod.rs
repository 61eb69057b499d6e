//! Writes the output recording: every input record as it was, with the new mappings between them.

mod destination;
mod features;
mod folder;
mod forms;
mod merge;
mod place;
mod refusal;
mod sink;

pub use destination::{Destination, write_small_file};
pub use refusal::refuse_if_input;

/// The option that sends the output somewhere else.
const OUTPUT_FLAG: &str = "-o";
