//! Takes out the bytes that forked children wrote to their parent's dump a second time.
//!
//! A child that closes an inherited `FILE`, as CPython's do, writes out its copy of the buffer. So
//! the dump holds stretches that it had before. Each starts at a multiple of the buffer's size, and
//! ends with the last record before the fork. It lies after another such stretch, or after one of
//! the parent's own blocks, and so can part a record in two.

use std::ops::Range;

use crate::format::Item;
use crate::format::jitdump::{HEADER_SIZE, Header, PREFIX_SIZE, Reader, UNWIND};
use crate::util::Endian;

/// The size of glibc's buffer is a multiple of this.
const BLOCK: usize = 4096;
/// How many blocks the parent may have written before a child gets to write.
const MOST_BLOCKS_BEHIND: usize = 256;
const DAYS: u64 = 1 << 48;

/// A dump as its process meant it.
pub struct WithoutRepeats {
    pub bytes: Vec<u8>,
    /// Where in `bytes` something was taken out, and how much had been by then in all.
    gaps: Vec<(usize, usize)>,
}

impl WithoutRepeats {
    /// `None` unless repeats explain all the damage in `file`.
    pub fn of(file: &[u8]) -> Option<Self> {
        let header = Header::parse(file)?;
        let mut copier = Copier {
            file,
            endian: header.endian,
            at: HEADER_SIZE,
            ends: vec![HEADER_SIZE],
            budget: file.len().saturating_mul(64),
            copy: Self { bytes: file[..HEADER_SIZE].to_vec(), gaps: Vec::new() },
        };
        while copier.at < file.len() {
            copier.copy_record()?;
        }
        let copy = copier.copy;
        let is_damaged =
            Reader::new(&copy.bytes, &header).any(|item| matches!(item, Item::Damage { .. }));
        (!is_damaged).then_some(copy)
    }

    /// The offset in the file and the length of each stretch that was taken out.
    pub fn repeats(&self) -> impl Iterator<Item = (u64, u64)> {
        let before = [0].into_iter().chain(self.gaps.iter().map(|&(_, total)| total));
        let both = self.gaps.iter().zip(before);
        both.map(|(&(offset, total), before)| ((offset + before) as u64, (total - before) as u64))
    }

    pub fn offset_in_file(&self, offset: u64) -> u64 {
        let earlier = &self.gaps[..self.gaps.partition_point(|&(gap, _)| gap as u64 <= offset)];
        offset + earlier.last().map_or(0, |&(_, total)| total as u64)
    }
}

struct Copier<'data> {
    file: &'data [u8],
    endian: Endian,
    /// Where the next record starts in the file.
    at: usize,
    /// Where the header and each record end in the copy.
    ends: Vec<usize>,
    /// How many more bytes may be compared.
    budget: usize,
    copy: WithoutRepeats,
}

impl Copier<'_> {
    /// Copies the next record, and skips the repeats that lie in it or after it.
    fn copy_record(&mut self) -> Option<()> {
        let start = self.copy.bytes.len();
        let head = start.next_multiple_of(BLOCK) - start;
        let mut tail_at = self.at + head;
        loop {
            if self.try_record(head, tail_at).is_some() {
                self.ends.push(self.copy.bytes.len());
                return Some(());
            }
            self.copy.bytes.truncate(start);
            match self.repeat_at(tail_at) {
                Some(len) => tail_at += len,
                None => return self.copy_unfinished_record(),
            }
        }
    }

    /// Takes a record whose first `head` bytes are here and whose rest is at `tail_at`, if that
    /// leads to a later record or to the end.
    fn try_record(&mut self, head: usize, tail_at: usize) -> Option<()> {
        let start = self.copy.bytes.len();
        let inside = tail_at - (self.at + head);
        self.append(0..PREFIX_SIZE, head, inside)?;
        let size = self.endian.u32(&self.copy.bytes, start + 4)? as usize;
        if size < PREFIX_SIZE || size <= head && inside > 0 {
            return None;
        }
        self.append(PREFIX_SIZE..size, head, inside)?;

        self.ends.push(start + size);
        let end = self.at + inside + size;
        let next = self.next_record(start, end);
        self.ends.pop();
        let next = next?;
        self.add_gap(start + head, inside);
        self.add_gap(start + size, next - end);
        self.at = next;
        Some(())
    }

    /// Copies `part` of the record, whose bytes from `head` on lie `inside` bytes further.
    fn append(&mut self, part: Range<usize>, head: usize, inside: usize) -> Option<()> {
        let record = &self.file[self.at..];
        let split = head.clamp(part.start, part.end);
        let before = record.get(part.start..split)?;
        let after = record.get(split + inside..part.end + inside)?;
        self.budget = self.budget.checked_sub(part.len())?;
        self.copy.bytes.extend_from_slice(before);
        self.copy.bytes.extend_from_slice(after);
        Some(())
    }

    /// Skips the repeats at `offset`, up to a record that can follow the copy's at `last`.
    fn next_record(&mut self, last: usize, mut offset: usize) -> Option<usize> {
        while !self.can_follow(last, offset) {
            offset += self.repeat_at(offset)?;
        }
        Some(offset)
    }

    fn can_follow(&mut self, last: usize, offset: usize) -> bool {
        // The next prefix may itself be parted, and then only its own record can tell.
        let room = self.copy.bytes.len().next_multiple_of(BLOCK) - self.copy.bytes.len();
        let rest = &self.file[offset..];
        let whole = rest.len().min(if room == 0 { BLOCK } else { room });
        let last = &self.copy.bytes[last..];
        if whole < PREFIX_SIZE {
            let is_kind = self.endian.u32(&rest[..whole], 0).is_none_or(|kind| kind <= UNWIND);
            return is_kind && self.repeat_at(offset).is_none();
        }
        let since = self.endian.u64(rest, 8).zip(self.endian.u64(last, 8));
        self.endian.u32(rest, 0).is_some_and(|kind| kind <= UNWIND)
            && since.is_some_and(|(time, before)| time.wrapping_sub(before) < DAYS)
            && !rest.starts_with(last)
    }

    /// The length of the longest stretch at `offset` that the copy has from the start of a block
    /// to the end of a record.
    fn repeat_at(&mut self, offset: usize) -> Option<usize> {
        let rest = self.file.get(offset..)?;
        let copy = &self.copy.bytes;
        let mut longest = None;
        for start in (0..copy.len()).step_by(BLOCK).rev().take(MOST_BLOCKS_BEHIND) {
            let same = copy[start..].iter().zip(rest).take_while(|(old, new)| old == new).count();
            self.budget = self.budget.checked_sub(same)?;
            let ends = &self.ends[..self.ends.partition_point(|&end| end <= start + same)];
            longest = longest.max(ends.last().and_then(|end| end.checked_sub(start)));
        }
        longest.filter(|&len| len > 0)
    }

    fn add_gap(&mut self, offset: usize, len: usize) {
        if len > 0 {
            let before = self.copy.gaps.last().map_or(0, |&(_, total)| total);
            self.copy.gaps.push((offset, before + len));
        }
    }

    /// A killed process leaves one at the end, which the reader then reports.
    fn copy_unfinished_record(&mut self) -> Option<()> {
        let rest = &self.file[self.at..];
        let size = self.endian.u32(rest, 4).map_or(usize::MAX, |size| size as usize);
        if size <= rest.len() {
            return None;
        }
        self.copy.bytes.extend_from_slice(rest);
        self.at = self.file.len();
        Some(())
    }
}
