//! Goes from record to record, and finds the next one after damage.

use super::{
    Body, HEADER_SIZE, Header, LINES, OVERWRITTEN_BYTES, PREFIX_SIZE, Record, Rows, UNWIND,
    is_near, record_at, record_of_size, stated_size,
};
use crate::format::Item;
use crate::util::{Endian, limits};

/// Records are padded to a multiple of this, if at all.
const ALIGNMENT: usize = 8;

pub struct Reader<'data> {
    bytes: &'data [u8],
    endian: Endian,
    at: usize,
    last_time: Option<u64>,
    /// How many more bytes may be searched for the true ends of line records.
    search_budget: usize,
    /// The record at `at`, if it was found convincing on the way there.
    upcoming: Option<Record<'data>>,
}

impl<'data> Reader<'data> {
    pub fn new(bytes: &'data [u8], header: &Header) -> Self {
        let mut reader = Self {
            bytes,
            endian: header.endian,
            at: HEADER_SIZE,
            last_time: None,
            search_budget: bytes.len().saturating_mul(64),
            upcoming: None,
        };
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
        self.convincing_at(offset).is_some()
    }

    #[inline]
    fn convincing_at(&self, offset: usize) -> Option<Record<'data>> {
        const DAYS: u64 = 1 << 48;
        let is_known = self.endian.u32(self.bytes, offset).is_some_and(|kind| kind <= UNWIND);
        let record = is_known.then(|| self.record_at(offset))??;
        let is_consistent = match &record.body {
            Body::Load(load) if load.after_name.len() < 8 && load.size >= 8 => {
                !load.name.is_empty()
                    && load.size < 1 << 32
                    && self.is_boundary(offset + record.size)
            }
            Body::Load(load) => load.size > 0 && load.padding().is_some_and(|padding| padding < 64),
            Body::Move(moved) => record.size == 64 && moved.to != 0 && moved.size < 1 << 32,
            Body::Lines { address, rows: 0 } => *address != 0 && record.size == 32,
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
        let is_timely = self.last_time.is_none_or(|last| last.abs_diff(record.time) < DAYS);
        (is_consistent && is_timely).then_some(record)
    }

    /// The line record at `offset`, if it ends elsewhere than it states and its rows show where.
    /// A writer that reckons the size from other file names than it writes is off by one name.
    fn resized_lines(&mut self, offset: usize) -> Option<Record<'data>> {
        let stated = stated_size(self.bytes, offset, self.endian)?;
        let stated_end = offset.checked_add(stated)?;
        if self.endian.u32(self.bytes, offset)? != LINES || self.is_convincing(stated_end) {
            return None;
        }
        let rest = &self.bytes[offset..];
        let longest = &rest[..rest.len().min(stated.saturating_add(limits::FILE_NAME_BYTES))];
        let budget = self.search_budget.checked_sub(longest.len())?;
        let find_end = || {
            let last_file = Rows::new(longest, self.endian).last_file_onwards()?;
            let start = offset + longest.len() - last_file.len();
            let whole_name =
                memchr::memchr_iter(0, last_file).find(|&nul| nul >= OVERWRITTEN_BYTES);
            let furthest = whole_name.map_or(last_file.len(), |nul| nul + ALIGNMENT);
            let nuls = memchr::memchr_iter(0, last_file).take_while(|&nul| nul < furthest);
            nuls.map(|nul| start + nul + 1).find(|&end| self.is_convincing(end))
        };
        let end = find_end();
        self.search_budget = budget;
        record_of_size(self.bytes, offset, end? - offset, self.endian)
    }

    /// A record that was torn, or whose size is false, swallows the start of a later one.
    fn may_swallow_another(&self, record: &Record) -> bool {
        let end = record.offset + record.size;
        is_loose(record) || end != self.bytes.len() && !self.is_convincing(end)
    }

    #[inline]
    fn pass(&mut self, record: Record<'data>) -> Item<Record<'data>> {
        self.at += record.size;
        if matches!(record.body, Body::Load(_)) && record.time != 0 {
            self.last_time = Some(record.time);
        }
        Item::Record(record)
    }
}

/// Whether a record has room for more than it holds.
fn is_loose(record: &Record) -> bool {
    match &record.body {
        Body::Load(load) => load.padding().is_none_or(|padding| padding >= 64),
        Body::Unwind { data, .. } => record.size - data.len() >= 104,
        Body::Lines { .. } => false,
        Body::Move(_) | Body::Close => record.size > 64,
        Body::Unknown(kind) => *kind > 0xffff,
    }
}

impl<'data> Iterator for Reader<'data> {
    type Item = Item<Record<'data>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        // Nearly always, one convincing record leads straight to another.
        if let Some(record) = self.upcoming.take().or_else(|| self.convincing_at(self.at))
            && !is_loose(&record)
            && let Some(following) = self.convincing_at(record.offset + record.size)
        {
            self.upcoming = Some(following);
            return Some(self.pass(record));
        }
        self.next_with_care()
    }
}

impl<'data> Reader<'data> {
    fn next_with_care(&mut self) -> Option<Item<Record<'data>>> {
        let offset = self.at;
        let len = self.bytes.len();
        if offset >= len {
            return None;
        }
        if let Some(record) = self.resized_lines(offset) {
            self.at += record.size;
            return Some(Item::Record(record));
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
        Some(self.pass(record))
    }
}
