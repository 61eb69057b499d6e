//! The jitdump format: its header and records, and how to find the next record after damage.

use super::{Item, RawRow};
use crate::bytes::{Cursor, Endian};

pub const MAGIC: u32 = 0x4A69_5444;
pub const HEADER_SIZE: usize = 40;
/// Set when times are raw CPU counter values.
pub const COUNTER_TIMES: u64 = 1;
/// How much of a file name V8 overwrites, by freeing it before it is written.
pub const OVERWRITTEN_BYTES: usize = 16;
pub const LOAD_NAME_OFFSET: usize = 56;
pub const UNWIND_DATA_OFFSET: usize = 40;

const PREFIX_SIZE: usize = 16;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const CLOSE: u32 = 3;
const UNWIND: u32 = 4;

#[derive(Clone, Copy)]
pub struct Header {
    pub endian: Endian,
    pub version: u32,
    pub size: u32,
    pub machine: u32,
    pub padding: u32,
    pub pid: u32,
    pub time: u64,
    pub flags: u64,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let endian = Endian::of_magic(bytes, MAGIC)?;
        let mut at = Cursor::new(bytes.get(4..)?, endian);
        let (version, size, machine, padding, pid) =
            (at.u32()?, at.u32()?, at.u32()?, at.u32()?, at.u32()?);
        Some(Self {
            endian,
            version,
            size,
            machine,
            padding,
            pid,
            time: at.u64()?,
            flags: at.u64()?,
        })
    }
}

pub struct Record<'data> {
    pub offset: usize,
    pub size: usize,
    pub time: u64,
    pub body: Body<'data>,
}

pub enum Body<'data> {
    Load(Load<'data>),
    Move { from: u64, to: u64, size: u64, index: u64 },
    Lines { address: u64, rows: u64 },
    Unwind { data: &'data [u8], header_size: u64, mapped_size: u64 },
    Close,
    Unknown(u32),
}

pub struct Load<'data> {
    pub pid: u32,
    pub address: u64,
    pub size: u64,
    pub index: u64,
    pub name: &'data [u8],
    /// The code and any padding. Shorter than `size` if the runtime left the code out.
    pub after_name: &'data [u8],
}

pub fn record_at(bytes: &[u8], offset: usize, endian: Endian) -> Option<Record<'_>> {
    let rest = bytes.get(offset..)?;
    let (kind, size) = (endian.u32(rest, 0)?, endian.u32(rest, 4)? as usize);
    let mut at = Cursor::new(rest.get(8..size)?, endian);
    let time = at.u64()?;
    let body = match kind {
        LOAD => {
            let (pid, _tid, vma, code_address) = (at.u32()?, at.u32()?, at.u64()?, at.u64()?);
            let address = if code_address == 0 { vma } else { code_address };
            let (size, index, name) = (at.u64()?, at.u64()?, at.c_string()?);
            Body::Load(Load { pid, address, size, index, name, after_name: at.rest() })
        }
        MOVE => {
            at.take(8)?;
            let (vma, from, code_address) = (at.u64()?, at.u64()?, at.u64()?);
            let to = if code_address == 0 { vma } else { code_address };
            Body::Move { from, to, size: at.u64()?, index: at.u64()? }
        }
        LINES => Body::Lines { address: at.u64()?, rows: at.u64()? },
        CLOSE => Body::Close,
        UNWIND => {
            let (data_size, header_size, mapped_size) = (at.u64()?, at.u64()?, at.u64()?);
            // A false size loses the data but not the framing.
            Body::Unwind {
                data: at.items(data_size, 1).unwrap_or_default(),
                header_size,
                mapped_size,
            }
        }
        unknown => Body::Unknown(unknown),
    };
    Some(Record { offset, size, time, body })
}

pub struct Reader<'data> {
    bytes: &'data [u8],
    endian: Endian,
    at: usize,
    last_time: Option<u64>,
}

impl<'data> Reader<'data> {
    pub fn new(bytes: &'data [u8], header: &Header) -> Self {
        let mut reader = Self { bytes, endian: header.endian, at: HEADER_SIZE, last_time: None };
        let stated = header.size as usize;
        let is_false = !reader.is_boundary(stated) && reader.is_boundary(HEADER_SIZE);
        if (HEADER_SIZE..=bytes.len()).contains(&stated) && !is_false {
            reader.at = stated;
        }
        reader
    }

    /// Where the next record starts.
    pub fn offset(&self) -> usize {
        self.at
    }

    fn record_at(&self, offset: usize) -> Option<Record<'data>> {
        record_at(self.bytes, offset, self.endian)
    }

    /// Whether the file ends at `offset` or goes on with a known record, after any unknown ones.
    fn is_boundary(&self, mut offset: usize) -> bool {
        for _ in 0..16 {
            match self.record_at(offset) {
                Some(Record { body: Body::Unknown(_), size, .. }) => offset += size,
                Some(_) => return true,
                None => return offset == self.bytes.len(),
            }
        }
        true
    }

    /// Whether a record at `offset` is too well formed to be chance bytes.
    fn is_convincing(&self, offset: usize) -> bool {
        const DAYS: u64 = 1 << 48;
        let is_known = self.endian.u32(self.bytes, offset).is_some_and(|kind| kind <= UNWIND);
        let Some(record) = is_known.then(|| self.record_at(offset)).flatten() else {
            return false;
        };
        let is_consistent = match &record.body {
            Body::Load(load) if load.after_name.len() < 8 && load.size >= 8 => {
                !load.name.is_empty()
                    && load.size < 1 << 32
                    && self.is_boundary(offset + record.size)
            }
            Body::Load(load) => load.size > 0 && load.padding().is_some_and(|padding| padding < 64),
            Body::Move { to, size, .. } => record.size == 64 && *to != 0 && *size < 1 << 32,
            Body::Lines { address, .. } => {
                let first_row = self.endian.u64(self.bytes, offset + 32);
                *address != 0
                    && record.size > 48
                    && first_row.is_some_and(|row| is_near(row, *address))
            }
            Body::Unwind { data, header_size, .. } => {
                !data.is_empty()
                    && record.size - data.len() < 104
                    && *header_size <= data.len() as u64
            }
            Body::Close => record.size == PREFIX_SIZE && offset + record.size == self.bytes.len(),
            Body::Unknown(_) => false,
        };
        is_consistent && self.last_time.is_none_or(|last| last.abs_diff(record.time) < DAYS)
    }

    /// A record that was torn, or whose size is false, swallows the start of a later one.
    fn may_swallow_another(&self, record: &Record) -> bool {
        let is_loose = match &record.body {
            Body::Load(load) => load.padding().is_none_or(|padding| padding >= 64),
            Body::Unwind { data, .. } => record.size - data.len() >= 104,
            Body::Lines { .. } => false,
            Body::Move { .. } | Body::Close => record.size > 64,
            Body::Unknown(kind) => *kind > 0xffff,
        };
        let end = record.offset + record.size;
        is_loose || end != self.bytes.len() && !self.is_convincing(end)
    }
}

impl<'data> Iterator for Reader<'data> {
    type Item = Item<Record<'data>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (offset, len) = (self.at, self.bytes.len());
        if offset >= len {
            return None;
        }
        let is_credible = |record: &Record| match record.body {
            Body::Unknown(kind) => kind <= 0xff || self.is_boundary(offset + record.size),
            // The tail of a torn record can pass for a load, but not for one of a sane size.
            Body::Load(ref load) => load.size < 1 << 32 || self.is_boundary(offset + record.size),
            _ => true,
        };
        let record = self.record_at(offset).filter(is_credible);
        let search_end = match &record {
            Some(record) if self.may_swallow_another(record) => offset + record.size,
            Some(_) => offset,
            None => len,
        };
        if let Some(next) = (offset + 1..search_end).find(|&at| self.is_convincing(at)) {
            self.at = next;
            return Some(Item::Damage { offset, len: next - offset });
        }
        let Some(record) = record else {
            self.at = len;
            return Some(Item::Cut { offset, len: len - offset });
        };
        self.at += record.size;
        if matches!(record.body, Body::Load(_)) && record.time != 0 {
            self.last_time = Some(record.time);
        }
        Some(Item::Record(record))
    }
}

impl<'data> Load<'data> {
    /// Padding belongs after the code, but some writers put zeros before it.
    pub fn code(&self) -> Option<&'data [u8]> {
        let padding = self.padding()? as usize;
        let (size, is_zero) =
            (self.size as usize, |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0));
        let leads = padding < 64
            && is_zero(&self.after_name[..padding])
            && !is_zero(&self.after_name[size..]);
        Some(if leads { &self.after_name[padding..] } else { &self.after_name[..size] })
    }

    /// How many bytes follow the code, if the code is there.
    pub fn padding(&self) -> Option<u64> {
        (self.after_name.len() as u64).checked_sub(self.size)
    }
}

fn is_near(row: u64, code: u64) -> bool {
    row.abs_diff(code) < 1 << 24
}

/// Visits the rows of the line record at `offset`. `None` if it holds fewer than it claims.
pub fn each_row<'data>(
    bytes: &'data [u8],
    offset: usize,
    endian: Endian,
    mut visit: impl FnMut(RawRow<'data>),
) -> Option<()> {
    const SAME_FILE: &[u8] = b"\xff";
    let record = bytes.get(offset..)?;
    let mut at = Cursor::new(record.get(PREFIX_SIZE..endian.u32(record, 4)? as usize)?, endian);
    let (code, count) = (at.u64()?, at.u64()?);
    let mut file: &[u8] = b"";
    for remaining in (0..count).rev() {
        let (address, line, _discriminator) = (at.u64()?, at.u32()? as i32, at.u32()?);
        let rest = at.rest();
        let is_repeat =
            !file.is_empty() && rest.get(file.len()) == Some(&0) && rest.starts_with(file);
        let len =
            if is_repeat { file.len() } else { file_name_len(rest, code, remaining == 0, endian)? };
        let name = &at.take(len + 1)?[..len];
        if name != SAME_FILE {
            file = name;
        }
        visit(RawRow { address, line, file });
    }
    Some(())
}

/// A NUL among a name's overwritten bytes ends it only if a row, or mere padding, follows.
fn file_name_len(rest: &[u8], code: u64, is_last: bool, endian: Endian) -> Option<usize> {
    let ends_name = |&nul: &usize| match is_last {
        true => rest[nul..].iter().all(|&byte| byte == 0),
        false => endian.u64(rest, nul + 1).is_some_and(|next| is_near(next, code)),
    };
    let first = memchr::memchr(0, rest)?;
    let is_text = first > 0 && rest[..first].iter().all(|byte| matches!(byte, b' '..=b'~'));
    let may_be_pointer = rest.get(6..8) == Some(&[0, 0]) && rest.ends_with(&[0]);
    let looks_whole = is_text && !may_be_pointer;
    // After the last row, a few stray bytes are padding that was never cleared.
    if first >= OVERWRITTEN_BYTES
        || ends_name(&first)
        || is_last && looks_whole && rest.len() - first <= 8
    {
        return Some(first);
    }
    let mut nuls = memchr::memchr_iter(0, rest);
    let found = nuls.find(|nul| *nul >= OVERWRITTEN_BYTES || ends_name(nul));
    Some(found.filter(ends_name).unwrap_or(first))
}

/// Appends jitdump records in this host's byte order.
pub struct Writer {
    pub bytes: Vec<u8>,
    pid: u32,
}

impl Writer {
    pub fn new(machine: u16, pid: u32, time: u64) -> Self {
        let mut writer = Self { bytes: Vec::new(), pid };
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

    /// `load.after_name` is the code, or empty.
    pub fn load(&mut self, time: u64, load: &Load) {
        let size = LOAD_NAME_OFFSET + load.name.len() + 1 + load.after_name.len();
        self.put(&[LOAD, size as u32], &[time]);
        self.put(&[self.pid, self.pid], &[load.address, load.address, load.size, load.index]);
        self.bytes.extend(load.name.iter().chain(&[0]).chain(load.after_name));
    }

    pub fn close(&mut self, time: u64) {
        self.put(&[CLOSE, PREFIX_SIZE as u32], &[time]);
    }
}
