//! The inline tree at the end of a line record. `docs/inspect.md` describes the format.
//!
//! It follows the rows, where other readers skip it in silence. perf inject would warn of each
//! record of a new kind.

use std::num::NonZeroU16;

use crate::util::{Cursor, Endian, limits};

const VERSION: u32 = 1;
const MAGIC: &[u8] = b"JINL";
/// The tree's size, its version and the magic.
const FOOTER_SIZE: usize = 12;
/// The prefix, address and count of a line record.
const ROWS_OFFSET: usize = 32;
/// A call and a row are three numbers each.
const ITEM_SIZE: usize = 12;
/// The flag for code that has positions only at its safepoints.
const SAFEPOINTS_ONLY: u32 = 1;
/// The flag for a method that shares its name with another of its class.
const OVERLOADED: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeError {
    Version,
    Malformed,
    OverLimit,
}

/// A tree whose indexes are all in range, and whose rows rise.
pub struct InlineTree<'data> {
    pub is_safepoints_only: bool,
    /// The compiled one comes first.
    pub methods: Vec<Method<'data>>,
    calls: &'data [u8],
    rows: &'data [u8],
    endian: Endian,
}

/// Here and in calls and rows, a line of 0 is unknown.
pub struct Method<'data> {
    pub name: &'data [u8],
    /// Empty if it is unknown.
    pub file: &'data [u8],
    pub line: u32,
    pub siblings: Siblings,
}

/// What its class's own list of methods tells of a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Siblings {
    /// Whether another method has the same name.
    pub is_overloaded: bool,
    pub ordinal: Option<Ordinal>,
    /// For a class that the compiler numbered, such as `Outer$2`, how many it numbered alike.
    pub numbered_classes: Option<NonZeroU16>,
}

/// The rank, from 0, of a method that the compiler numbered, such as `lambda$main$7`, among the
/// `count` in its class whose names differ only in that number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ordinal {
    pub index: u32,
    pub count: u32,
}

/// Frame 0 is the compiled method, and the calls are the frames from 1 on.
pub struct Call {
    /// An earlier frame.
    pub parent: u32,
    pub method: u32,
    /// In the parent's method.
    pub line: u32,
}

/// The position of the code from `offset` up to the next row.
pub struct TreeRow {
    pub offset: u32,
    pub frame: u32,
    pub line: u32,
}

pub fn has_tree(line_record: &[u8]) -> bool {
    line_record.len() >= ROWS_OFFSET + FOOTER_SIZE && line_record.ends_with(MAGIC)
}

/// Where the tree of a line record starts, if it has one whose size is possible.
pub(super) fn tree_offset(line_record: &[u8], endian: Endian) -> Option<usize> {
    if !has_tree(line_record) {
        return None;
    }
    let footer = line_record.len() - FOOTER_SIZE;
    let start = footer.checked_sub(endian.u32(line_record, footer)? as usize)?;
    (start >= ROWS_OFFSET).then_some(start)
}

impl<'data> InlineTree<'data> {
    /// `None` if the record has no tree.
    pub fn parse(line_record: &'data [u8], endian: Endian) -> Option<Result<Self, TreeError>> {
        has_tree(line_record).then(|| Self::parse_and_check(line_record, endian))
    }

    fn parse_and_check(record: &'data [u8], endian: Endian) -> Result<Self, TreeError> {
        let footer = record.len() - FOOTER_SIZE;
        if endian.u32(record, footer + 4) != Some(VERSION) {
            return Err(TreeError::Version);
        }
        let bytes = &record[tree_offset(record, endian).ok_or(TreeError::Malformed)?..footer];
        let tree = Self::split(bytes, endian).ok_or(TreeError::Malformed)?;
        if !tree.is_consistent() {
            return Err(TreeError::Malformed);
        }
        if !tree.is_within_limits(bytes.len()) {
            return Err(TreeError::OverLimit);
        }
        Ok(tree)
    }

    fn split(bytes: &'data [u8], endian: Endian) -> Option<Self> {
        let mut at = Cursor::new(bytes, endian);
        let is_safepoints_only = at.u32()? & SAFEPOINTS_ONLY != 0;
        let (method_count, call_count, row_count) = (at.u32()?, at.u32()?, at.u32()?);
        let mut methods = Vec::with_capacity(method_count.min(1024) as usize);
        for _ in 0..method_count {
            let flags = at.u32()?;
            let is_overloaded = flags & OVERLOADED != 0;
            let numbered_classes = NonZeroU16::new((flags >> 16) as u16);
            let line = at.u32()?;
            let ordinal = Ordinal { index: at.u32()?, count: at.u32()? };
            let ordinal = (ordinal.index < ordinal.count).then_some(ordinal);
            let siblings = Siblings { is_overloaded, ordinal, numbered_classes };
            methods.push(Method { name: at.c_string()?, file: at.c_string()?, line, siblings });
        }
        let calls = at.items(call_count.into(), ITEM_SIZE)?;
        let rows = at.items(row_count.into(), ITEM_SIZE)?;
        at.rest().is_empty().then_some(Self { is_safepoints_only, methods, calls, rows, endian })
    }

    fn is_consistent(&self) -> bool {
        let method_count = self.methods.len();
        let call_count = self.calls().len();
        let mut calls = self.calls().enumerate();
        method_count > 0
            && self.methods.iter().skip(1).all(|method| !method.name.is_empty())
            && calls.all(|(at, call)| {
                call.parent as usize <= at && (call.method as usize) < method_count
            })
            && self.rows().all(|row| row.frame as usize <= call_count)
            && self.rows().is_sorted_by(|one, next| one.offset < next.offset)
    }

    fn is_within_limits(&self, size: usize) -> bool {
        let fits = |method: &Method| {
            method.name.len() <= limits::NAME_BYTES && method.file.len() <= limits::FILE_NAME_BYTES
        };
        let names = self.calls().map(|call| self.methods[call.method as usize].name.len() as u64);
        self.methods.iter().all(fits)
            && self.rows().len().max(self.calls().len()) as u64 <= limits::ROWS_PER_FUNCTION
            && names.sum::<u64>() <= limits::inlined_name_bytes(size as u64)
            && self.depth() <= limits::INLINE_DEPTH
    }

    /// At least the depth, and exactly that if there are more calls than the limit on it.
    fn depth(&self) -> usize {
        if self.calls().len() <= limits::INLINE_DEPTH {
            return self.calls().len();
        }
        let mut depths = vec![0];
        for call in self.calls() {
            depths.push(depths[call.parent as usize] + 1);
        }
        depths.into_iter().max().unwrap_or(0)
    }

    pub fn calls(&self) -> impl ExactSizeIterator<Item = Call> {
        self.items(self.calls).map(|[parent, method, line]| Call { parent, method, line })
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = TreeRow> {
        self.items(self.rows).map(|[offset, frame, line]| TreeRow { offset, frame, line })
    }

    fn items(&self, bytes: &'data [u8]) -> impl ExactSizeIterator<Item = [u32; 3]> {
        let items = bytes.as_chunks::<ITEM_SIZE>().0.iter();
        items.map(|item| [0, 4, 8].map(|at| self.endian.u32(item, at).unwrap_or(0)))
    }
}
