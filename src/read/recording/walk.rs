//! Goes through a run of records, and gives each its moment in perf's order.

use std::ops::Range;

use crate::api::{Error, Result};
use crate::format::perf_data::{Damage, Decompressor, Events, Record, Sample, kind, record_at};
use crate::model::{Moment, Time};
use crate::os::{Mapped, prefetch_after};
use crate::util::Endian;

/// Records that can be read without those before them.
#[derive(Clone)]
pub struct Span {
    /// An index into the input's files.
    pub part: usize,
    pub bytes: Range<usize>,
    pub sequences: Range<u64>,
    /// The highest time in it.
    pub latest: Time,
    pub is_compressed: bool,
    /// The time of the last sample before it, which stands in where a record has none.
    pub(super) clock: u64,
}

pub(super) struct Step<'data> {
    pub record: Record<'data>,
    pub moment: Moment,
    pub sample: Option<Sample<'data>>,
    pub is_compressed: bool,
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
    pub sequence: u64,
    pub clock: u64,
    pub compression: Option<u32>,
}

impl<'input> Walker<'input> {
    pub fn new(file: &'input Mapped, endian: Endian, events: &'input Events, span: &Span) -> Self {
        Self {
            file,
            endian,
            events,
            end: span.bytes.end,
            decompressor: None,
            offset: span.bytes.start,
            sequence: span.sequences.start,
            clock: span.clock,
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
                    let error =
                        Error::input_changed(self.file.path(), "changed while it was being read");
                    return Err(error.at(self.offset as u64));
                }
            }
        }
        Ok(())
    }

    /// Visits the next record, or those inside it.
    #[inline]
    pub fn step(&mut self, visit: &mut impl FnMut(Step) -> Result<(), Stop>) -> Result<(), Stop> {
        let offset = self.offset;
        let events = self.events;
        let file = self.file;
        let outer = record_at(&file[offset..self.end], self.endian)
            .map_err(|size| {
                Damage::new(offset, format!("a record has an impossible size, {size}"))
            })?
            .ok_or(Stop::Cut)?;
        prefetch_after(file, offset, outer.bytes.len());
        let sequence = &mut self.sequence;
        let clock = &mut self.clock;
        let mut deliver = |record: Record, is_compressed| {
            let too_short = || Damage::too_short(offset, &record);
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
            let moment = Moment { time: Time(time), sequence: *sequence };
            *sequence += record.bytes.len() as u64;
            visit(Step { record, moment, sample, is_compressed })
        };
        if matches!(outer.kind, kind::COMPRESSED | kind::COMPRESSED2) {
            let decompressor = match &mut self.decompressor {
                Some(decompressor) => decompressor,
                none => none.insert(
                    Decompressor::new(self.endian)
                        .map_err(|error| Stop::Failed(Error::reading(file.path(), error)))?,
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
