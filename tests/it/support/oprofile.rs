//! Made-up dumps of an OProfile agent. Times are whole seconds of wall-clock time.

use super::{Bytes, Endian};

#[derive(Clone, Debug)]
pub struct OprofileDump {
    endian: Endian,
    pointer_size: usize,
    bytes: Vec<u8>,
}

impl OprofileDump {
    pub fn new(seconds: u64) -> Self {
        Self::with(Endian::Little, 8, "elf64-x86-64", seconds)
    }

    /// 64-bit fields are aligned to 8 whatever `pointer_size` is, as on arm but not on i386.
    pub fn with(endian: Endian, pointer_size: usize, bfd_target: &str, seconds: u64) -> Self {
        let target = Bytes::new(endian).text(bfd_target).pad(8).done();
        let mut header = Bytes::new(endian);
        header.u32(0x4F74_496A).u32(1).u32(32 + target.len() as u32).u32(0).u32(0).pad(8);
        Self { endian, pointer_size, bytes: header.u64(seconds).raw(target).done() }
    }

    pub fn load(&mut self, seconds: u64, start: u64, name: &str, code: &[u8]) -> &mut Self {
        let mut body = Bytes::new(self.endian);
        body.u64(start).u64(start).u32(code.len() as u32).pad(8).text(name).raw(code);
        self.raw(0, seconds, &body.done())
    }

    pub fn load_without_code(
        &mut self,
        seconds: u64,
        start: u64,
        name: &str,
        size: u32,
    ) -> &mut Self {
        let body = Bytes::new(self.endian).u64(start).u64(0).u32(size).pad(8).text(name).done();
        self.raw(0, seconds, &body)
    }

    pub fn unload(&mut self, seconds: u64, start: u64) -> &mut Self {
        self.raw(1, seconds, &Bytes::new(self.endian).u64(start).done())
    }

    pub fn close(&mut self, seconds: u64) -> &mut Self {
        self.raw(2, seconds, &[])
    }

    /// The line table of the function at `start`, to be added after its load.
    /// A row is an absolute address, a line and a file.
    pub fn lines(&mut self, seconds: u64, start: u64, rows: &[(u64, u32, &str)]) -> &mut Self {
        let mut body = Bytes::new(self.endian);
        body.u64(start).u32(rows.len() as u32).pad(8);
        for (address, line, file) in rows {
            body.integer(*address, self.pointer_size).u32(*line).text(file);
        }
        self.raw(3, seconds, &body.done())
    }

    pub fn raw(&mut self, kind: u32, seconds: u64, body: &[u8]) -> &mut Self {
        let size = 16 + body.len().next_multiple_of(8) as u32;
        let mut record = Bytes::new(self.endian);
        self.bytes.extend(record.u32(kind).u32(size).u64(seconds).raw(body).pad(8).done());
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.bytes.clone()
    }
}
