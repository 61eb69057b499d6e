//! A recording, opened and read once for all that is not a sample's addresses.

mod input;
mod journal;
mod memory;
mod moved_text;
mod processes;
mod scan;
mod unmapped;
mod walk;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use input::Input;
#[cfg(test)]
pub use journal::Journal;
pub use memory::{Backing, MappedFile, Mapping, MemoryKind, is_dump_name};
pub use moved_text::MovedText;
pub use processes::{Marker, ProcessImage, Processes};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use unmapped::UnmappedSamples;
pub use walk::Span;

use crate::api::Result;
use crate::format::perf_data::side_band::TimeConversion;
use crate::format::perf_data::{Damage, Events, Header, Record, Sample, kind};
use crate::model::{ImageId, MappedFileId, Moment, Pid, Time};

pub struct Recording<'input> {
    pub input: &'input Input,
    pub header: Header<'input>,
    pub events: Events,
    /// In order. They hold whole records only, and each part has at least one.
    pub spans: Vec<Span>,
    pub processes: Processes,
    pub samples: u64,

    pub has_aux_trace: bool,
    /// Whether the kernel dropped records, so that a mapping may be missing.
    pub has_lost_records: bool,
    pub time_conversion: Option<TimeConversion>,
    /// How many there are of each type that is newer than we know.
    pub unknown_records: BTreeMap<u32, u64>,
    /// The type of its compressed records, if it has any.
    pub compression: Option<u32>,
    /// What is missing from the ends of its files.
    pub losses: Vec<(PathBuf, Damage)>,
    unmapped_samples: OnceLock<FxHashMap<ImageId, UnmappedSamples>>,
}

impl<'input> Recording<'input> {
    pub fn read(input: &'input Input) -> Result<Self> {
        scan::scan(input)
    }

    /// Visits a span's records, with whether each came out of a compressed one.
    pub fn walk(
        &self,
        span: &Span,
        mut visit: impl FnMut(Record, Moment, bool) -> Result<()>,
    ) -> Result<()> {
        self.walker(span).run(|step| visit(step.record, step.moment, step.is_compressed))
    }

    fn walker(&self, span: &Span) -> walk::Walker<'_> {
        let file =
            span.part.checked_sub(1).map_or(&self.input.main, |part| &self.input.parts[part]);
        walk::Walker::new(file, self.header.endian, &self.events, span)
    }

    /// Visits the samples of known processes on all cores, with one `state` for each. Which gets
    /// which span is chance, so the sum of the states must not depend on it.
    pub fn fold_samples<State: Send>(
        &self,
        new: impl Fn() -> State + Sync,
        visit: impl Fn(&mut State, &Sample, SampleContext) + Sync,
        span_done: impl Fn() + Sync,
    ) -> Result<Vec<State>> {
        const MOST_WORKERS: usize = 16;
        let taken = AtomicUsize::new(0);
        let fold = |_| {
            let mut state = None;
            while let Some(span) = self.spans.get(taken.fetch_add(1, Relaxed)) {
                let state = state.get_or_insert_with(&new);
                self.walker(span).run(|walk::Step { record, moment, sample, .. }| {
                    if let Some(sample) = sample
                        && let Some(context) = self.context_of(&record, &sample, moment)
                    {
                        visit(state, &sample, context);
                    }
                    Ok(())
                })?;
                span_done();
            }
            Ok(state)
        };
        let workers = rayon::current_num_threads().min(MOST_WORKERS).min(self.spans.len());
        let states = (0..workers).into_par_iter().with_max_len(1).map(fold);
        states.filter_map(Result::transpose).collect()
    }

    /// `None` for the sample of a guest, or of a process that is not known.
    #[inline]
    pub fn context_of(
        &self,
        record: &Record,
        sample: &Sample,
        moment: Moment,
    ) -> Option<SampleContext> {
        if record.is_guest() {
            return None;
        }
        let image = self.processes.image_at(Pid(sample.pid?), moment)?;
        let tid = sample.tid.map_or(self.processes.images[image].pid, Pid);
        let is_user_sample = record.kind == kind::SAMPLE && record.is_user();
        let user_ip = if is_user_sample { sample.ip } else { None };
        Some(SampleContext { image, tid, moment, user_ip })
    }

    /// The files that some sample can show. With aux trace, that is every executable one.
    pub fn sampled_files(&self) -> Result<Vec<&MappedFile>> {
        let visit = |files: &mut FxHashSet<MappedFileId>, sample: &Sample, seen: SampleContext| {
            let mut note = |address| {
                let mapping = self.processes.mapping_at(seen.image, address, seen.moment);
                files.extend(mapping.and_then(Mapping::file));
            };
            seen.user_ip.into_iter().for_each(&mut note);
            sample.each_other_address(|address, _| note(address));
        };
        let mut files: Vec<MappedFileId> =
            self.fold_samples(FxHashSet::default, visit, || ())?.into_iter().flatten().collect();
        if self.has_aux_trace {
            let mappings = self.processes.images.iter().flat_map(|image| image.memory.mappings());
            files
                .extend(mappings.filter(|mapping| mapping.is_executable).filter_map(Mapping::file));
        }
        files.sort_unstable();
        files.dedup();
        let files = files.into_iter().map(|file| &self.processes.files[file]);
        Ok(files.filter(|file| !is_dump_name(file.name())).collect())
    }

    /// Where a process image was sampled outside its files. The first call reads all samples.
    pub fn unmapped_samples(&self, image: ImageId) -> Option<&UnmappedSamples> {
        self.unmapped_samples.get_or_init(|| unmapped::find(self)).get(&image)
    }

    /// `time` in nanoseconds of wall-clock time, if that is known.
    pub fn wall_time(&self, time: Time) -> Option<i128> {
        let lead = self.header.wall_clock_lead()?;
        self.events.have_times.then_some(i128::from(time.0) + lead)
    }
}

/// Where and when a sample was taken.
#[derive(Clone, Copy)]
pub struct SampleContext {
    pub image: ImageId,
    pub tid: Pid,
    pub moment: Moment,
    /// The sampled address, if it is in user space.
    pub user_ip: Option<u64>,
}
