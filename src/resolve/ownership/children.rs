//! Processes that forked before the recording began, and so run an unknown part of a dump's code.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::owner::Origin;
use super::{Claim, MatchedFile, Writer};
use crate::model::{DumpTime, Function, ImageId, JitFileId, Pid};
use crate::read::clock::Precision;
use crate::read::discovery::Match;
use crate::read::recording::Processes;
use crate::util::limits;

pub struct EarlyChild {
    pub image: ImageId,
    pub dump: JitFileId,
    /// It may be the very process that began the dump, or any other that wrote to it.
    pub may_be_writer: bool,
    /// When it first wrote anything itself.
    pub forked_before: Option<DumpTime>,
    /// Whether a dump of its own is missing, so that its code could be taken for an ancestor's.
    pub lacks_dump: bool,
    /// As far as the recording shows them.
    pub ancestors: Vec<Pid>,
}

impl EarlyChild {
    pub(super) fn claim(
        &self,
        matched: &MatchedFile,
        function: &Function,
        processes: &Processes,
    ) -> Claim {
        let time = (matched.clock.precision != Precision::Untimed)
            .then(|| matched.clock.convert(function.time));
        if time > Some(processes.last_time) {
            return Claim::None;
        }
        if self.may_be_writer {
            return Claim::Strong;
        }
        let owner = matched.writers.owner_pid;
        let writer = match matched.writer(function) {
            Writer::Unidentified => return Claim::Strong,
            Writer::Absent(pid) => pid,
            Writer::Recorded(image) => {
                if image == self.image || processes.images[image].born.is_some() {
                    return Claim::None;
                }
                let is_owner = image == matched.image && matched.has_owner;
                if is_owner { owner } else { processes.images[image].pid }
            }
        };
        if time > Some(processes.first_time)
            || self.forked_before.is_some_and(|before| function.time > before)
        {
            return Claim::None;
        }
        if writer == owner || self.ancestors.contains(&writer) {
            return if self.lacks_dump { Claim::Weak } else { Claim::Strong };
        }
        // PIDs rise until they wrap, so a process that came between the two may be a link.
        let own = processes.images[self.image].pid;
        let came_between = writer.0.wrapping_sub(owner.0) < own.0.wrapping_sub(owner.0);
        if came_between && !self.ancestors.contains(&owner) { Claim::Weak } else { Claim::None }
    }
}

/// `matched_files`, `matches` and `origins` are in the same order.
pub fn find(
    matched_files: &IndexVec<JitFileId, MatchedFile>,
    matches: &[Match],
    origins: &[Origin],
    processes: &Processes,
) -> Vec<EarlyChild> {
    let mut first_times: FxHashMap<ImageId, DumpTime> = FxHashMap::default();
    let mut lacking: FxHashMap<ImageId, isize> = FxHashMap::default();
    for marker in processes.markers.iter().filter(|marker| marker.time.is_none()) {
        *lacking.entry(marker.image).or_default() += 1;
    }
    for (matched, found) in matched_files.iter().zip(matches) {
        let opened = if matched.has_owner { matched.history.opened } else { None };
        let opened = opened.map(|opened| (matched.image, opened));
        for (image, time) in matched.writers.first_times.iter().copied().chain(opened) {
            if time != DumpTime(0) && !found.parsed.file.is_captured() {
                first_times
                    .entry(image)
                    .and_modify(|first| *first = time.min(*first))
                    .or_insert(time);
            }
        }
        if !found.parsed.file.bytes.is_empty() {
            for &image in &found.early_mappers {
                *lacking.entry(image).or_default() -= 1;
            }
        }
    }
    let parent_of = |pid: &Pid| processes.images[*processes.images_of(*pid).first()?].early_parent;
    let mut children = Vec::new();
    for ((id, matched), (found, origin)) in
        matched_files.iter_enumerated().zip(matches.iter().zip(origins))
    {
        let writers =
            matched.writers.first_times.iter().map(|&(image, _)| processes.images[image].fork_tree);
        let undescribed = writers.filter(|&image| processes.images[image].is_undescribed());
        let mut seen = FxHashSet::from_iter(origin.owner);
        for image in found
            .early_mappers
            .iter()
            .copied()
            .chain(undescribed)
            .filter(|&image| seen.insert(image))
        {
            children.push(EarlyChild {
                image,
                dump: id,
                may_be_writer: origin.candidates.contains(&image),
                forked_before: first_times.get(&image).copied(),
                lacks_dump: lacking.get(&image).is_some_and(|&count| count > 0),
                ancestors: std::iter::successors(processes.images[image].early_parent, parent_of)
                    .take(limits::ANCESTORS)
                    .collect(),
            });
        }
    }
    children
}
