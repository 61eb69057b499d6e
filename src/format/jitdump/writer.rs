//! Writes a jitdump, for `capture`.

use super::{CLOSE, HEADER_SIZE, LINES, LOAD, LOAD_NAME_OFFSET, Load, MAGIC, PREFIX_SIZE};
use crate::util::Endian;

/// Appends jitdump records in this host's byte order.
pub struct Writer {
    pub bytes: Vec<u8>,
}

impl Writer {
    pub fn new(machine: u16, pid: u32, time: u64) -> Self {
        let mut writer = Self { bytes: Vec::new() };
        writer.put(&[MAGIC, 1, HEADER_SIZE as u32, machine.into(), 0, pid], &[time, 0]);
        writer
    }

    fn put(&mut self, narrow: &[u32], wide: &[u64]) {
        narrow.iter().for_each(|&value| Endian::NATIVE.put_u32(&mut self.bytes, value));
        wide.iter().for_each(|&value| Endian::NATIVE.put_u64(&mut self.bytes, value));
    }

    /// Gives all of the next load at `address` one line.
    pub fn line(&mut self, time: u64, address: u64, file: &[u8], line: i32) {
        self.put(&[LINES, 49 + file.len() as u32], &[time, address, 1, address]);
        self.put(&[line as u32, 0], &[]);
        self.bytes.extend(file.iter().chain(&[0]));
    }

    /// Says that the next load at `address` has no lines.
    pub fn no_lines(&mut self, time: u64, address: u64) {
        self.put(&[LINES, 32], &[time, address, 0]);
    }

    /// `load.after_name` is the code, or empty.
    pub fn load(&mut self, time: u64, load: &Load) {
        let size = LOAD_NAME_OFFSET + load.name.len() + 1 + load.after_name.len();
        self.put(&[LOAD, size as u32], &[time]);
        self.put(&[load.pid, load.tid], &[load.address, load.address, load.size, load.index]);
        self.bytes.extend(load.name.iter().chain(&[0]).chain(load.after_name));
    }

    pub fn close(&mut self, time: u64) {
        self.put(&[CLOSE, PREFIX_SIZE as u32], &[time]);
    }
}
