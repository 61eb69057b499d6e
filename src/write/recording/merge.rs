//! Merges the new mappings into the stream of input records.

use super::rewrite::Rewriting;
use super::sink::Sink;
use super::stream::Stream;
use crate::api::Result;
use crate::format::perf_data::{Record, kind};
use crate::model::{Moment, Time};
use crate::read::recording::{Recording, Span};
use crate::util::Progress;
use crate::write::mmaps::{Mappings, NewMapping};

const PHASE: &str = "writing the recording";
/// How much is copied between two reports of progress.
const COPY_STEP: usize = 16 << 20;

pub struct Merge<'a, 'data, 'new> {
    pub recording: &'a Recording<'data>,
    mappings: Option<&'a mut Mappings<'new>>,
    rewriting: Option<Rewriting<'a>>,
    progress: &'a Progress,
    done: u64,
    total: u64,
    /// Offsets in the main file's input and output from which the two run alike for a while.
    offset_pairs: Vec<(u64, u64)>,
}

impl<'a, 'data, 'new> Merge<'a, 'data, 'new> {
    pub fn new(
        recording: &'a Recording<'data>,
        mappings: Option<&'a mut Mappings<'new>>,
        rewriting: Option<Rewriting<'a>>,
        progress: &'a Progress,
    ) -> Self {
        let total = recording.input.size();
        Self { recording, mappings, rewriting, progress, done: 0, total, offset_pairs: Vec::new() }
    }

    /// Whether the input is sound and gains nothing, so that a plain copy of it is the output.
    pub fn changes_nothing(&self) -> bool {
        self.mappings.as_ref().is_none_or(|mappings| mappings.is_empty())
            && self.rewriting.is_none()
            && self.is_intact()
    }

    pub fn drops_stack_copies(&self) -> bool {
        self.rewriting.as_ref().is_some_and(Rewriting::drops_stack_copies)
    }

    fn is_intact(&self) -> bool {
        self.recording.losses.is_empty() && self.recording.header.unfinished.is_none()
    }

    pub fn copy(&mut self, bytes: &[u8], sink: &mut Sink) -> Result<()> {
        for step in bytes.chunks(COPY_STEP) {
            sink.put(step)?;
            self.advance(step.len());
        }
        Ok(())
    }

    fn advance(&mut self, len: usize) {
        self.done += len as u64;
        self.progress.tell(PHASE, self.done, self.total);
    }

    /// Where the aux trace record at `offset` in the input lies in the output.
    pub fn moved(&self, offset: u64) -> u64 {
        let passed = self.offset_pairs.partition_point(|pair| pair.0 <= offset);
        self.offset_pairs[..passed]
            .last()
            .map_or(offset, |(from, to)| to.wrapping_add(offset - from))
    }

    /// Writes the records of these input files as one stream. Files must be taken in their order.
    pub fn write_parts(&mut self, parts: &[(usize, &[u8])], sink: &mut Sink) -> Result<()> {
        let recording = self.recording;
        let mut stream = Stream::new(recording, sink);
        // A round promises that nothing older follows, which holds only within one file.
        let is_joined = parts.len() > 1;
        for &(part, file) in parts {
            let spans = spans_of(recording, part);
            // Copied zstd bytes can follow no others, and must not lead into a damaged record.
            let may_copy_zstd =
                self.is_intact() && spans.iter().filter(|span| span.is_compressed).count() == 1;
            for span in spans {
                if !is_joined
                    && self.rewriting.is_none()
                    && (may_copy_zstd || !span.is_compressed)
                    && !self.has_mappings_for(span)
                {
                    stream.flush()?;
                    self.mark(part, span.bytes.start, stream.sink);
                    self.copy(&file[span.bytes.clone()], stream.sink)?;
                    continue;
                }
                recording.walk(span, |record, moment, is_compressed| {
                    if is_joined && record.kind == kind::FINISHED_ROUND {
                        return Ok(());
                    }
                    self.put_record(record, moment, is_compressed, &mut stream)?;
                    if record.kind == kind::AUXTRACE {
                        // Marks the record's start, now that what precedes it is known.
                        let from = record.bytes.as_ptr().addr().wrapping_sub(file.as_ptr().addr());
                        let to = stream.sink.offset() - record.bytes.len() as u64;
                        self.offset_pairs.extend((part == 0).then_some((from as u64, to)));
                    }
                    Ok(())
                })?;
                self.advance(span.bytes.len());
            }
            let Some(mappings) = &mut self.mappings else { continue };
            if part == 0 {
                mappings.take_until_time(Time::END, |new| stream.put_mapping(&new, false))?;
            }
            let end = spans.last().map_or(0, |span| span.sequences.end);
            mappings.take_until_sequence(end, |new| stream.put_mapping(&new, false))?;
        }
        stream.flush()
    }

    fn mark(&mut self, part: usize, offset: usize, sink: &Sink) {
        if part == 0 && self.recording.has_aux_trace {
            self.offset_pairs.push((offset as u64, sink.offset()));
        }
    }

    fn has_mappings_for(&self, span: &Span) -> bool {
        let Some(mappings) = &self.mappings else { return false };
        mappings.next_time().is_some_and(|time| time <= span.latest)
            || mappings.next_sequence().is_some_and(|sequence| sequence < span.sequences.end)
    }

    #[inline]
    fn put_record(
        &mut self,
        record: Record,
        moment: Moment,
        is_compressed: bool,
        stream: &mut Stream,
    ) -> Result<()> {
        if let Some(mappings) = &mut self.mappings {
            // perf does not sort by this time, so it says nothing of where a mapping belongs.
            let is_timed = moment.time != Time::START;
            if is_timed && mappings.next_time().is_some_and(|time| time <= moment.time) {
                mappings
                    .take_until_time(moment.time, |new| stream.put_mapping(&new, is_compressed))?;
            }
            if mappings.next_sequence().is_some_and(|sequence| sequence <= moment.sequence) {
                mappings.take_until_sequence(moment.sequence, |new| {
                    stream.put_mapping(&new, is_compressed)
                })?;
            }
        }
        let Some(rewriting) = &mut self.rewriting else {
            return stream.put(record.bytes, is_compressed);
        };
        if let Some(mapping) = rewriting.mapping_before(moment) {
            stream.put_mapping(&NewMapping { time: moment.time, mapping }, is_compressed)?;
        }
        stream.put(rewriting.apply(record, moment), is_compressed)
    }
}

fn spans_of<'a>(recording: &'a Recording, part: usize) -> &'a [Span] {
    let first_of = |part| recording.spans.partition_point(|span| span.part < part);
    &recording.spans[first_of(part)..first_of(part + 1)]
}
