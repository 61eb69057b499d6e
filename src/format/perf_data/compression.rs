//! The zstd stream that compressed records carry between them. It is never closed, and an inner
//! record can straddle two outer ones.

use std::io;
use std::io::Write;

use zstd::stream::raw::{Decoder, Operation};

use super::{Damage, Record, kind, record_at};
use crate::util::{Endian, limits, pad, slice};

const WINDOW: usize = 1 << 18;
/// What the decoder asks for between two blocks. Between two frames it asks for nothing.
const BLOCK_HEADER: usize = 3;

pub struct Decompressor {
    decoder: Decoder<'static>,
    endian: Endian,
    window: Vec<u8>,
    /// How much of `window` is the start of a record that is not whole yet.
    pending: usize,
    /// A block gives nothing until it is whole, so one with a false size swallows all after it.
    is_within_block: bool,
    consumed: u64,
    produced: u64,
    records: u64,
}

impl Decompressor {
    pub fn new(endian: Endian) -> io::Result<Self> {
        Ok(Self {
            decoder: Decoder::new()?,
            endian,
            window: vec![0; WINDOW],
            pending: 0,
            is_within_block: false,
            consumed: 0,
            produced: 0,
            records: 0,
        })
    }

    pub fn has_partial_record(&self) -> bool {
        self.pending > 0 || self.is_within_block
    }

    /// Visits each inner record that `outer`, which lies at `offset`, completes.
    pub fn expand<E: From<Damage>>(
        &mut self,
        outer: &Record,
        offset: usize,
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let damage = |cause: String| Damage::new(offset, format!("a compressed record {cause}"));
        let payload = match outer.kind {
            kind::COMPRESSED2 => {
                self.endian.u64(outer.bytes, 8).and_then(|len| slice(outer.bytes, 16, len))
            }
            _ => outer.bytes.get(8..),
        };
        let mut input = payload.ok_or_else(|| damage("has a false size".into()))?;
        loop {
            let step = self.decoder.run_on_buffers(input, &mut self.window[self.pending..]);
            let step = step.map_err(|error| Damage {
                // zstd refuses a window above 128 MiB, and says why only in words.
                is_over_limit: error.to_string().contains("too much memory"),
                ..damage(format!("cannot be decompressed ({error})"))
            })?;
            input = &input[step.bytes_read..];
            if step.bytes_read + step.bytes_written > 0 {
                self.is_within_block = !matches!(step.remaining, 0 | BLOCK_HEADER);
            }
            self.consumed += step.bytes_read as u64;
            self.produced += step.bytes_written as u64;
            let limit = limits::decompressed_bytes(self.consumed);
            if self.produced > limit {
                let cause = format!("the decompressed size passes its limit of {limit} bytes");
                return Err(Damage::over_limit(offset, cause).into());
            }

            let filled = self.pending + step.bytes_written;
            let mut used = 0;
            let bad_size = |size| damage(format!("holds a record of size {size}"));
            while let Some(inner) =
                record_at(&self.window[used..filled], self.endian).map_err(bad_size)?
            {
                if matches!(
                    inner.kind,
                    kind::COMPRESSED | kind::COMPRESSED2 | kind::AUXTRACE | kind::TRACING_DATA
                ) {
                    return Err(damage(format!("holds a record of type {}", inner.kind)).into());
                }
                used += inner.bytes.len();
                self.records += 1;
                visit(inner)?;
            }
            let limit = limits::decompressed_records(self.consumed);
            if self.records > limit {
                let cause =
                    format!("the count of decompressed records passes its limit of {limit}");
                return Err(Damage::over_limit(offset, cause).into());
            }
            self.window.copy_within(used..filled, 0);
            self.pending = filled - used;
            if self.pending == WINDOW {
                return Err(damage("holds an oversized record".into()).into());
            }
            if input.is_empty() && filled < WINDOW {
                return Ok(());
            }
        }
    }
}

pub struct Compressor {
    encoder: zstd::stream::write::Encoder<'static, Vec<u8>>,
    kind: u32,
    endian: Endian,
    plain: Vec<u8>,
    /// The most that one outer record may expand to.
    chunk: usize,
}

impl Compressor {
    /// `kind` is the type of the outer records. `level` and `expansion` are the recording's.
    pub fn new(kind: u32, endian: Endian, (level, expansion): (u32, u32)) -> io::Result<Self> {
        // So much always fits a record's 16-bit size, even if it does not compress at all.
        const LARGEST_CHUNK: u32 = 64_000;
        // Higher levels cost seconds and hundreds of megabytes, and gain a few percent.
        let encoder = zstd::stream::write::Encoder::new(Vec::new(), level.clamp(1, 6) as i32)?;
        Ok(Self {
            encoder,
            kind,
            endian,
            plain: Vec::new(),
            chunk: expansion.clamp(1024, LARGEST_CHUNK) as usize,
        })
    }

    pub fn push(&mut self, record: &[u8], out: &mut impl Write) -> io::Result<()> {
        if self.plain.len() + record.len() > self.chunk {
            self.flush(out)?;
        }
        self.plain.extend_from_slice(record);
        Ok(())
    }

    /// Writes all that was pushed, as outer records.
    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        for chunk in self.plain.chunks(self.chunk) {
            self.encoder.write_all(chunk)?;
            self.encoder.flush()?;
            let packed = self.encoder.get_mut();
            let mut body = Vec::new();
            if self.kind == kind::COMPRESSED2 {
                self.endian.put_u64(&mut body, packed.len() as u64);
                pad(packed, 8);
            }
            body.append(packed);
            out.write_all(
                &super::write::record(self.kind, &body, self.endian)
                    .ok_or(io::ErrorKind::InvalidData)?,
            )?;
        }
        self.plain.clear();
        Ok(())
    }
}
