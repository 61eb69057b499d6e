//! Reads a recording, and the dumps and maps of its processes.

pub mod clock;
pub mod discovery;
#[cfg(test)]
pub mod examples;
pub mod jit_file;
pub mod recording;
