//! Reads a recording, and the dumps, maps and binaries of its processes.

pub mod binaries;
pub mod clock;
pub mod discovery;
pub mod jit_file;
pub mod recording;
pub mod v8_log;
