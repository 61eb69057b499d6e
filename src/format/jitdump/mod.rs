//! The jitdump format: its header and records.

mod inline_tree;
mod reader;
mod rows;
mod writer;

pub use inline_tree::{InlineTree, Siblings, TreeError, has_tree};
pub use reader::Reader;
pub use rows::Rows;
pub use writer::Writer;

use crate::util::{Cursor, Endian};

pub const MAGIC: u32 = 0x4A69_5444;
pub const HEADER_SIZE: usize = 40;
/// Set when times are raw CPU counter values.
pub const COUNTER_TIMES: u64 = 1;
/// How much of a file name the allocator overwrites, if it is freed before it is written.
pub const OVERWRITTEN_BYTES: usize = 16;
/// Fills the header's unused word in the dumps that `capture` writes. There a line record comes
/// before each load, with or without rows, and is dated when the function was last known to be absent.
pub const CAPTURE_MARK: u32 = u32::from_le_bytes(*b"jinj");
pub const LOAD_NAME_OFFSET: usize = 56;
pub const UNWIND_DATA_OFFSET: usize = 40;
pub const PREFIX_SIZE: usize = 16;

const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const CLOSE: u32 = 3;
/// The highest kind that is known.
pub const UNWIND: u32 = 4;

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
        let version = at.u32()?;
        let size = at.u32()?;
        let machine = at.u32()?;
        let padding = at.u32()?;
        let pid = at.u32()?;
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
    Move(Move),
    Lines { address: u64, rows: u64 },
    Unwind { data: &'data [u8], header_size: u64, mapped_size: u64 },
    Close,
    Unknown(u32),
}

pub struct Move {
    pub pid: u32,
    pub tid: u32,
    pub from: u64,
    pub to: u64,
    pub size: u64,
    pub index: u64,
}

pub struct Load<'data> {
    pub pid: u32,
    pub tid: u32,
    pub address: u64,
    pub size: u64,
    pub index: u64,
    pub name: &'data [u8],
    /// The code and any padding. Shorter than `size` if the runtime left the code out.
    pub after_name: &'data [u8],
}

/// Padding belongs after a load's code, but some writers put zeros before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Padding {
    BeforeCode,
    AfterCode,
}

#[inline]
pub fn record_at(bytes: &[u8], offset: usize, endian: Endian) -> Option<Record<'_>> {
    record_of_size(bytes, offset, stated_size(bytes, offset, endian)?, endian)
}

/// The size in a record's prefix. That of a [`Record`] differs where its rows prove this false.
pub fn stated_size(bytes: &[u8], offset: usize, endian: Endian) -> Option<usize> {
    Some(endian.u32(bytes.get(offset..)?, 4)? as usize)
}

#[inline]
fn record_of_size(bytes: &[u8], offset: usize, size: usize, endian: Endian) -> Option<Record<'_>> {
    let rest = bytes.get(offset..)?;
    let kind = endian.u32(rest, 0)?;
    let mut at = Cursor::new(rest.get(8..size)?, endian);
    let time = at.u64()?;
    let body = match kind {
        LOAD => {
            let pid = at.u32()?;
            let tid = at.u32()?;
            let vma = at.u64()?;
            let code_address = at.u64()?;
            let address = if code_address == 0 { vma } else { code_address };
            let size = at.u64()?;
            let index = at.u64()?;
            let name = at.c_string()?;
            Body::Load(Load { pid, tid, address, size, index, name, after_name: at.rest() })
        }
        MOVE => {
            let pid = at.u32()?;
            let tid = at.u32()?;
            let vma = at.u64()?;
            let from = at.u64()?;
            let code_address = at.u64()?;
            let to = if code_address == 0 { vma } else { code_address };
            Body::Move(Move { pid, tid, from, to, size: at.u64()?, index: at.u64()? })
        }
        LINES => Body::Lines { address: at.u64()?, rows: at.u64()? },
        CLOSE => Body::Close,
        UNWIND => {
            let data_size = at.u64()?;
            let header_size = at.u64()?;
            let mapped_size = at.u64()?;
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

impl<'data> Load<'data> {
    /// `usual` decides where the bytes do not show which side the padding is on.
    pub fn code(&self, usual: Padding) -> Option<&'data [u8]> {
        let padding = self.padding()? as usize;
        Some(match self.padded_side().unwrap_or(usual) {
            Padding::BeforeCode => &self.after_name[padding..],
            Padding::AfterCode => &self.after_name[..self.size as usize],
        })
    }

    /// `None` if there are enough zeros at both ends, as when code ends in a short forward jump.
    pub fn padded_side(&self) -> Option<Padding> {
        let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        match self.padding() {
            Some(padding @ 1..64) if is_zero(&self.after_name[..padding as usize]) => {
                (!is_zero(&self.after_name[self.size as usize..])).then_some(Padding::BeforeCode)
            }
            _ => Some(Padding::AfterCode),
        }
    }

    /// How many bytes are not code, if the code is there.
    pub fn padding(&self) -> Option<u64> {
        (self.after_name.len() as u64).checked_sub(self.size)
    }
}

fn is_near(row: u64, code: u64) -> bool {
    row.abs_diff(code) < 1 << 24
}
