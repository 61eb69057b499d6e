//! Takes out the bytes that forked children wrote to their parent's dump a second time.
//!
//! A child that closes an inherited `FILE`, as CPython's do, writes out its copy of the buffer. So
//! the dump holds stretches that it had before. Each starts at a multiple of the buffer's size, and
//! ends with the last record before the fork. It lies after another such stretch, or after one of
//! the parent's own blocks, and so can part a record in two.

use std::collections::BTreeSet;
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
            ends: BTreeSet::from([HEADER_SIZE]),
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
    ends: BTreeSet<usize>,
    /// How many more bytes may be compared.
    budget: usize,
    copy: WithoutRepeats,
}

impl Copier<'_> {
    /// Copies the next record, and skips the repeats that lie in it or after it.
    fn copy_record(&mut self) -> Option<()> {
        let start = self.copy.bytes.len();
        let head = start.next_multiple_of(BLOCK) - start;
        let size = self.endian.u32(self.file, self.at + 4).map_or(usize::MAX, |size| size as usize);
        if head >= size.max(PREFIX_SIZE) {
            return self
                .try_record(head, self.at + head)
                .or_else(|| self.copy_unfinished_record(start));
        }
        let mut candidates = BTreeSet::from([self.at + head]);
        while let Some(candidate) = candidates.pop_first() {
            let (tail_at, ends) = self.skip_repeats(candidate)?;
            if self.try_record(head, tail_at).is_some() {
                return Some(());
            }
            self.copy.bytes.truncate(start);
            candidates.extend(ends);
        }
        self.copy_unfinished_record(start)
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

        self.ends.insert(start + size);
        let end = self.at + inside + size;
        let Some(next) = self.next_record(start, end) else {
            self.ends.pop_last();
            return None;
        };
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
    fn next_record(&mut self, last: usize, offset: usize) -> Option<usize> {
        let mut candidates = BTreeSet::from([offset]);
        while let Some(candidate) = candidates.pop_first() {
            let (offset, ends) = self.skip_repeats(candidate)?;
            // A new record has a new time, so its prefix is no repeat.
            let prefix_end = self.file.len().min(offset + PREFIX_SIZE);
            if ends.iter().all(|&end| end < prefix_end) && self.can_follow(last, offset) {
                return Some(offset);
            }
            candidates.extend(ends);
        }
        None
    }

    fn can_follow(&self, last: usize, offset: usize) -> bool {
        let copy = &self.copy.bytes;
        // The next prefix may itself be parted, at the end of the block.
        let room = copy.len().next_multiple_of(BLOCK) - copy.len();
        let prefix = &self.file[offset..self.file.len().min(offset + room.min(PREFIX_SIZE))];
        let times = self.endian.u64(prefix, 8).zip(self.endian.u64(copy, last + 8));
        self.endian.u32(prefix, 0).is_none_or(|kind| kind <= UNWIND)
            && times.is_none_or(|(time, before)| time.wrapping_sub(before) < DAYS)
    }

    /// Skips the repeats at `offset` that hold a whole record, and so are certain. Also gives the
    /// possible ends of one that holds only a record's tail, as records end alike. `None` if the
    /// budget is spent.
    fn skip_repeats(&mut self, mut offset: usize) -> Option<(usize, Vec<usize>)> {
        let copy = &self.copy.bytes;
        'next_repeat: loop {
            let rest = self.file.get(offset..).unwrap_or_default();
            let mut ends = Vec::new();
            for start in (0..copy.len()).step_by(BLOCK).rev().take(MOST_BLOCKS_BEHIND) {
                let same =
                    copy[start..].iter().zip(rest).take_while(|(old, new)| old == new).count();
                self.budget = self.budget.checked_sub(same + 1)?;
                if same == 0 {
                    continue;
                }
                let mut inside = self.ends.range(start..=start + same);
                let Some(&end) = inside.next_back().filter(|&&end| end > start) else { continue };
                if inside.next().is_some() {
                    offset += end - start;
                    continue 'next_repeat;
                }
                ends.push(offset + end - start);
            }
            return Some((offset, ends));
        }
    }

    fn add_gap(&mut self, offset: usize, len: usize) {
        if len > 0 {
            let before = self.copy.gaps.last().map_or(0, |&(_, total)| total);
            self.copy.gaps.push((offset, before + len));
        }
    }

    /// A killed process leaves one at the end, which the reader then reports.
    fn copy_unfinished_record(&mut self, start: usize) -> Option<()> {
        let rest = &self.file[self.at..];
        let size = self.endian.u32(rest, 4).map_or(usize::MAX, |size| size as usize);
        if size <= rest.len() {
            return None;
        }
        self.copy.bytes.truncate(start);
        self.copy.bytes.extend_from_slice(rest);
        self.at = self.file.len();
        Some(())
    }
}
