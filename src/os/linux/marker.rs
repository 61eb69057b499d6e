//! How a process tells perf of its dump.

use std::fs::File;
use std::io;

use memmap2::{Mmap, MmapOptions};

/// The mapping of a dump that tells a recording where the dump is.
pub struct Marker {
    _mapping: Mmap,
}

impl Marker {
    pub fn new(dump: &File) -> io::Result<Self> {
        // SAFETY: the mapping is never read.
        unsafe { MmapOptions::new().len(1).map_exec(dump) }
            .map(|mapping| Self { _mapping: mapping })
    }
}
