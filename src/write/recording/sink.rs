//! Buffered output that knows its length and names itself in errors.

use std::fs::File;
use std::io;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use crate::api::{Error, Result};
use crate::os::BlockingWriter;

/// Large enough to make system calls rare, and small enough to stay in the CPU's cache.
const BUFFER: usize = 128 << 10;

pub struct Sink<'a> {
    out: BufWriter<BlockingWriter<'a>>,
    len: u64,
    path: &'a Path,
    setting: &'a str,
}

impl<'a> Sink<'a> {
    /// `setting` is what sends these bytes somewhere other than `path`.
    pub fn new(file: &'a File, path: &'a Path, setting: &'a str) -> Self {
        Self { out: BufWriter::with_capacity(BUFFER, BlockingWriter(file)), len: 0, path, setting }
    }

    pub fn offset(&self) -> u64 {
        self.len
    }

    /// Runs `write`, and blames this output if it fails.
    #[inline]
    pub fn attempt<T>(&mut self, write: impl FnOnce(&mut Self) -> io::Result<T>) -> Result<T> {
        write(self).map_err(|error| Error::writing(self.path, error, self.setting))
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.attempt(|sink| sink.write_all(bytes))
    }

    pub fn finish(&mut self) -> Result<()> {
        self.attempt(Self::flush)
    }

    /// Finishes, and then replaces the first bytes.
    pub fn finish_with_head(&mut self, head: &[u8]) -> Result<()> {
        self.finish()?;
        self.attempt(|sink| {
            let mut file = sink.out.get_ref().0;
            file.seek(SeekFrom::Start(0))?;
            file.write_all(head)
        })
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.len += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
