//! Reads a recording, and the dumps and maps of its processes.

pub mod clock;
pub mod discovery;
pub mod jit_file;
pub mod recording;
