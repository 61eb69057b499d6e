//! What goes before and after a stream of records to make it a recording.

use std::borrow::Cow;
use std::io;
use std::io::Write;

use super::header::{FILE_HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE};
use super::{Header, feature, kind};
use crate::util::{Endian, pad};

/// Feature sections, in the order of their ids.
pub type Features<'data> = Vec<(u64, Cow<'data, [u8]>)>;

/// A record with this body, unless it is too long for one.
pub fn record(kind: u32, body: &[u8], endian: Endian) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8 + body.len());
    endian.put_u32(&mut bytes, kind);
    endian.put_u16(&mut bytes, 0);
    endian.put_u16(&mut bytes, u16::try_from(8 + body.len()).ok()?);
    bytes.extend_from_slice(body);
    Some(bytes)
}

/// All that precedes the records in file form. Its length depends on `header` alone.
pub fn file_head(header: &Header, data_size: u64, features: &Features) -> Vec<u8> {
    let endian = header.endian;
    let events = &header.events;
    let entry_size = events.first().map_or(0, |event| event.attr.len()) + 16;
    let attrs_at = FILE_HEADER_SIZE + events.iter().map(|event| event.ids.len()).sum::<usize>();
    let types_at = attrs_at + entry_size * events.len();
    let types =
        if header.event_types.is_empty() { [0, 0] } else { [types_at, header.event_types.len()] };
    let mut bitmap = [0u64; 4];
    for (id, _) in features {
        bitmap[*id as usize / 64] |= 1 << (id % 64);
    }

    let mut head = Vec::new();
    let sizes = [FILE_HEADER_SIZE, entry_size, attrs_at, types_at - attrs_at, types_at + types[1]]
        .map(|size| size as u64);
    for value in
        [&[MAGIC], &sizes[..], &[data_size], &types.map(|value| value as u64), &bitmap].concat()
    {
        endian.put_u64(&mut head, value);
    }
    events.iter().for_each(|event| head.extend_from_slice(event.ids));
    let mut ids_at = FILE_HEADER_SIZE as u64;
    for event in events {
        head.extend_from_slice(event.attr);
        endian.put_u64(&mut head, ids_at);
        endian.put_u64(&mut head, event.ids.len() as u64);
        ids_at += event.ids.len() as u64;
    }
    head.extend_from_slice(header.event_types);
    head
}

/// Writes the feature table, which lies at `offset`, and its sections.
pub fn file_tail(
    out: &mut impl Write,
    offset: u64,
    features: &Features,
    endian: Endian,
) -> io::Result<()> {
    let mut table = Vec::new();
    let mut next = offset + 16 * features.len() as u64;
    for (_, section) in features {
        endian.put_u64(&mut table, next);
        endian.put_u64(&mut table, section.len() as u64);
        next += section.len() as u64;
    }
    out.write_all(&table)?;
    features.iter().try_for_each(|(_, section)| out.write_all(section))
}

pub fn pipe_magic(endian: Endian) -> Vec<u8> {
    let mut head = Vec::new();
    endian.put_u64(&mut head, MAGIC);
    endian.put_u64(&mut head, PIPE_HEADER_SIZE as u64);
    head
}

/// The records that say in pipe form what a file's header says, and the ids of the features that
/// are too long for a record. `None` if an event has too many ids for one.
pub fn header_records(header: &Header, features: &Features) -> Option<(Vec<u8>, Vec<u64>)> {
    /// What perf has long taken as the end of the features.
    const END_OF_FEATURES: u64 = 32;
    /// Ids from here on are other tools' own, and perf refuses a pipe that has them.
    const FIRST_PRIVATE: u64 = 128;
    let endian = header.endian;
    let mut out = Vec::new();
    let mut left_out = Vec::new();
    for event in &header.events {
        let mut attr = event.attr[..4].to_vec();
        endian.put_u32(&mut attr, event.attr.len() as u32);
        out.extend(record(
            kind::HEADER_ATTR,
            &[&attr, &event.attr[8..], event.ids].concat(),
            endian,
        )?);
    }
    let feature_record = |id: u64, section: &[u8]| {
        let mut body = Vec::new();
        endian.put_u64(&mut body, id);
        // Not padded: perf tells a section's version by its length.
        body.extend_from_slice(section);
        record(kind::HEADER_FEATURE, &body, endian).filter(|_| id < FIRST_PRIVATE)
    };
    let mut after_features = Vec::new();
    let mut end = END_OF_FEATURES;
    for (id, section) in features {
        match *id {
            // These describe the layout of a file.
            feature::AUXTRACE | feature::DIR_FORMAT => {}
            feature::TRACING_DATA => {
                let mut size = Vec::new();
                endian.put_u32(&mut size, u32::try_from(section.len().next_multiple_of(8)).ok()?);
                pad(&mut size, 8);
                after_features.extend(record(kind::TRACING_DATA, &size, endian)?);
                after_features.extend_from_slice(section);
                pad(&mut after_features, 8);
            }
            feature::BUILD_ID => {
                for entry in feature::build_id_entries(section, endian) {
                    after_features.extend(build_id_record(entry, endian)?);
                }
            }
            _ if section.is_empty() => {}
            id => match feature_record(id, section) {
                Some(bytes) => {
                    out.extend(bytes);
                    end = end.max(id + 1);
                }
                None => left_out.push(id),
            },
        }
    }
    out.extend(feature_record(end, &[]).unwrap_or_default());
    out.extend(after_features);
    Some((out, left_out))
}

/// An entry of the build id table as a record. It is 4 bytes past a multiple of 8, and perf 7.3's
/// `perf_session__process_event` stops at such a size.
fn build_id_record(entry: &[u8], endian: Endian) -> Option<Vec<u8>> {
    const MISC: std::ops::Range<usize> = 4..6;
    let mut body = entry[8..].to_vec();
    pad(&mut body, 8);
    let mut bytes = record(kind::BUILD_ID, &body, endian)?;
    bytes[MISC].copy_from_slice(&entry[MISC]);
    Some(bytes)
}
