//! The first pass over a recording: checks its records, cuts it into spans and notes its processes.

use std::collections::BTreeMap;

use super::journal::Journal;
use super::walk::{Step, Stop, Walker};
use super::{Input, Recording, Span, memory};
use crate::api::{Error, ErrorKind, Result};
use crate::format::perf_data::side_band::{SideBand, TimeConversion};
use crate::format::perf_data::{Damage, Events, Header, kind};
use crate::model::{Pid, Time};
use crate::os::Mapped;
use crate::util::{Endian, limits};

const SPAN_BYTES: usize = 1 << 20;

struct Scan<'events> {
    events: &'events Events,
    endian: Endian,
    journal: Journal,
    most_entries: u64,
    samples: u64,
    first_time: Option<Time>,
    /// The highest time in the current span.
    latest: Time,
    has_aux_trace: bool,
    has_lost_records: bool,
    time_conversion: Option<TimeConversion>,
    unknown_records: BTreeMap<u32, u64>,
}

pub fn scan(input: &Input) -> Result<Recording<'_>> {
    let recording = scan_until(input, |_| usize::MAX)?;
    if recording.compression.is_none() || recording.losses.is_empty() {
        return Ok(recording);
    }
    // What a damaged compressed record held before the damage was noted, but will not be kept.
    let mut ends = vec![0; input.files().count()];
    recording.spans.iter().for_each(|span| ends[span.part] = span.bytes.end);
    let Recording { losses, .. } = recording;
    Ok(Recording { losses, ..scan_until(input, |part| ends[part])? })
}

fn scan_until(input: &Input, end_of_part: impl Fn(usize) -> usize) -> Result<Recording<'_>> {
    let header = Header::parse(&input.main).map_err(|damage| refusal(&input.main, damage))?;
    let events = Events::new(&header.events, header.endian);
    let mut scan = Scan {
        events: &events,
        endian: header.endian,
        journal: Journal::default(),
        most_entries: limits::process_records(input.size()),
        samples: 0,
        first_time: None,
        latest: Time::START,
        has_aux_trace: events.have_aux_samples(),
        has_lost_records: false,
        time_conversion: None,
        unknown_records: BTreeMap::new(),
    };
    let mut spans = Vec::<Span>::new();
    let mut losses = Vec::new();
    let mut compression = None;
    for (part, file) in input.files().enumerate() {
        let bytes = if part == 0 { header.data.clone() } else { 0..file.len() };
        let bytes = bytes.start..bytes.end.min(end_of_part(part)).max(bytes.start);
        // Sequences start at 1 and skip between parts, so that a part's end is no record's.
        let sequence = spans.last().map_or(1, |span| span.sequences.end + 8);
        let mut span = Span {
            part,
            bytes,
            sequences: sequence..sequence,
            latest: Time::START,
            is_compressed: false,
            clock: 0,
        };
        let mut walker = Walker::new(file, header.endian, &events, &span);
        let mut close = |span: &mut Span, walker: &Walker, latest: &mut Time| {
            span.bytes.end = walker.offset;
            span.sequences.end = walker.sequence;
            span.latest = std::mem::take(latest);
            span.is_compressed = walker.compression.is_some();
            spans.push(span.clone());
            span.bytes.start = walker.offset;
            span.sequences.start = walker.sequence;
            span.clock = walker.clock;
        };
        let mut outcome = Ok(());
        while outcome.is_ok() && !walker.is_done() {
            let offset = walker.offset;
            if offset - span.bytes.start >= SPAN_BYTES && walker.compression.is_none() {
                close(&mut span, &walker, &mut scan.latest);
            }
            outcome = walker.step(&mut |step| Ok(scan.note(&step, offset)?));
        }
        close(&mut span, &walker, &mut scan.latest);
        compression = compression.or(walker.compression);

        // Only a file that perf finished promises where its records end.
        let is_open_ended = part > 0 || header.is_pipe || header.unfinished.is_some();
        let rest = format!("{} bytes are left out", file.len() - walker.offset);
        let loss = match outcome {
            Ok(()) if walker.has_partial_record() => {
                Some(Damage::new(walker.offset, "the last compressed record is not whole"))
            }
            Ok(()) => None,
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::Cut) if is_open_ended => {
                Some(Damage::new(walker.offset, format!("the last record is not whole, so {rest}")))
            }
            Err(Stop::Cut) => {
                let cause = "a record runs past the end of the data";
                return Err(refusal(file, Damage::new(walker.offset, cause)));
            }
            Err(Stop::Damaged(damage)) if is_open_ended && !damage.is_over_limit => {
                Some(Damage { cause: format!("{}, so {rest}", damage.cause), ..damage })
            }
            Err(Stop::Damaged(damage)) => return Err(refusal(file, damage)),
        };
        let unfinished = if part == 0 { header.unfinished.clone() } else { None };
        losses.extend(
            unfinished.into_iter().chain(loss).map(|damage| (file.path().to_owned(), damage)),
        );
    }

    let last_time = spans.iter().map(|span| span.latest).max().unwrap_or_default();
    Ok(Recording {
        input,
        header,
        spans,
        processes: scan
            .journal
            .replay(scan.first_time.unwrap_or(last_time).min(last_time), last_time),
        samples: scan.samples,
        has_aux_trace: scan.has_aux_trace,
        has_lost_records: scan.has_lost_records,
        time_conversion: scan.time_conversion,
        unknown_records: scan.unknown_records,
        events,
        compression,
        losses,
        unmapped_samples: Default::default(),
    })
}

impl Scan<'_> {
    #[inline]
    fn note(&mut self, step: &Step, offset: usize) -> Result<(), Damage> {
        let Step { record, moment, .. } = step;
        let too_short = || Damage::too_short(offset, record);
        if !kind::is_known(record.kind) {
            if !kind::is_possible(record.kind) {
                let cause = format!("a record has an impossible type, {}", record.kind);
                return Err(Damage::new(offset, cause));
            }
            *self.unknown_records.entry(record.kind).or_default() += 1;
        }
        // A record that we do not know may have declared more ids, as one of simpleperf's does.
        if self.unknown_records.is_empty()
            && let Some(id) = self.events.stray_id(record)
        {
            let cause = format!("a record has the id {id}, which no event has");
            return Err(Damage::new(offset, cause));
        }
        match (record.kind, &step.sample) {
            (kind::SAMPLE, Some(sample)) => {
                if !sample.is_whole() {
                    return Err(too_short());
                }
                self.samples += 1;
                self.journal.note_sampled(sample.pid.map(Pid));
            }
            (kind::MMAP | kind::MMAP2 | kind::COMM | kind::FORK | kind::EXIT, _) => {
                let body = self.events.split(record).ok_or_else(too_short)?.0;
                let side_band = SideBand::parse(record, body, self.endian).ok_or_else(too_short)?;
                if let SideBand::Mapping(mapping) = &side_band
                    && record.is_user()
                    && memory::has_impossible_range(mapping)
                {
                    let cause = format!("a mapping has an impossible length, {}", mapping.len);
                    return Err(Damage::new(offset, cause));
                }
                let is_kernel_mapping =
                    matches!(side_band, SideBand::Mapping(_)) && record.misc & 7 == 1;
                if !record.is_guest() && !is_kernel_mapping {
                    self.journal.note(side_band, *moment);
                }
            }
            (kind::AUXTRACE, _) => self.has_aux_trace = true,
            (kind::LOST, _) => self.has_lost_records = true,
            (kind::TIME_CONV, _) => {
                self.time_conversion = TimeConversion::parse(record, self.endian)
            }
            _ => {}
        }
        if moment.time != Time::START {
            self.first_time = Some(self.first_time.unwrap_or(Time::END).min(moment.time));
            self.latest = self.latest.max(moment.time);
        }
        if self.journal.weight() > self.most_entries {
            let limit = self.most_entries;
            let cause = format!("the count of mappings and processes passes its limit of {limit}");
            return Err(Damage::over_limit(offset, cause));
        }
        Ok(())
    }
}

fn refusal(file: &Mapped, damage: Damage) -> Error {
    let (kind, advice) = match damage.is_over_limit {
        true => (ErrorKind::OverLimit, "if it is genuine, record without -z"),
        false => {
            (ErrorKind::Damaged, "the recording is damaged, so copy it again or make a new one")
        }
    };
    file.check_unchanged()
        .err()
        .unwrap_or_else(|| Error::new(kind, file.path(), &damage.cause, advice).at(damage.offset))
}
