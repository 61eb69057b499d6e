//! The dumps that OProfile's libopagent writes. Their times are whole seconds of wall-clock time.

use super::{Item, RawRow};
use crate::util::{Cursor, Endian, until_nul};

pub const MAGIC: u32 = 0x4F74_496A;
pub const LOAD_NAME_OFFSET: usize = 40;

pub struct Header<'data> {
    pub endian: Endian,
    pub version: u32,
    pub size: usize,
    pub seconds: u64,
    /// A BFD target name, such as `elf64-x86-64`.
    pub target: &'data [u8],
}

impl<'data> Header<'data> {
    pub fn parse(bytes: &'data [u8]) -> Option<Self> {
        let endian = Endian::of_magic(bytes, MAGIC)?;
        let size = endian.u32(bytes, 8)? as usize;
        let header = bytes.get(..size)?;
        // i386 aligns 64-bit fields to 4 bytes, so its header has no gap before the time.
        let time_at = if header.get(28..)?.starts_with(b"elf") { 20 } else { 24 };
        let seconds = endian.u64(header, time_at)?;
        let target = until_nul(header.get(time_at + 8..)?);
        Some(Self { endian, version: endian.u32(header, 4)?, size, seconds, target })
    }
}

pub struct Record<'data> {
    pub offset: usize,
    pub size: usize,
    pub seconds: u64,
    pub body: Body<'data>,
}

pub enum Body<'data> {
    Load {
        address: u64,
        size: u32,
        name: &'data [u8],
        has_code: bool,
    },
    Unload {
        address: u64,
    },
    Close,
    /// Follows its load.
    Lines {
        address: u64,
        rows: u32,
    },
    Unknown(u32),
}

fn record_at(bytes: &[u8], offset: usize, endian: Endian) -> Option<Record<'_>> {
    let rest = bytes.get(offset..)?;
    let kind = endian.u32(rest, 0)?;
    let size = endian.u32(rest, 4)? as usize;
    let mut at = Cursor::new(rest.get(8..size)?, endian);
    let seconds = at.u64()?;
    let body = match kind {
        0 => {
            let address = at.u64()?;
            let code_address = at.u64()?;
            let size = at.u32()?;
            let _padding = at.u32()?;
            let name = at.c_string()?;
            Body::Load {
                address,
                size,
                name,
                has_code: code_address != 0 && at.rest().len() >= size as usize,
            }
        }
        1 => Body::Unload { address: at.u64()? },
        2 => Body::Close,
        3 => Body::Lines { address: at.u64()?, rows: at.u32()? },
        unknown => Body::Unknown(unknown),
    };
    Some(Record { offset, size, seconds, body })
}

pub struct Reader<'data> {
    bytes: &'data [u8],
    endian: Endian,
    at: usize,
    last_seconds: u64,
}

impl<'data> Reader<'data> {
    pub fn new(bytes: &'data [u8], header: &Header) -> Self {
        Self { bytes, endian: header.endian, at: header.size, last_seconds: header.seconds }
    }

    /// Whether what starts at `offset` bears a time of this run, which chance bytes do not.
    fn is_dated(&self, offset: usize) -> bool {
        const MONTHS: u64 = 1 << 24;
        let seconds = self.endian.u64(self.bytes, offset + 8);
        seconds.is_some_and(|seconds| seconds != 0 && seconds.abs_diff(self.last_seconds) < MONTHS)
    }

    fn is_convincing(&self, offset: usize) -> bool {
        let record = self.is_dated(offset).then(|| record_at(self.bytes, offset, self.endian));
        record.flatten().is_some_and(|record| record.is_tight())
    }
}

impl Record<'_> {
    /// Whether its size leaves no room for another record after its contents.
    fn is_tight(&self) -> bool {
        let used = match self.body {
            Body::Load { size, name, has_code, .. } => {
                LOAD_NAME_OFFSET + name.len() + 1 + if has_code { size as usize } else { 0 }
            }
            Body::Unload { .. } => 24,
            Body::Close => 16,
            Body::Lines { rows, .. } => return rows as usize <= self.size / 9,
            Body::Unknown(_) => return false,
        };
        self.size - used < 16
    }
}

impl<'data> Iterator for Reader<'data> {
    type Item = Item<Record<'data>>;

    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.at;
        let len = self.bytes.len();
        if offset >= len {
            return None;
        }
        let record = record_at(self.bytes, offset, self.endian)
            .filter(|record| !matches!(record.body, Body::Unknown(_)) || self.is_dated(offset));
        // A torn record, or one whose size is false, swallows the start of a later one.
        let search_end =
            match record.as_ref().map(|record| (record.is_tight(), offset + record.size)) {
                Some((true, end)) if end == len || self.is_dated(end) => offset,
                Some((_, end)) => end,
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
        if self.is_dated(offset) || self.last_seconds == 0 {
            self.last_seconds = record.seconds;
        }
        Some(Item::Record(record))
    }
}

/// Visits the rows of the line record at `offset`. `None` if it holds fewer than it claims.
pub fn each_row<'data>(
    bytes: &'data [u8],
    offset: usize,
    endian: Endian,
    is_64: bool,
    mut visit: impl FnMut(RawRow<'data>),
) -> Option<()> {
    let record = bytes.get(offset..)?;
    let mut at = Cursor::new(record.get(32..endian.u32(record, 4)? as usize)?, endian);
    for _ in 0..endian.u32(record, 24)? {
        let address = if is_64 { at.u64()? } else { at.u32()?.into() };
        visit(RawRow { address, line: at.u32()? as i32, column: 0, file: at.c_string()? });
    }
    Some(())
}

/// The PID in the file name `PID.dump`.
pub fn pid_in_name(name: &[u8]) -> Option<u32> {
    str::from_utf8(name.strip_suffix(b".dump")?).ok()?.parse().ok()
}
