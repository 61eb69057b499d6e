//! Made-up jitdumps.

use super::{Bytes, Endian, at};

/// ELF machine numbers.
pub mod machine {
    pub const I386: u32 = 3;
    pub const MIPS: u32 = 8;
    pub const PPC64: u32 = 21;
    pub const S390: u32 = 22;
    pub const ARM: u32 = 40;
    pub const X86_64: u32 = 62;
    pub const AARCH64: u32 = 183;
    pub const RISCV: u32 = 243;
    pub const LOONGARCH: u32 = 258;
}

/// Set `endian` and `pid` before adding records; the other fields count when it is written.
#[derive(Clone, Debug)]
pub struct Dump {
    pub endian: Endian,
    pub pid: u32,
    pub machine: u32,
    pub version: u32,
    /// The unused word of the header.
    pub mark: u32,
    pub header_size: usize,
    pub time: u64,
    /// Bit 0 says that times are CPU counter values.
    pub flags: u64,
    /// The code index of the next load. It starts at 0.
    pub next_index: u64,
    pub records: Vec<u8>,
}

impl Dump {
    /// A little-endian x86-64 dump that was opened at `at(0)`.
    pub fn new(pid: u32) -> Self {
        Self {
            endian: Endian::Little,
            pid,
            machine: machine::X86_64,
            version: 1,
            mark: 0,
            header_size: 40,
            time: at(0),
            flags: 0,
            next_index: 0,
            records: Vec::new(),
        }
    }

    /// The same with V8's mark.
    pub fn of_v8(pid: u32) -> Self {
        Self { mark: 0xdead_beef, ..Self::new(pid) }
    }

    pub fn load(
        &mut self,
        time: u64,
        start: u64,
        name: impl AsRef<[u8]>,
        code: &[u8],
    ) -> &mut Self {
        self.load_sized(time, start, code.len() as u64, name, code)
    }

    /// A load of [`super::NOPS`] whose record names this process and thread.
    pub fn load_by(
        &mut self,
        (pid, tid): (u32, u32),
        time: u64,
        start: u64,
        name: &str,
    ) -> &mut Self {
        let ids = self.body().u32(pid).u32(tid).done();
        let record = self.records.len();
        self.load(time, start, name, &super::NOPS).records[record + 16..][..8]
            .copy_from_slice(&ids);
        self
    }

    /// A load whose stated size need not be that of `code`, which may be empty.
    pub fn load_sized(
        &mut self,
        time: u64,
        start: u64,
        size: u64,
        name: impl AsRef<[u8]>,
        code: &[u8],
    ) -> &mut Self {
        let mut body = self.body();
        body.u32(self.pid).u32(self.pid).u64s(&[start, start, size, self.next_index]);
        self.next_index = self.next_index.wrapping_add(1);
        self.raw(0, time, &body.text(name).raw(code).done())
    }

    pub fn moved(&mut self, time: u64, from: u64, to: u64, size: u64, index: u64) -> &mut Self {
        let body =
            self.body().u32(self.pid).u32(self.pid).u64s(&[to, from, to, size, index]).done();
        self.raw(1, time, &body)
    }

    /// The line table of the function at `start`, to be added before its load.
    /// A row is an absolute address, a line and a file.
    pub fn lines<F>(&mut self, time: u64, start: u64, rows: &[(u64, i32, F)]) -> &mut Self
    where
        F: AsRef<[u8]>,
    {
        let rows = rows.iter().map(|(address, line, file)| (*address, *line, 0, file));
        self.lines_with_columns(time, start, &rows.collect::<Vec<_>>())
    }

    /// The same with a column after each line.
    pub fn lines_with_columns<F>(
        &mut self,
        time: u64,
        start: u64,
        rows: &[(u64, i32, u32, F)],
    ) -> &mut Self
    where
        F: AsRef<[u8]>,
    {
        let mut body = self.body();
        body.u64(start).u64(rows.len() as u64);
        for (address, line, column, file) in rows {
            body.u64(*address).u32(line.cast_unsigned()).u32(*column).text(file);
        }
        self.raw(2, time, &body.done())
    }

    /// Changes the size that the record at the file offset `record` states.
    pub fn misstate_size(&mut self, record: usize, by: i32) -> &mut Self {
        let at = record - self.header_size + 4;
        let size = self.endian.u32(&self.records, at).wrapping_add_signed(by);
        let bytes = self.body().u32(size).done();
        self.records[at..at + 4].copy_from_slice(&bytes);
        self
    }

    pub fn close(&mut self, time: u64) -> &mut Self {
        self.raw(3, time, &[])
    }

    /// Unwinding data for the next load, stated as mapped in full.
    pub fn unwinding(&mut self, time: u64, eh_frame: &[u8], eh_frame_hdr: &[u8]) -> &mut Self {
        let size = (eh_frame.len() + eh_frame_hdr.len()) as u64;
        let mut body = self.body();
        body.u64s(&[size, eh_frame_hdr.len() as u64, size]).raw(eh_frame).raw(eh_frame_hdr);
        self.raw(4, time, &body.pad(8).done())
    }

    pub fn body(&self) -> Bytes {
        Bytes::new(self.endian)
    }

    pub fn raw(&mut self, kind: u32, time: u64, body: &[u8]) -> &mut Self {
        let record = self.body().u32(kind).u32(16 + body.len() as u32).u64(time).raw(body).done();
        self.garbage(&record)
    }

    pub fn garbage(&mut self, bytes: &[u8]) -> &mut Self {
        self.records.extend(bytes);
        self
    }

    /// The file offset of the next record.
    pub fn offset(&self) -> usize {
        self.header_size + self.records.len()
    }

    pub fn file_name(&self) -> String {
        format!("jit-{}.dump", self.pid)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut out = self.body();
        out.u32(u32::from_be_bytes(*b"JiTD")).u32(self.version).u32(self.header_size as u32);
        let mut bytes = out
            .u32(self.machine)
            .u32(self.mark)
            .u32(self.pid)
            .u64(self.time)
            .u64(self.flags)
            .done();
        bytes.resize(self.header_size, 0);
        bytes.extend(&self.records);
        bytes
    }
}
