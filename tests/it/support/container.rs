//! What surrounds a recording's records: header, attributes, features and compression.

use std::collections::BTreeMap;
use std::io::Write;

use super::{Bytes, Endian, Event, kind};

pub(super) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const FILE_HEADER_SIZE: usize = 104;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    File,
    Pipe,
    /// As `perf record --threads` writes; see [`super::Recording::next_part`].
    Directory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    /// `kind::COMPRESSED`, or `kind::COMPRESSED2`, which perf reads from 6.16 on.
    pub kind: u32,
    /// Bytes of inner records in each outer one, so inner records straddle outer ones.
    pub chunk: usize,
}

impl Compression {
    pub const ZSTD: Self = Self { kind: kind::COMPRESSED, chunk: 1001 };
    pub const ZSTD2: Self = Self { kind: kind::COMPRESSED2, chunk: 1001 };
}

/// The default is `perf record -k mono -g` on x86-64, without clock data.
#[derive(Clone, Debug)]
pub struct Layout {
    pub endian: Endian,
    pub form: Form,
    pub compression: Option<Compression>,
    pub events: Vec<Event>,
    pub attr_size: usize,
    /// As `uname -m` prints it.
    pub arch: Option<&'static str>,
    /// The clock id of `-k`; `None` is perf's own clock.
    pub clock: Option<u32>,
    /// One instant in nanoseconds: by the wall clock, and by the recording's.
    pub clock_data: Option<(u64, u64)>,
    /// Further feature sections, by number.
    pub features: Vec<(u32, Vec<u8>)>,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            endian: Endian::Little,
            form: Form::File,
            compression: None,
            events: vec![Event::default()],
            attr_size: 128,
            arch: Some("x86_64"),
            clock: Some(Self::MONOTONIC),
            clock_data: None,
            features: Vec::new(),
        }
    }
}

impl Layout {
    pub const REALTIME: u32 = 0;
    pub const MONOTONIC: u32 = 1;
    pub const MONOTONIC_RAW: u32 = 4;
    pub const BOOTTIME: u32 = 7;

    pub(super) fn bytes(&self) -> Bytes {
        Bytes::new(self.endian)
    }

    pub(super) fn record(&self, kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
        let size = u16::try_from(8 + body.len()).expect("a record holds under 64 KiB");
        self.bytes().u32(kind).u16(misc).u16(size).raw(body).done()
    }

    /// One part's records as they lie on disk. Like perf, this compresses only the kernel's records,
    /// into one stream that it never closes.
    pub(super) fn data(&self, records: &[(u32, Vec<u8>)]) -> Vec<u8> {
        let mut out = Vec::new();
        let mut stream = None;
        let is_packed = |record: &(u32, Vec<u8>)| record.0 < kind::HEADER_ATTR;
        for run in records.chunk_by(|one, other| is_packed(one) == is_packed(other)) {
            let plain = run.iter().map(|record| &record.1[..]).collect::<Vec<_>>().concat();
            let Some(compression) = self.compression.filter(|_| is_packed(&run[0])) else {
                out.extend(plain);
                continue;
            };
            let stream = stream.get_or_insert_with(|| zstd::Encoder::new(Vec::new(), 1).unwrap());
            for chunk in plain.chunks(compression.chunk) {
                stream.write_all(chunk).and_then(|()| stream.flush()).unwrap();
                let mut body = std::mem::take(stream.get_mut());
                if compression.kind == kind::COMPRESSED2 {
                    body = self.bytes().u64(body.len() as u64).raw(body).pad(8).done();
                }
                out.extend(self.record(compression.kind, 0, &body));
            }
        }
        out
    }

    fn all_features(&self) -> BTreeMap<u32, Vec<u8>> {
        let (host, arch, cpus, clock_resolution, directory, compressed, clock_data) =
            (3, 6, 7, 23, 24, 27, 29);
        let string =
            |text: &str| self.bytes().u32(64).raw(self.bytes().text(text).pad(64).done()).done();
        // perf tells the byte order of the feature bitmap by the host name's bit.
        let mut features = BTreeMap::from([(host, string("made-up"))]);
        features.insert(cpus, self.bytes().u32(1).u32(1).done());
        features.extend(self.arch.map(|name| (arch, string(name))));
        if self.clock.is_some() {
            features.insert(clock_resolution, self.bytes().u64(1).done());
        }
        if self.form == Form::Directory {
            features.insert(directory, self.bytes().u64(1).done());
        }
        if self.compression.is_some() {
            let (version, zstd, level, ratio, buffer_size) = (0, 1, 1, 4, 528_384);
            let mut section = self.bytes();
            section.u32(version).u32(zstd).u32(level).u32(ratio).u32(buffer_size);
            features.insert(compressed, section.done());
        }
        if let Some((wall, recorded)) = self.clock_data {
            let clock = self.clock.expect("perf writes clock data only with -k");
            features
                .insert(clock_data, self.bytes().u32(1).u32(clock).u64s(&[wall, recorded]).done());
        }
        features.extend(self.features.iter().cloned());
        features
    }

    fn attributes(&self) -> impl Iterator<Item = Vec<u8>> {
        self.events.iter().map(|event| event.attributes(self.endian, self.clock, self.attr_size))
    }

    pub(super) fn pipe(&self, data: &[u8]) -> Vec<u8> {
        let mut out = self.bytes();
        out.u64(MAGIC).u64(16);
        for (index, attributes) in self.attributes().enumerate() {
            let body = self.bytes().raw(attributes).u64(Event::id(index)).done();
            out.raw(self.record(kind::HEADER_ATTR, 0, &body));
        }
        for (number, section) in self.all_features() {
            let body = self.bytes().u64(number.into()).raw(section).done();
            out.raw(self.record(kind::HEADER_FEATURE, 0, &body));
        }
        out.raw(data).done()
    }

    pub(super) fn file(&self, data: &[u8]) -> Vec<u8> {
        let features = self.all_features();
        let entry_size = self.attr_size + 16;
        let attrs_start = FILE_HEADER_SIZE + 8 * self.events.len();
        let attrs_size = entry_size * self.events.len();
        let data_start = attrs_start + attrs_size;
        let mut bitmap = [0; 4];
        for number in features.keys() {
            bitmap[*number as usize / 64] |= 1 << (number % 64);
        }

        let mut out = self.bytes();
        let sizes = [FILE_HEADER_SIZE, entry_size, attrs_start, attrs_size, data_start, data.len()];
        out.u64(MAGIC).u64s(&sizes.map(|size| size as u64)).u64s(&[0, 0]).u64s(&bitmap);
        for index in 0..self.events.len() {
            out.u64(Event::id(index));
        }
        for (index, attributes) in self.attributes().enumerate() {
            out.raw(attributes).u64((FILE_HEADER_SIZE + 8 * index) as u64).u64(8);
        }
        out.raw(data);
        let mut section_start = out.size() + 16 * features.len();
        for section in features.values() {
            out.u64(section_start as u64).u64(section.len() as u64);
            section_start += section.len();
        }
        features.values().fold(&mut out, |out, section| out.raw(section)).done()
    }
}
