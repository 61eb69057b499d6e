//! The rows of a line record, whose file names may be partly overwritten.

use super::{OVERWRITTEN_BYTES, PREFIX_SIZE, is_near};
use crate::format::RawRow;
use crate::util::{Cursor, Endian};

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
    let code = at.u64()?;
    let count = at.u64()?;
    let mut file: &[u8] = b"";
    for remaining in (0..count).rev() {
        let address = at.u64()?;
        let line = at.u32()? as i32;
        let column = at.u32()?;
        let rest = at.rest();
        let is_repeat =
            !file.is_empty() && rest.get(file.len()) == Some(&0) && rest.starts_with(file);
        let len =
            if is_repeat { file.len() } else { file_name_len(rest, code, remaining == 0, endian)? };
        let name = &at.take(len + 1)?[..len];
        // Keeping the earlier slice lets the visitor see a repeat without comparing it again.
        if !is_repeat && name != SAME_FILE {
            file = name;
        }
        visit(RawRow { address, line, column, file });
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
