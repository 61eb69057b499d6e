//! Matches jitdumps to the processes that the recording shows mapping them.

use std::cmp::Reverse;
use std::path::PathBuf;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::matcher::Matcher;
use super::score::Score;
use crate::api::{Code, Result, Warning};
use crate::os::FileId;
use crate::read::jit_file::{Format, Parsed};
use crate::read::recording::Marker;
use crate::util::shown;

/// A marker that got no dump, and why.
pub type Unmet<'run> = (&'run Marker, Warning);

/// How well a dump suits a marker. Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_empty: bool,
    grade: Reverse<u32>,
    /// Between the marker's time and the dump's start.
    distance: u64,
    has_other_pid: bool,
}

/// A file that could be a marker's. Both are given by their number.
struct Pair {
    marker: usize,
    file: usize,
    /// The file's rank in the search order.
    preference: usize,
    rank: Rank,
    score: Score,
}

impl<'run> Matcher<'run> {
    pub fn match_markers(&mut self) -> Vec<Unmet<'run>> {
        let lives = &self.processes.lives;
        let markers: Vec<&Marker> = self
            .processes
            .markers
            .iter()
            .filter(|marker| !lives[marker.life].is_injected)
            .collect();
        let (paths, candidates) = self.list_candidates(&markers);
        let files: Vec<_> =
            paths.par_iter().map(|path| self.finder.read(path, Format::Jitdump)).collect();

        let mut pairs = Vec::new();
        let mut refusals = vec![None; markers.len()];
        for (number, marker) in markers.iter().enumerate() {
            self.note_search(marker.life, &marker.path);
            for (preference, &file) in candidates[number].iter().enumerate() {
                let dump = files[file].as_ref().map_err(Warning::clone);
                match dump.and_then(|dump| self.rank(dump, marker)) {
                    Ok((rank, score)) => {
                        pairs.push(Pair { marker: number, file, preference, rank, score })
                    }
                    Err(refusal) => refusals[number] = refusals[number].take().or(Some(refusal)),
                }
            }
        }

        // Containers can all call their dump jit-1.dump, so the best pairs are settled first.
        pairs.sort_by_key(|pair| (pair.rank, pair.preference, pair.marker));
        let pid = |pair: &Pair| lives[pair.score.life].pid;
        let mut by_marker = vec![None::<&Pair>; markers.len()];
        let mut by_file = vec![None::<&Pair>; files.len()];
        for pair in &pairs {
            if by_marker[pair.marker].is_none()
                && by_file[pair.file].is_none_or(|owner| pid(owner) == pid(pair))
            {
                by_marker[pair.marker] = Some(pair);
                by_file[pair.file].get_or_insert(pair);
            }
        }
        let is_tied = |pair: &&Pair| {
            by_marker[pair.marker].zip(by_file[pair.file]).is_some_and(|(own, owner)| {
                pid(own) != pid(owner) && own.rank == pair.rank && owner.rank == pair.rank
            })
        };
        for pair in pairs.iter().filter(is_tied).collect::<Vec<_>>() {
            by_marker[pair.marker] = None;
            by_file[pair.file] = None;
            let process = &lives[pair.score.life];
            let path = shown(&paths[pair.file]);
            let cause = format!(
                "the dump of {process} cannot be told from another's, such as {path}, so neither is used"
            );
            let advice = "start recording before the processes start";
            refusals[pair.marker] = Some(Warning::new(Code::DUMP_MISSING, &cause, advice));
        }
        // A child that forked before the recording began still maps its parent's dump.
        for pair in pairs.iter().filter(|pair| markers[pair.marker].time.is_none()) {
            if let (None, Some(owner)) = (by_marker[pair.marker], by_file[pair.file])
                && markers[owner.marker].address == markers[pair.marker].address
            {
                self.early_parents.insert(markers[pair.marker].life, owner.score.life);
                self.matched.insert(markers[pair.marker].life);
                by_marker[pair.marker] = Some(pair);
            }
        }

        let chosen =
            by_file.into_iter().zip(files).filter_map(|(owner, file)| owner.zip(file.ok()));
        let mut chosen: Vec<_> = chosen.collect();
        chosen.sort_by_key(|(owner, _)| owner.marker);
        for (owner, dump) in chosen {
            let marker = markers[owner.marker];
            self.accept(dump, owner.score, marker.time.filter(|_| marker.life == owner.score.life));
        }
        let mut unmet = Vec::new();
        for ((marker, refusal), pair) in markers.into_iter().zip(refusals).zip(by_marker) {
            match pair {
                None => unmet.push((marker, refusal.unwrap_or_else(|| self.missing(marker)))),
                Some(_) => self.log.notes.extend(refusal.map(|refusal| refusal.message)),
            }
        }
        unmet
    }

    fn missing(&self, marker: &Marker) -> Warning {
        let paths: Vec<_> =
            self.finder.search_paths(&marker.path).iter().map(|path| shown(path)).collect();
        let process = &self.processes.lives[marker.life];
        let cause = format!("the dump of {process} is not at {}", paths.join(" or "));
        Warning::new(Code::DUMP_MISSING, &cause, "pass its folder with --jit-dir")
    }

    /// Each distinct file, and for each marker the numbers of those that have its name.
    fn list_candidates(&mut self, markers: &[&Marker]) -> (Vec<PathBuf>, Vec<Vec<usize>>) {
        let mut paths = Vec::new();
        let mut numbers = FxHashMap::default();
        let mut number = |(id, path): (FileId, PathBuf)| {
            *numbers.entry(id).or_insert_with(|| {
                paths.push(path);
                paths.len() - 1
            })
        };
        let of_marker = |marker: &&Marker| {
            self.finder.candidates(marker.life, &marker.path).into_iter().map(&mut number).collect()
        };
        let candidates = markers.iter().map(of_marker).collect();
        self.tried.extend(numbers.keys());
        (paths, candidates)
    }

    /// The score is to the marker's process, or to the one that the dump names if the marker's process
    /// only wrote the dump for it, as `capture` does.
    fn rank(&self, dump: &Parsed, marker: &Marker) -> Result<(Rank, Score), Warning> {
        let recording = self.finder.recording;
        let pid = self.processes.lives[marker.life].pid;
        let own = Score::of(dump, marker.life, recording).or_else(|reason| {
            Score::by_start(dump, marker, recording)
                .filter(|_| dump.file.pid == Some(pid))
                .ok_or(reason)
        });
        let other_pid = dump.file.pid.filter(|&other| other != pid);
        let other = other_pid
            .and_then(|pid| Score::best(dump, self.processes.lives_of(pid), recording).ok());
        let better = other.filter(|other| other.inside > own.map_or(0, |own| own.inside));
        let score =
            better.map_or(own, Ok).map_err(|reason| self.stale(&dump.file, marker.life, reason))?;
        let began = score.clock.convert(dump.history.first_time);
        let rank = Rank {
            is_empty: dump.functions.is_empty(),
            grade: Reverse(score.grade()),
            distance: marker.time.map_or(0, |marked| began.distance(marked)),
            has_other_pid: other_pid.is_some(),
        };
        Ok((rank, score))
    }
}
