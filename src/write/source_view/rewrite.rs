//! Gives samples the addresses of the image, and maps that into their processes.

use super::addresses::Addresses;
use super::image::FrameId;
use super::sites::{FirstSample, Site, SiteFinder};
use super::{SourceView, image};
use crate::api::Warning;
use crate::format::perf_data::side_band::Mapping;
use crate::format::perf_data::{DEFAULT_MAX_STACK, Sample, SampleEdit, context};
use crate::model::Moment;
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::naming::Resolver;
use crate::resolve::stacks::Stacks;
use crate::write::call_chains::warn_of_deep_chains;
use crate::write::elf_files::StoredImage;
use crate::write::recording::Rewriter;

pub struct SampleRewriter<'run> {
    finder: SiteFinder<'run>,
    image: Option<&'run (Addresses, StoredImage)>,
    /// Those that are still to come.
    first_samples: &'run [FirstSample],
    /// The new form of the finder's chain, from its outermost word.
    chain: Vec<u64>,
    /// How much of that each word of the finder's and those before it have become.
    ends: Vec<usize>,
    /// The frame of each new word of the chain. They are looked up together, so that the waits for
    /// memory overlap.
    found: Vec<Option<FrameId>>,
    samples: u64,
    /// The samples whose chains have more than [`DEFAULT_MAX_STACK`] frames, and the most that
    /// any has.
    deep_samples: u64,
    most_frames: usize,
}

impl<'run> SampleRewriter<'run> {
    pub fn new(
        view: &'run SourceView,
        recording: &Recording,
        resolver: &'run Resolver<'run>,
        stacks: Option<&'run Stacks>,
    ) -> Self {
        Self {
            finder: SiteFinder::new(recording, resolver, stacks),
            image: view.image.as_ref(),
            first_samples: &view.first_samples,
            chain: Vec::new(),
            ends: Vec::new(),
            found: Vec::new(),
            samples: recording.samples,
            deep_samples: 0,
            most_frames: 0,
        }
    }

    pub fn warning(&self) -> Option<Warning> {
        warn_of_deep_chains(self.deep_samples, self.samples, self.most_frames)
    }

    fn note_depth(&mut self) {
        if self.chain.len() > DEFAULT_MAX_STACK {
            let frames = self.chain.iter().filter(|&&word| !context::is_marker(word)).count();
            self.deep_samples += u64::from(frames > DEFAULT_MAX_STACK);
            self.most_frames = self.most_frames.max(frames);
        }
    }
}

impl Rewriter for SampleRewriter<'_> {
    fn drops_stack_copies(&self) -> bool {
        true
    }

    fn rewrite(&mut self, sample: &Sample, seen: SampleContext, edit: &mut SampleEdit) {
        let addresses = self.image.map(|(addresses, _)| addresses);
        let frame_of = |site: Option<Site>| addresses?.innermost_frame(site?);
        let sampled = frame_of(self.finder.sampled_site(seen));

        let kept = self.finder.follow_chain(sample, seen);
        self.ends.truncate(kept);
        self.chain.truncate(self.ends.last().copied().unwrap_or(0));
        let new_words = &self.finder.chain[kept..];
        self.found.clear();
        self.found.extend(new_words.iter().map(|old| frame_of(old.site)));
        edit.ip = addresses.zip(sampled).and_then(|(all, frame)| all.outwards_from(frame).next());
        for (old, &frame) in new_words.iter().zip(&self.found) {
            let start = self.chain.len();
            match addresses.zip(frame) {
                Some((all, frame)) => self.chain.extend(all.outwards_from(frame)),
                None => self.chain.push(old.word),
            }
            self.chain[start..].reverse();
            self.ends.push(self.chain.len());
        }
        edit.chain.extend(self.chain.iter().rev());
        self.note_depth();
    }

    fn mapping_before(&mut self, moment: Moment) -> Option<Mapping<'_>> {
        let (first, later) = self.first_samples.split_first()?;
        if first.moment.sequence != moment.sequence {
            return None;
        }
        self.first_samples = later;
        let (addresses, stored) = self.image?;
        Some(Mapping {
            pid: first.pid.0,
            tid: first.tid.0,
            start: image::ADDRESS,
            len: addresses.end,
            path: &stored.recorded_path,
            build_id: Some(&stored.build_id),
            is_executable: true,
            ..Mapping::default()
        })
    }
}
