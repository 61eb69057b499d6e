//! Changes samples on their way out.

use crate::format::perf_data::side_band::Mapping;
use crate::format::perf_data::{Record, Sample, SampleEdit, drop_stack_copies, feature, kind};
use crate::model::Moment;
use crate::read::recording::{Recording, SampleContext};

pub trait Rewriter {
    /// Whether all samples lose their user registers and their copies of the stack.
    fn drops_stack_copies(&self) -> bool;

    /// Is called in file order for the samples of known processes, with an empty `edit`.
    fn rewrite(&mut self, sample: &Sample, context: SampleContext, edit: &mut SampleEdit);

    /// A mapping that must come just before the record at this moment. Is called in file order.
    fn mapping_before(&mut self, _: Moment) -> Option<Mapping<'_>> {
        None
    }
}

pub struct Rewriting<'a> {
    recording: &'a Recording<'a>,
    rewriter: &'a mut dyn Rewriter,
    edit: SampleEdit,
    bytes: Vec<u8>,
}

impl<'a> Rewriting<'a> {
    pub fn new(recording: &'a Recording<'a>, rewriter: &'a mut dyn Rewriter) -> Self {
        Self { recording, rewriter, edit: SampleEdit::default(), bytes: Vec::new() }
    }

    pub fn drops_stack_copies(&self) -> bool {
        self.rewriter.drops_stack_copies()
    }

    pub fn mapping_before(&mut self, moment: Moment) -> Option<Mapping<'_>> {
        self.rewriter.mapping_before(moment)
    }

    /// The bytes that take the place of `record`.
    pub fn apply<'b>(&'b mut self, record: Record<'b>, moment: Moment) -> &'b [u8] {
        let edited = match record.kind {
            kind::SAMPLE | kind::CALLCHAIN_DEFERRED => self.edit_sample(&record, moment),
            kind::HEADER_ATTR | kind::HEADER_FEATURE => self.edit_description(&record),
            _ => None,
        };
        if edited.is_some() { &self.bytes } else { record.bytes }
    }

    fn edit_sample(&mut self, record: &Record, moment: Moment) -> Option<()> {
        let sample = Sample::parse(record, &self.recording.events)?;
        self.edit.clear();
        if let Some(context) = self.recording.context_of(record, &sample, moment) {
            self.rewriter.rewrite(&sample, context, &mut self.edit);
        }
        let drops_stack_copy = self.drops_stack_copies();
        if self.edit.is_empty() && !drops_stack_copy {
            return None;
        }
        self.edit.apply(record, &sample, drops_stack_copy, &mut self.bytes)
    }

    /// Pipe form describes its events in records.
    fn edit_description(&mut self, record: &Record) -> Option<()> {
        if !self.drops_stack_copies() {
            return None;
        }
        let endian = self.recording.header.endian;
        self.bytes.clear();
        self.bytes.extend_from_slice(record.bytes);
        let body = &mut self.bytes[8..];
        if record.kind == kind::HEADER_ATTR {
            let size = endian.u32(body, 4)? as usize;
            drop_stack_copies(body.get_mut(..size)?, endian);
        } else if endian.u64(body, 0)? == feature::EVENT_DESC {
            feature::drop_described_stack_copies(&mut body[8..], endian);
        }
        Some(())
    }
}
