//! Processes that forked before the recording began, and so run an unknown part of a dump's code.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::owner::Founding;
use super::{MatchedFile, Writer};
use crate::model::{DumpTime, Function, ImageId, JitFileId, Pid};
use crate::read::clock::Precision;
use crate::read::discovery::Match;
use crate::read::recording::Processes;
use crate::util::limits;

pub struct Heir {
    pub image: ImageId,
    pub matched: JitFileId,
    /// It may be the very process that began the dump, or any other that wrote to it.
    may_be_writer: bool,
    /// When it first wrote anything itself.
    forked_before: Option<DumpTime>,
    /// Whether a dump of its own is missing, so that its code could be taken for an ancestor's.
    lacks_dump: bool,
    /// As far as the recording shows them.
    ancestors: Vec<Pid>,
}

/// Whether a function can be what a process runs at its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    None,
    /// It stands in the way of others, but is too uncertain to give a name.
    Weak,
    Strong,
}

impl Heir {
    pub fn claim(
        &self,
        matched: &MatchedFile,
        function: &Function,
        processes: &Processes,
    ) -> Claim {
        let time = (matched.clock.precision != Precision::Untimed)
            .then(|| matched.clock.convert(function.time));
        let writer = match matched.writer(function) {
            _ if time > Some(processes.last_time) => return Claim::None,
            Writer::Unidentified => return Claim::Strong,
            _ if self.may_be_writer => return Claim::Strong,
            Writer::Recorded(image)
                if image == self.image || processes.images[image].born.is_some() =>
            {
                return Claim::None;
            }
            Writer::Recorded(image) if image == matched.image && matched.has_founder => {
                matched.writers.founder_pid
            }
            Writer::Recorded(image) => processes.images[image].pid,
            Writer::Absent(pid) => pid,
        };
        let is_after_fork = time > Some(processes.first_time)
            || self.forked_before.is_some_and(|before| function.time > before);
        let founder = matched.writers.founder_pid;
        // PIDs rise until they wrap, so a process that came between the two may be a link.
        let rank = |pid: Pid| pid.0.wrapping_sub(founder.0);
        let may_be_ancestor = !self.ancestors.contains(&founder)
            && rank(writer) < rank(processes.images[self.image].pid);
        match writer == founder || self.ancestors.contains(&writer) {
            _ if is_after_fork => Claim::None,
            true if !self.lacks_dump => Claim::Strong,
            true => Claim::Weak,
            false if may_be_ancestor => Claim::Weak,
            false => Claim::None,
        }
    }
}

/// `JIT files`, `matches` and `foundings` are in the same order.
pub fn find(
    matched_files: &IndexVec<JitFileId, MatchedFile>,
    matches: &[Match],
    foundings: &[Founding],
    processes: &Processes,
) -> Vec<Heir> {
    let mut first_times: FxHashMap<ImageId, DumpTime> = FxHashMap::default();
    let mut lacking: FxHashMap<ImageId, isize> = FxHashMap::default();
    for marker in processes.markers.iter().filter(|marker| marker.time.is_none()) {
        *lacking.entry(marker.image).or_default() += 1;
    }
    for (matched, found) in matched_files.iter().zip(matches) {
        let opened = matched
            .history
            .opened
            .filter(|_| matched.has_founder)
            .map(|opened| (matched.image, opened));
        for (image, time) in matched.writers.first_times.iter().copied().chain(opened) {
            if time != DumpTime(0) && !found.parsed.file.is_captured() {
                first_times
                    .entry(image)
                    .and_modify(|first| *first = time.min(*first))
                    .or_insert(time);
            }
        }
        for &image in found.early_mappers.iter().filter(|_| !found.parsed.file.bytes.is_empty()) {
            *lacking.entry(image).or_default() -= 1;
        }
    }
    let parent_of = |pid: &Pid| processes.images[*processes.images_of(*pid).first()?].early_parent;
    let mut heirs = Vec::new();
    for ((id, matched), (found, founding)) in
        matched_files.iter_enumerated().zip(matches.iter().zip(foundings))
    {
        let writers =
            matched.writers.first_times.iter().map(|&(image, _)| processes.images[image].fork_tree);
        let undescribed = writers.filter(|&image| processes.images[image].is_undescribed());
        let mut seen = FxHashSet::from_iter(founding.founder);
        for image in found
            .early_mappers
            .iter()
            .copied()
            .chain(undescribed)
            .filter(|&image| seen.insert(image))
        {
            heirs.push(Heir {
                image,
                matched: id,
                may_be_writer: founding.suspects.contains(&image),
                forked_before: first_times.get(&image).copied(),
                lacks_dump: lacking.get(&image).is_some_and(|&count| count > 0),
                ancestors: std::iter::successors(processes.images[image].early_parent, parent_of)
                    .take(limits::ANCESTORS)
                    .collect(),
            });
        }
    }
    heirs
}
