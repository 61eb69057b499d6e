//! A plain reader of intact recordings in any form. It panics at anything malformed.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use super::container::MAGIC;
use super::recording::HAS_BUILD_ID;
use super::{Endian, Form, Mapping, field, kind};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub kind: u32,
    pub misc: u16,
    /// What follows the 8-byte header, with any payload.
    pub body: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct PerfData {
    pub endian: Endian,
    pub form: Form,
    /// Each event's attributes and sample ids.
    pub events: Vec<(Vec<u8>, Vec<u64>)>,
    pub features: BTreeMap<u32, Vec<u8>>,
    /// In file order, part after part, with compressed ones expanded.
    /// The pipe form's attribute and feature records are not among them.
    pub records: Vec<Record>,
    /// The kind of the compressed records, if there were any.
    pub compression: Option<u32>,
}

impl PerfData {
    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        if !path.is_dir() {
            return Self::parse(&fs::read(path).unwrap());
        }
        let mut data = Self { form: Form::Directory, ..Self::read(path.join("data")) };
        for part in (0..).map_while(|number| fs::read(path.join(format!("data.{number}"))).ok()) {
            data.read_part(&part);
        }
        data
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let endian = if bytes[0] == b'P' { Endian::Little } else { Endian::Big };
        assert_eq!(endian.u64(bytes, 0), MAGIC, "not a recording");
        let number = |offset| endian.u64(bytes, offset) as usize;
        let section = |offset| &bytes[number(offset)..][..number(offset + 8)];
        let mut data = Self {
            endian,
            form: if number(8) == 16 { Form::Pipe } else { Form::File },
            events: Vec::new(),
            features: BTreeMap::new(),
            records: Vec::new(),
            compression: None,
        };
        if data.form == Form::Pipe {
            data.read_part(&bytes[16..]);
            return data;
        }
        let entry_size = number(16);
        for start in (number(24)..number(24) + number(32)).step_by(entry_size) {
            let end = start + entry_size - 16;
            data.add_event(&bytes[start..end], section(end));
        }
        data.read_part(section(40));
        let table = number(40) + number(48);
        let present = (0..256).filter(|bit| number(72 + bit / 64 * 8) >> (bit % 64) & 1 != 0);
        for (index, feature) in present.enumerate() {
            data.features.insert(feature as u32, section(table + 16 * index).to_vec());
        }
        data
    }

    fn add_event(&mut self, attributes: &[u8], ids: &[u8]) {
        let ids = ids.chunks_exact(8).map(|id| self.endian.u64(id, 0)).collect();
        self.events.push((attributes.to_vec(), ids));
    }

    fn read_part(&mut self, mut bytes: &[u8]) {
        let endian = self.endian;
        let mut stream = None;
        while !bytes.is_empty() {
            let record = take_record(endian, &mut bytes).expect("the last record is cut short");
            let body = &record.body[..];
            match record.kind {
                kind::HEADER_ATTR => {
                    let (attributes, ids) = body.split_at(endian.u32(body, 4) as usize);
                    self.add_event(attributes, ids);
                }
                kind::HEADER_FEATURE => {
                    self.features.insert(endian.u64(body, 0) as u32, body[8..].to_vec());
                }
                kind::COMPRESSED | kind::COMPRESSED2 => {
                    self.compression = Some(record.kind);
                    let packed = match record.kind {
                        kind::COMPRESSED => body,
                        _ => &body[8..][..endian.u64(body, 0) as usize],
                    };
                    let stream = stream.get_or_insert_with(|| {
                        zstd::stream::write::Decoder::new(Vec::new()).unwrap()
                    });
                    stream.write_all(packed).and_then(|()| stream.flush()).unwrap();
                    let mut inner = &stream.get_ref()[..];
                    self.records.extend(std::iter::from_fn(|| take_record(endian, &mut inner)));
                    *stream.get_mut() = inner.to_vec();
                }
                _ => self.records.push(record),
            }
        }
        assert!(stream.is_none_or(|stream| stream.get_ref().is_empty()), "half an inner record");
    }

    pub fn of_kind(&self, kind: u32) -> Vec<&Record> {
        self.records.iter().filter(|record| record.kind == kind).collect()
    }

    pub fn samples(&self) -> Vec<&Record> {
        self.of_kind(kind::SAMPLE)
    }

    /// The MMAP2 records. Times are read by the first event's layout, and are 0 if it has none.
    pub fn mappings(&self) -> Vec<Mapping> {
        self.of_kind(kind::MMAP2).into_iter().map(|record| self.mapping(record)).collect()
    }

    pub fn mapping(&self, record: &Record) -> Mapping {
        let (endian, body) = (self.endian, &record.body[..]);
        let has_build_id = record.misc & HAS_BUILD_ID != 0;
        Mapping {
            pid: endian.u32(body, 0),
            tid: endian.u32(body, 4),
            time: self.trailer_time(body).unwrap_or(0),
            start: endian.u64(body, 8),
            size: endian.u64(body, 16),
            offset: endian.u64(body, 24),
            inode: if has_build_id { 0 } else { endian.u64(body, 40) },
            build_id: has_build_id.then(|| body[36..][..body[32].into()].to_vec()),
            prot: endian.u32(body, 56),
            flags: endian.u32(body, 60),
            path: body[64..].iter().copied().take_while(|byte| *byte != 0).collect(),
        }
    }

    fn trailer_time(&self, body: &[u8]) -> Option<u64> {
        let attributes = &self.events[0].0;
        let sample_type = self.endian.u64(attributes, 24);
        let sample_id_all = if self.endian == Endian::Big { 1 << (63 - 18) } else { 1 << 18 };
        let has_trailer = self.endian.u64(attributes, 40) & sample_id_all != 0;
        let later = sample_type & (field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER);
        (has_trailer && sample_type & field::TIME != 0)
            .then(|| self.endian.u64(body, body.len() - 8 - 8 * later.count_ones() as usize))
    }

    /// The records that `original` lacks. Panics unless all of its own are here, in order.
    pub fn added_to(&self, original: &Self) -> Vec<&Record> {
        let mut wanted = original.records.iter().peekable();
        let added = self.records.iter().filter(|record| wanted.next_if_eq(record).is_none());
        let added = added.collect();
        assert_eq!(wanted.next(), None, "this record of the original is missing or out of order");
        added
    }
}

/// Takes one record off the front, if a whole one is there.
fn take_record(endian: Endian, bytes: &mut &[u8]) -> Option<Record> {
    let header = bytes.get(..8)?;
    let (kind, misc) = (endian.u32(header, 0), endian.u16(header, 4));
    let payload = match kind {
        kind::AUXTRACE => endian.u64(bytes.get(..16)?, 8) as usize,
        kind::TRACING_DATA => (endian.u32(bytes.get(..12)?, 8) as usize).next_multiple_of(8),
        _ => 0,
    };
    let (record, rest) = bytes.split_at_checked(usize::from(endian.u16(header, 6)) + payload)?;
    *bytes = rest;
    Some(Record { kind, misc, body: record[8..].to_vec() })
}
