//! The rows of a line record, whose file names may be partly overwritten.

use super::inline_tree::tree_offset;
use super::{OVERWRITTEN_BYTES, PREFIX_SIZE, is_near};
use crate::format::RawRow;
use crate::util::{Cursor, Endian};

/// Stands for the file of the row before.
const SAME_FILE: &[u8] = b"\xff";
/// The address, line and column.
const FIXED_PART: usize = 16;

pub struct Rows<'data> {
    rest: &'data [u8],
    endian: Endian,
    code: u64,
    remaining: u64,
    file: &'data [u8],
}

impl<'data> Rows<'data> {
    /// `record` is the whole of a line record, whatever size it states.
    pub fn new(record: &'data [u8], endian: Endian) -> Self {
        let end = tree_offset(record, endian).unwrap_or(record.len());
        let mut at = Cursor::new(record.get(PREFIX_SIZE..end).unwrap_or_default(), endian);
        let code = at.u64().unwrap_or(0);
        let remaining = at.u64().unwrap_or(0);
        Self { rest: at.rest(), endian, code, remaining, file: b"" }
    }

    /// How many rows are to come, at most.
    pub fn most(&self) -> usize {
        self.remaining.min((self.rest.len() / (FIXED_PART + 1)) as u64) as usize
    }

    /// Visits the rows. `None` if there are fewer than the record claims.
    pub fn visit(mut self, visit: impl FnMut(RawRow<'data>)) -> Option<()> {
        self.by_ref().for_each(visit);
        (self.remaining == 0).then_some(())
    }

    /// All that follows the fixed part of the last row, if every row is near the code.
    pub(super) fn last_file_onwards(mut self) -> Option<&'data [u8]> {
        while self.remaining > 1 {
            let code = self.code;
            self.next().filter(|row| is_near(row.address, code))?;
        }
        let is_row = self.remaining == 1 && is_near(self.endian.u64(self.rest, 0)?, self.code);
        self.rest.get(FIXED_PART..).filter(|_| is_row)
    }
}

impl<'data> Iterator for Rows<'data> {
    type Item = RawRow<'data>;

    #[inline(always)]
    fn next(&mut self) -> Option<RawRow<'data>> {
        let remaining = self.remaining.checked_sub(1)?;
        let (fixed, rest) = self.rest.split_first_chunk::<FIXED_PART>()?;
        let file = self.file;
        let is_repeat =
            !file.is_empty() && rest.get(file.len()) == Some(&0) && rest.starts_with(file);
        let len = match is_repeat {
            true => file.len(),
            false => file_name_len(rest, self.code, remaining == 0, self.endian)?,
        };
        // Keeping the earlier slice lets the caller see a repeat without comparing it again.
        if !is_repeat && &rest[..len] != SAME_FILE {
            self.file = &rest[..len];
        }
        self.rest = &rest[len + 1..];
        self.remaining = remaining;
        Some(RawRow {
            address: self.endian.u64(fixed, 0)?,
            line: self.endian.u32(fixed, 8)? as i32,
            column: self.endian.u32(fixed, 12)?,
            file: self.file,
        })
    }
}

/// A NUL among a name's overwritten bytes ends it only if a row, or mere padding, follows.
fn file_name_len(rest: &[u8], code: u64, is_last: bool, endian: Endian) -> Option<usize> {
    let ends_name = |&nul: &usize| match is_last {
        true => rest[nul..].iter().all(|&byte| byte == 0),
        false => endian.u64(rest, nul + 1).is_some_and(|next| is_near(next, code)),
    };
    let first = memchr::memchr(0, rest)?;
    if first >= OVERWRITTEN_BYTES {
        return Some(first);
    }
    let is_text = first > 0 && rest[..first].iter().all(|byte| matches!(byte, b' '..=b'~'));
    let may_be_pointer = rest.get(6..8) == Some(&[0, 0]) && rest.ends_with(&[0]);
    let looks_whole = is_text && !may_be_pointer;
    // After the last row, a few stray bytes are padding that was never cleared.
    if ends_name(&first) || is_last && looks_whole && rest.len() - first <= 8 {
        return Some(first);
    }
    let mut nuls = memchr::memchr_iter(0, rest);
    let found = nuls.find(|nul| *nul >= OVERWRITTEN_BYTES || ends_name(nul));
    Some(found.filter(ends_name).unwrap_or(first))
}
