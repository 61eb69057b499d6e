//! Records on their way out, some of them through one zstd stream.

use super::sink::Sink;
use crate::error::{Error, ErrorKind, Result};
use crate::format::perf_data::Compressor;
use crate::limits;
use crate::mappings::NewMapping;
use crate::recording::Recording;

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
    pub fn put(&mut self, record: &[u8], packed: bool) -> Result<()> {
        let Some(outer) = self.recording.compression.filter(|_| packed) else {
            self.flush()?;
            return self.sink.put(record);
        };
        if self.sink.offset() > self.room {
            let cause = format!("passes the limit of {} bytes when compressed again", self.room);
            let advice = "if it is genuine, record with a lower level of -z";
            return Err(Error::new(
                ErrorKind::OverLimit,
                &self.recording.input.path,
                cause,
                advice,
            ));
        }
        let header = &self.recording.header;
        self.sink.attempt(|sink| match &mut self.compressor {
            Some(compressor) => compressor.push(record, sink),
            none => none
                .insert(Compressor::new(outer, header.endian, header.compression())?)
                .push(record, sink),
        })
    }

    pub fn put_mapping(&mut self, new: &NewMapping, packed: bool) -> Result<()> {
        let mut encoded = std::mem::take(&mut self.encoded);
        encoded.clear();
        new.mapping.write(&mut encoded, &self.recording.events, new.time);
        self.room = self.room.saturating_add(encoded.len() as u64);
        let result = self.put(&encoded, packed);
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
