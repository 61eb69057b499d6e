//! Processes that forked before the recording began, and so run an unknown part of a dump's code.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::founder::Founding;
use super::matcher::Match;
use super::{Source, Writer};
use crate::model::{Function, LifeId, Pid, SourceId, SourceTime};
use crate::read::clock::Precision;
use crate::read::recording::Processes;
use crate::util::limits;

pub struct Heir {
    pub life: LifeId,
    pub source: SourceId,
    /// It may be the very process that began the dump, or any other that wrote to it.
    may_be_writer: bool,
    /// When it first wrote anything itself.
    forked_before: Option<SourceTime>,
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
    pub fn claim(&self, source: &Source, function: &Function, processes: &Processes) -> Claim {
        let time = (source.clock.precision != Precision::Untimed)
            .then(|| source.clock.convert(function.time));
        let writer = match source.writer(function) {
            _ if time > Some(processes.last_time) => return Claim::None,
            Writer::Unidentified => return Claim::Strong,
            _ if self.may_be_writer => return Claim::Strong,
            Writer::Recorded(life) if life == self.life || processes.lives[life].born.is_some() => {
                return Claim::None;
            }
            Writer::Recorded(life) if life == source.life && source.has_founder => {
                source.writers.founder_pid
            }
            Writer::Recorded(life) => processes.lives[life].pid,
            Writer::Absent(pid) => pid,
        };
        let is_after_fork = time > Some(processes.first_time)
            || self.forked_before.is_some_and(|before| function.time > before);
        let founder = source.writers.founder_pid;
        // PIDs rise until they wrap, so a process that came between the two may be a link.
        let rank = |pid: Pid| pid.0.wrapping_sub(founder.0);
        let may_be_ancestor = !self.ancestors.contains(&founder)
            && rank(writer) < rank(processes.lives[self.life].pid);
        match writer == founder || self.ancestors.contains(&writer) {
            _ if is_after_fork => Claim::None,
            true if !self.lacks_dump => Claim::Strong,
            true => Claim::Weak,
            false if may_be_ancestor => Claim::Weak,
            false => Claim::None,
        }
    }
}

/// `sources`, `matches` and `foundings` are in the same order.
pub fn find(
    sources: &IndexVec<SourceId, Source>,
    matches: &[Match],
    foundings: &[Founding],
    processes: &Processes,
) -> Vec<Heir> {
    let mut first_times: FxHashMap<LifeId, SourceTime> = FxHashMap::default();
    let mut lacking: FxHashMap<LifeId, isize> = FxHashMap::default();
    for marker in processes.markers.iter().filter(|marker| marker.time.is_none()) {
        *lacking.entry(marker.life).or_default() += 1;
    }
    for (source, found) in sources.iter().zip(matches) {
        let opened = source
            .history
            .opened
            .filter(|_| source.has_founder)
            .map(|opened| (source.life, opened));
        for (life, time) in source.writers.first_times.iter().copied().chain(opened) {
            if time != SourceTime(0) && !found.parsed.file.is_captured() {
                first_times
                    .entry(life)
                    .and_modify(|first| *first = time.min(*first))
                    .or_insert(time);
            }
        }
        for &life in found.early_mappers.iter().filter(|_| !found.parsed.file.bytes.is_empty()) {
            *lacking.entry(life).or_default() -= 1;
        }
    }
    let parent_of = |pid: &Pid| processes.lives[*processes.lives_of(*pid).first()?].early_parent;
    let mut heirs = Vec::new();
    for ((id, source), (found, founding)) in
        sources.iter_enumerated().zip(matches.iter().zip(foundings))
    {
        let writers =
            source.writers.first_times.iter().map(|&(life, _)| processes.lives[life].family);
        let undescribed = writers.filter(|&life| processes.lives[life].is_undescribed());
        let mut seen = FxHashSet::from_iter(founding.founder);
        for life in
            found.early_mappers.iter().copied().chain(undescribed).filter(|&life| seen.insert(life))
        {
            heirs.push(Heir {
                life,
                source: id,
                may_be_writer: founding.suspects.contains(&life),
                forked_before: first_times.get(&life).copied(),
                lacks_dump: lacking.get(&life).is_some_and(|&count| count > 0),
                ancestors: std::iter::successors(processes.lives[life].early_parent, parent_of)
                    .take(limits::ANCESTORS)
                    .collect(),
            });
        }
    }
    heirs
}
