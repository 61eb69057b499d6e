//! The format-neutral model of code: what every kind of source is read into.

use std::ops::Range;

pub type FunctionId = u32;

/// One piece of compiled code at one address. Its bytes stay in the source's mapped file, and it
/// holds only offsets, because there can be millions.
#[derive(Clone, Copy, Default)]
pub struct Function {
    pub start: u64,
    /// Never 0, and `start + size` does not wrap.
    pub size: u32,
    /// Which source it is from.
    pub source: u32,
    /// The runtime's number for it, which need not be unique.
    pub index: u64,
    /// When it was loaded or moved here, on the source's own clock. Seconds become nanoseconds.
    pub time: u64,
    /// The process that the record names, or 0.
    pub pid: u32,
    pub name_len: u32,
    /// The code, if there is any, follows the name and its NUL.
    pub name_at: u64,
    /// The offset of its line record, or 0.
    pub lines_at: u64,
    /// Its entries in the source's list of unwinding frames.
    pub first_frame: u32,
    pub frame_count: u16,
    /// For the result of a move, how many functions earlier its load is. Otherwise 0.
    pub moved_from: u32,
    pub has_code: bool,
    /// Whether any of its bytes has a line.
    pub has_lines: bool,
    pub is_thumb: bool,
}

impl Function {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start + u64::from(self.size)
    }
}

/// A function's lines, repaired and ready to write.
#[derive(Default, Debug, PartialEq, Eq)]
pub struct Lines {
    /// Not empty, and free of NULs, colons and control characters.
    pub files: Vec<Vec<u8>>,
    /// Empty if no byte has a line. Otherwise strictly rising, and all inside the function.
    pub rows: Vec<Row>,
}

/// The place of the code from `offset` up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: u32,
    /// An index into the files, if the file is known.
    pub file: Option<u32>,
    /// 0 where the line is not known, as it always is without a file.
    pub line: u32,
}

/// How to unwind `size` bytes from `offset` in a function.
pub struct Frame<'data> {
    pub offset: u32,
    pub size: u32,
    pub fde: crate::format::eh_frame::Fde<'data>,
}
