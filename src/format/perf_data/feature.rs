//! The few feature sections that we look into. All others are opaque.

use super::edit::{drop_stack_copies, place_in};
use super::{Event, Header, record_at};
use crate::util::{Cursor, Endian, until_nul};

pub const TRACING_DATA: u64 = 1;
pub const BUILD_ID: u64 = 2;
pub const HOSTNAME: u64 = 3;
pub const ARCH: u64 = 6;
const NRCPUS: u64 = 7;
const CPUID: u64 = 9;
pub const EVENT_DESC: u64 = 12;
pub const AUXTRACE: u64 = 18;
const CLOCKID: u64 = 23;
pub const DIR_FORMAT: u64 = 24;
pub const COMPRESSED: u64 = 27;
pub const CLOCK_DATA: u64 = 29;

/// What `perf record` allows one compressed record to expand to by default.
const DEFAULT_EXPANSION: u32 = 528_384;

impl<'data> Header<'data> {
    pub fn feature(&self, id: u64) -> Option<&'data [u8]> {
        self.features.iter().find(|feature| feature.0 == id).map(|feature| feature.1)
    }

    /// The recorded machine, as `uname -m` names it.
    pub fn arch(&self) -> Option<&'data [u8]> {
        self.feature(ARCH)?.get(4..).map(until_nul)
    }

    /// Wall-clock time minus the recording's time, in nanoseconds.
    pub fn wall_clock_lead(&self) -> Option<i128> {
        let data = self.feature(CLOCK_DATA)?;
        Some(i128::from(self.endian.u64(data, 8)?) - i128::from(self.endian.u64(data, 16)?))
    }

    /// The compression level, and the most that perf lets one compressed record expand to.
    pub fn compression(&self) -> (u32, u32) {
        let stated = |at| self.feature(COMPRESSED).and_then(|data| self.endian.u32(data, at));
        (stated(8).unwrap_or(1), stated(16).unwrap_or(DEFAULT_EXPANSION))
    }
}

/// Whether a section can be what its id says. One that is newer than we know is believed.
pub(super) fn is_possible(id: u64, section: &[u8], endian: Endian) -> bool {
    const PAGE: u32 = 4096;
    const LARGEST_BUFFER: u32 = (1 << 31) + 16 * PAGE;
    match id {
        0 | 256.. => false,
        // perf ends a pipe's features with an empty one, under the first id that it does not know.
        _ if section.is_empty() && id > CPUID => true,
        NRCPUS | CLOCKID => section.len() >= 8,
        HOSTNAME..=CPUID => {
            endian.u32(section, 0).is_some_and(|len| len as usize <= section.len() - 4)
        }
        DIR_FORMAT => endian.u64(section, 0).is_some_and(|version| version < 256),
        COMPRESSED => matches!(endian.u32(section, 16), Some(PAGE..=LARGEST_BUFFER)),
        CLOCK_DATA => section.len() >= 24 && matches!(endian.u32(section, 0), Some(1..256)),
        _ => true,
    }
}

/// A COMPRESSED section for a recording that lost its own.
pub fn default_compression(endian: Endian) -> Vec<u8> {
    const ZSTD: u32 = 1;
    let mut section = Vec::new();
    for value in [0, ZSTD, 1, 1, DEFAULT_EXPANSION] {
        endian.put_u32(&mut section, value);
    }
    section
}

/// The DIR_FORMAT section of a recording with `data.N` files.
pub fn directory_format(endian: Endian) -> Vec<u8> {
    let mut section = Vec::new();
    endian.put_u64(&mut section, 1);
    section
}

/// A section that holds an empty string.
pub fn empty_text(endian: Endian) -> Vec<u8> {
    let mut section = Vec::new();
    endian.put_u32(&mut section, 4);
    endian.put_u32(&mut section, 0);
    section
}

/// The first id and the name of each event that an EVENT_DESC section describes.
pub(super) fn event_names(section: &[u8], endian: Endian) -> impl Iterator<Item = (u64, &[u8])> {
    described_events(section, endian)
        .filter_map(move |event| Some((endian.u64(event.ids, 0)?, event.name)))
}

/// Applies [`drop_stack_copies`] to each attribute in an EVENT_DESC section.
pub fn drop_described_stack_copies(section: &mut [u8], endian: Endian) {
    let events = described_events(section, endian);
    let places: Vec<_> = events.map(|event| place_in(section, event.attr)).collect();
    for place in places {
        drop_stack_copies(&mut section[place], endian);
    }
}

fn described_events(section: &[u8], endian: Endian) -> impl Iterator<Item = Event<'_>> {
    let attr_size = endian.u32(section, 4).unwrap_or(0);
    let mut at = Cursor::new(section.get(8..).unwrap_or_default(), endian);
    let next_event = move || {
        let attr = at.take(attr_size as usize)?;
        let id_count = at.u32()?;
        let name_size = at.u32()?;
        let name = until_nul(at.take(name_size as usize)?);
        let ids = at.items(id_count.into(), 8)?;
        Some(Event { attr, ids, name })
    };
    std::iter::from_fn(next_event)
}

/// The entries of a BUILD_ID section, each of which is framed as a record.
pub fn build_id_entries(mut section: &[u8], endian: Endian) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let entry = record_at(section, endian).ok()??.bytes;
        section = &section[entry.len()..];
        Some(entry)
    })
}

/// The path and the id in a build id entry.
pub fn build_id_entry(entry: &[u8], endian: Endian) -> Option<(&[u8], &[u8])> {
    const HAS_SIZE: u16 = 1 << 15;
    let id = entry.get(12..36)?;
    let len = if endian.u16(entry, 4)? & HAS_SIZE != 0 { id[20].min(20) } else { 20 };
    Some((until_nul(&entry[36..]), &id[..len.into()]))
}

/// An AUXTRACE section with each file offset passed through `moved`.
pub fn moved_aux_index(section: &[u8], endian: Endian, moved: impl Fn(u64) -> u64) -> Vec<u8> {
    // perf puts a count before the 16-byte entries, and simpleperf does not.
    let (count, entries) = section.split_at(section.len() % 16);
    let mut index = count.to_vec();
    for entry in entries.chunks(16) {
        match endian.u64(entry, 0) {
            Some(offset) => {
                endian.put_u64(&mut index, moved(offset));
                index.extend_from_slice(&entry[8..]);
            }
            None => index.extend_from_slice(entry),
        }
    }
    index
}
