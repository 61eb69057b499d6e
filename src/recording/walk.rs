//! Goes through a run of records, and gives each its place in perf's order.

use std::ops::Range;

use crate::bytes::Endian;
use crate::error::{Error, ErrorKind, Result};
use crate::format::perf_data::{Damage, Decompressor, Events, Record, Sample, kind, record_at};
use crate::host::Mapped;

/// When perf applies a record: by time, then by its position among all records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment {
    /// 0 for a record that perf applies as soon as it reads it, and in a recording without times.
    pub time: u64,
    pub position: u64,
}

/// Records that can be read without those before them.
#[derive(Clone)]
pub struct Span {
    /// An index into the input's files.
    pub part: usize,
    pub bytes: Range<usize>,
    pub positions: Range<u64>,
    /// The highest time in it.
    pub latest: u64,
    pub is_compressed: bool,
    /// The time of the last sample before it, which stands in where a record has none.
    pub(super) clock: u64,
}

pub(super) struct Step<'data> {
    pub record: Record<'data>,
    pub moment: Moment,
    pub sample: Option<Sample<'data>>,
    pub is_packed: bool,
}

pub(super) enum Stop {
    /// The bytes end inside a record.
    Cut,
    Damaged(Damage),
    Failed(Error),
}

impl From<Damage> for Stop {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

pub(super) struct Walker<'input> {
    file: &'input Mapped,
    endian: Endian,
    events: &'input Events,
    end: usize,
    decompressor: Option<Decompressor>,
    pub offset: usize,
    pub position: u64,
    pub clock: u64,
    pub compression: Option<u32>,
}

impl<'input> Walker<'input> {
    pub fn new(file: &'input Mapped, endian: Endian, events: &'input Events, span: &Span) -> Self {
        let (offset, end, position, clock) =
            (span.bytes.start, span.bytes.end, span.positions.start, span.clock);
        Self {
            file,
            endian,
            events,
            end,
            decompressor: None,
            offset,
            position,
            clock,
            compression: None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.offset >= self.end
    }

    pub fn has_partial_record(&self) -> bool {
        self.decompressor.as_ref().is_some_and(Decompressor::has_partial_record)
    }

    /// Walks a span that was whole when it was scanned.
    pub fn run(mut self, mut visit: impl FnMut(Step) -> Result<()>) -> Result<()> {
        while !self.is_done() {
            match self.step(&mut |step| visit(step).map_err(Stop::Failed)) {
                Ok(()) => {}
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Cut | Stop::Damaged(_)) => {
                    let (cause, advice) = (
                        "changed while it was being read",
                        "run again when its writer has finished",
                    );
                    return Err(Error::new(
                        ErrorKind::InputChanged,
                        self.file.path(),
                        cause,
                        advice,
                    )
                    .at(self.offset as u64));
                }
            }
        }
        Ok(())
    }

    /// Visits the next record, or those inside it.
    #[inline]
    pub fn step(&mut self, visit: &mut impl FnMut(Step) -> Result<(), Stop>) -> Result<(), Stop> {
        let (offset, events, file) = (self.offset, self.events, self.file);
        let outer = record_at(&file[offset..self.end], self.endian)
            .map_err(|size| {
                Damage::new(offset, format!("a record has an impossible size, {size}"))
            })?
            .ok_or(Stop::Cut)?;
        let (position, clock) = (&mut self.position, &mut self.clock);
        let mut deliver = |record: Record, is_packed| {
            let too_short = || {
                Damage::new(
                    offset,
                    format!("a record of type {} is too short for its fields", record.kind),
                )
            };
            let (time, sample) = match record.kind {
                kind::SAMPLE | kind::CALLCHAIN_DEFERRED => {
                    let sample = Sample::parse(&record, events).ok_or_else(too_short)?;
                    *clock = sample.time.unwrap_or(*clock);
                    (*clock, Some(sample))
                }
                kind::FIRST_USER.. => (0, None),
                // A type that is newer than we know passes through even if it has no trailer.
                kind::CALLCHAIN_DEFERRED.. => {
                    (events.split(&record).and_then(|(_, trailer)| trailer.time).unwrap_or(0), None)
                }
                _ => (events.split(&record).ok_or_else(too_short)?.1.time.unwrap_or(*clock), None),
            };
            let time = if events.have_times && time != u64::MAX { time } else { 0 };
            let moment = Moment { time, position: *position };
            *position += record.bytes.len() as u64;
            visit(Step { record, moment, sample, is_packed })
        };
        if matches!(outer.kind, kind::COMPRESSED | kind::COMPRESSED2) {
            let decompressor = match &mut self.decompressor {
                Some(decompressor) => decompressor,
                none => none.insert(
                    Decompressor::new(self.endian)
                        .map_err(|error| Stop::Failed(Error::reading(file.path(), &error)))?,
                ),
            };
            self.compression = Some(outer.kind);
            decompressor.expand(&outer, offset, |inner| deliver(inner, true))?;
        } else {
            deliver(outer, false)?;
        }
        self.offset += outer.bytes.len();
        Ok(())
    }
}
