//! Everything in a recording that is not its stream of records.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Damage, Event, event, feature, kind, record_at};
use crate::util::{Cursor, Endian, slice, until_nul};

pub(super) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
pub(super) const PIPE_HEADER_SIZE: usize = 16;
pub(super) const FILE_HEADER_SIZE: usize = 104;
const HEADER_SIZE_WITHOUT_FEATURES: u64 = 72;
const OLDEST_ATTR_SIZE: usize = 64;

/// The names of events, by id.
type Names<'data> = FxHashMap<u64, &'data [u8]>;

#[derive(Clone)]
pub struct Header<'data> {
    pub endian: Endian,
    pub is_pipe: bool,
    pub events: Vec<Event<'data>>,
    /// A section that only old versions of perf fill.
    pub event_types: &'data [u8],
    pub features: Vec<(u64, &'data [u8])>,
    /// Where the records lie.
    pub data: Range<usize>,
    /// Why the file is not as a finished `perf record` leaves it. Its features may be gone.
    pub unfinished: Option<Damage>,
}

impl<'data> Header<'data> {
    pub fn parse(bytes: &'data [u8]) -> Result<Self, Damage> {
        let endian =
            if Endian::Little.u64(bytes, 0) == Some(MAGIC) { Endian::Little } else { Endian::Big };
        let data = PIPE_HEADER_SIZE..bytes.len();
        let mut header = Self {
            endian,
            is_pipe: false,
            events: Vec::new(),
            event_types: &[],
            features: Vec::new(),
            data,
            unfinished: None,
        };
        let mut updated_names = Names::default();
        match endian.u64(bytes, 8) {
            Some(size) if size == PIPE_HEADER_SIZE as u64 => {
                updated_names = header.read_pipe(bytes)?
            }
            Some(size)
                if size == FILE_HEADER_SIZE as u64 || size == HEADER_SIZE_WITHOUT_FEATURES =>
            {
                let fields = slice(bytes, 0, size)
                    .ok_or_else(|| Damage::new(bytes.len(), "the header is cut short"))?;
                header.read_file(bytes, fields)?;
            }
            Some(size) => {
                return Err(Damage::new(8, format!("the header has an unknown size, {size}")));
            }
            None => return Err(Damage::new(bytes.len(), "the header is cut short")),
        }
        if header.events.is_empty() {
            return Err(Damage::new(16, "the recording describes no event"));
        }
        header.name_events(updated_names);
        if let Some(cause) = event::conflict(&header.events, endian) {
            return Err(Damage::new(16, cause));
        }
        Ok(header)
    }

    /// Names each event by one of its ids, from `updated` or else from the feature section.
    fn name_events(&mut self, updated: Names<'data>) {
        let endian = self.endian;
        let section = self.feature(feature::EVENT_DESC).unwrap_or_default();
        let names: Names = feature::event_names(section, endian).chain(updated).collect();
        for event in &mut self.events {
            let mut ids = event.ids.chunks(8).filter_map(|id| endian.u64(id, 0));
            event.name = ids.find_map(|id| names.get(&id).copied()).unwrap_or_default();
        }
    }

    /// Returns the names that records give to events.
    fn read_pipe(&mut self, bytes: &'data [u8]) -> Result<Names<'data>, Damage> {
        const UPDATE_NAME: u64 = 2;
        let mut names = Names::default();
        self.is_pipe = true;
        let endian = self.endian;
        let mut offset = PIPE_HEADER_SIZE;
        while let Ok(Some(record)) = record_at(&bytes[offset..], endian)
            && kind::is_possible(record.kind)
        {
            let body = &record.bytes[8..];
            match record.kind {
                kind::HEADER_ATTR => {
                    let size = endian.u32(body, 4).map_or(0, |size| size as usize);
                    let halves = body.split_at_checked(size).filter(|_| size >= OLDEST_ATTR_SIZE);
                    let (attr, ids) = halves.ok_or_else(|| {
                        Damage::new(offset, "an event's attribute has a false size")
                    })?;
                    self.events.push(Event { attr, ids, name: &[] });
                }
                kind::HEADER_FEATURE if self.features.len() < 256 => {
                    let id = endian.u64(body, 0);
                    let id = id.ok_or_else(|| Damage::new(offset, "a feature record has no id"))?;
                    if !feature::is_possible(id, &body[8..], endian) {
                        return Err(Damage::new(
                            offset,
                            format!("feature record {id} is malformed"),
                        ));
                    }
                    self.features.push((id, &body[8..]));
                }
                kind::EVENT_UPDATE if endian.u64(body, 0) == Some(UPDATE_NAME) => {
                    names.extend(endian.u64(body, 8).map(|id| (id, until_nul(&body[16..]))));
                }
                _ => {}
            }
            offset += record.bytes.len();
        }
        Ok(names)
    }

    fn read_file(&mut self, bytes: &'data [u8], fields: &[u8]) -> Result<(), Damage> {
        let endian = self.endian;
        let field = |at| endian.u64(fields, at).unwrap_or(0);
        // Sections are copied, so ones that overlap must not add up to more than the file.
        let mut unclaimed = bytes.len();
        let mut section = |descriptor: &[u8]| {
            let offset = endian.u64(descriptor, 0)?;
            let size = endian.u64(descriptor, 8)?;
            let found = if size == 0 { &[] } else { slice(bytes, offset, size)? };
            unclaimed = unclaimed.checked_sub(found.len())?;
            Some(found)
        };

        let attrs = section(&fields[24..])
            .ok_or_else(|| Damage::new(24, "the events lie outside the file"))?;
        let entry_size = usize::try_from(field(16))
            .ok()
            .filter(|size| (OLDEST_ATTR_SIZE + 16..=4096).contains(size));
        let entry_size =
            entry_size.ok_or_else(|| Damage::new(16, "the events have an impossible size"))?;
        for (number, entry) in attrs.chunks_exact(entry_size).enumerate() {
            let (attr, descriptor) = entry.split_at(entry_size - 16);
            let damage = |cause| Damage::new(field(24) as usize + number * entry_size, cause);
            let stated = endian.u32(attr, 4).unwrap_or(0) as usize;
            if stated != attr.len() && (stated != 0 || attr.len() != OLDEST_ATTR_SIZE) {
                return Err(damage("an event's attribute has a false size"));
            }
            let ids =
                section(descriptor).ok_or_else(|| damage("an event's ids lie outside the file"))?;
            self.events.push(Event { attr, ids, name: &[] });
        }
        self.event_types = section(&fields[56..]).unwrap_or_default();

        let start = usize::try_from(field(40))
            .ok()
            .filter(|start| (fields.len()..=bytes.len()).contains(start));
        let start = start.ok_or_else(|| Damage::new(40, "the records lie outside the file"))?;
        let ids = feature_ids(&fields[72..], endian);
        let end = slice(bytes, field(40), field(48)).map(|data| start + data.len());
        let table = end.and_then(|end| slice(bytes, end as u64, 16 * ids.len() as u64));
        self.features = (ids.iter().zip(table.unwrap_or_default().chunks_exact(16)))
            .map_while(|(&id, descriptor)| Some((id, section(descriptor)?)))
            .collect();
        let has_all_features = self.features.len() == ids.len();
        // With no records at all, the feature table comes first and points past itself.
        let is_empty = start == bytes.len()
            || has_all_features && table.is_some_and(|table| points_past(table, start, endian));
        match end {
            Some(end) if end > start || is_empty => {
                self.data = start..end;
                // perf reads no section after a malformed one, and may need those for the records.
                // Old versions leave some empty.
                self.features.retain(|&(id, section)| {
                    section.is_empty() && id < feature::DIR_FORMAT
                        || feature::is_possible(id, section, endian)
                });
                if self.features.len() < ids.len() {
                    let cause = "some feature sections are missing or malformed, and are left out";
                    self.unfinished = Some(Damage::new(end, cause));
                }
            }
            _ => {
                self.features.clear();
                self.data = start..bytes.len();
                let cause = if end.is_some() {
                    "perf record was killed before it finished"
                } else {
                    "the file is cut short"
                };
                self.unfinished = Some(Damage::new(bytes.len(), cause));
            }
        }
        Ok(())
    }
}

fn points_past(table: &[u8], table_offset: usize, endian: Endian) -> bool {
    endian.u64(table, 0).is_some_and(|first| first >= (table_offset + table.len()) as u64)
}

/// The bitmap is an array of the writer's `long`s. Where the width matters, perf tells it by which
/// reading has the host name, which is always written.
fn feature_ids(bitmap: &[u8], endian: Endian) -> Vec<u64> {
    let read = |width: u64| {
        let mut words = Cursor::new(bitmap, endian);
        let words =
            std::iter::from_fn(
                || if width == 64 { words.u64() } else { words.u32().map(u64::from) },
            );
        let bits = |(word, number): (u64, u64)| {
            (0..width).filter(move |bit| word >> bit & 1 == 1).map(move |bit| number * width + bit)
        };
        words.zip(0..).flat_map(bits).collect::<Vec<u64>>()
    };
    let wide = read(64);
    let narrow = read(32);
    if !wide.contains(&feature::HOSTNAME) && narrow.contains(&feature::HOSTNAME) {
        narrow
    } else {
        wide
    }
}
