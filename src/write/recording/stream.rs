//! Records on their way out, some of them through one zstd stream.

use super::sink::Sink;
use crate::api::{Error, ErrorKind, Result};
use crate::format::perf_data::Compressor;
use crate::read::recording::Recording;
use crate::util::limits;
use crate::write::mmaps::NewMapping;

pub struct Stream<'a, 'data, 'file> {
    recording: &'a Recording<'data>,
    pub sink: &'a mut Sink<'file>,
    compressor: Option<Compressor>,
    /// How long the output may get. What a large window shrank, our small one may not.
    room: u64,
    encoded: Vec<u8>,
}

impl<'a, 'data, 'file> Stream<'a, 'data, 'file> {
    pub fn new(recording: &'a Recording<'data>, sink: &'a mut Sink<'file>) -> Self {
        let room = limits::recompressed_bytes(recording.input.size());
        Self { recording, sink, compressor: None, room, encoded: Vec::new() }
    }

    #[inline]
    pub fn put(&mut self, record: &[u8], is_compressed: bool) -> Result<()> {
        let Some(outer) = self.recording.compression.filter(|_| is_compressed) else {
            self.flush()?;
            return self.sink.put(record);
        };
        if self.sink.offset() > self.room {
            let cause = format!("passes the limit of {} bytes when compressed again", self.room);
            let advice = "if it is genuine, record with a lower level of -z";
            let path = &self.recording.input.path;
            return Err(Error::new(ErrorKind::OverLimit, path, &cause, advice));
        }
        let header = &self.recording.header;
        self.sink.attempt(|sink| match &mut self.compressor {
            Some(compressor) => compressor.push(record, sink),
            none => none
                .insert(Compressor::new(outer, header.endian, header.compression())?)
                .push(record, sink),
        })
    }

    pub fn put_mapping(&mut self, new: &NewMapping, is_compressed: bool) -> Result<()> {
        let mut encoded = std::mem::take(&mut self.encoded);
        encoded.clear();
        new.mapping.write(&mut encoded, &self.recording.events, new.time.0);
        self.room = self.room.saturating_add(encoded.len() as u64);
        let result = self.put(&encoded, is_compressed);
        self.encoded = encoded;
        result
    }

    #[inline]
    pub fn flush(&mut self) -> Result<()> {
        match &mut self.compressor {
            Some(compressor) => self.sink.attempt(|sink| compressor.flush(sink)),
            None => Ok(()),
        }
    }
}
