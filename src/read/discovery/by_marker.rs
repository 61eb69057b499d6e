//! Matches jitdumps to the processes that the recording shows mapping them.

use std::cmp::Reverse;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::candidates::Candidates;
use super::matcher::{Match, Matcher};
use super::score::{ELSEWHERE, Score};
use crate::api::{Code, Result, Warning};
use crate::read::jit_file::Parsed;
use crate::read::recording::Marker;
use crate::util::shown;

/// A marker that got no dump, and why.
pub type Unmet<'run> = (&'run Marker, Warning);

/// How well a dump suits a marker. Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_empty: bool,
    grade: Reverse<u32>,
    is_newer: bool,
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

/// The best pair of each marker, and of each file.
struct Choice<'pairs> {
    by_marker: Vec<Option<&'pairs Pair>>,
    by_file: Vec<Option<&'pairs Pair>>,
}

impl<'run> Matcher<'run> {
    pub fn match_markers(&mut self) -> Vec<Unmet<'run>> {
        let images = &self.processes.images;
        let markers: Vec<&Marker> = self
            .processes
            .markers
            .iter()
            .filter(|marker| !images[marker.image].is_injected)
            .collect();
        let Candidates { paths, ids, dumps, of_markers } = Candidates::read(self.finder, &markers);
        self.tried.extend(ids);
        let leaders = leaders(&markers);

        let mut pairs = Vec::new();
        let mut refusals = vec![None; markers.len()];
        for (number, marker) in markers.iter().enumerate() {
            self.note_search(marker.image, &marker.path);
            for &(file, preference) in &of_markers[number] {
                let dump = dumps[file].as_ref().map_err(Warning::clone);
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
        let mut choice = self.choose(&pairs, &leaders, dumps.len());
        self.undo_ties(&mut choice, &pairs, &leaders, &paths, &mut refusals);
        let Choice { mut by_marker, by_file } = choice;

        // A child that forked before the recording began still maps its parent's dump.
        let mut early_mappers = vec![Vec::new(); dumps.len()];
        for pair in pairs.iter().filter(|pair| markers[pair.marker].time.is_none()) {
            let marker = markers[pair.marker];
            let is_inherited = |owner: &Pair| {
                let owned = markers[owner.marker];
                owned.address == marker.address && owned.inode == marker.inode
            };
            if by_marker[pair.marker].is_none() && by_file[pair.file].is_some_and(is_inherited) {
                by_marker[pair.marker] = Some(pair);
            }
            if by_marker[pair.marker].is_some_and(|chosen| chosen.file == pair.file) {
                early_mappers[pair.file].push(marker.image);
            }
        }

        let chosen =
            by_file.into_iter().zip(dumps).filter_map(|(owner, dump)| owner.zip(dump.ok()));
        let mut chosen: Vec<_> = chosen.collect();
        chosen.sort_by_key(|(owner, _)| owner.marker);
        for (owner, parsed) in chosen {
            let marker = markers[owner.marker];
            let marked_at = if marker.image == owner.score.image { marker.time } else { None };
            let mut early_mappers = std::mem::take(&mut early_mappers[owner.file]);
            if parsed.file.is_captured() {
                early_mappers.clear();
            }
            early_mappers.sort_unstable();
            self.add(Match {
                parsed,
                score: owner.score,
                marked_at,
                early_mappers,
                code_log: None,
            });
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

    /// `pairs` are in order, the best first.
    fn choose<'pairs>(
        &self,
        pairs: &'pairs [Pair],
        leaders: &[usize],
        files: usize,
    ) -> Choice<'pairs> {
        let pid = |pair: &Pair| self.processes.images[pair.score.image].pid;
        let mut choice =
            Choice { by_marker: vec![None; leaders.len()], by_file: vec![None; files] };
        let mut is_served = vec![false; leaders.len()];
        for pair in pairs {
            let is_free = choice.by_file[pair.file].is_none_or(|owner| pid(owner) == pid(pair));
            if is_free && !std::mem::replace(&mut is_served[leaders[pair.marker]], true) {
                choice.by_marker[pair.marker] = Some(pair);
                choice.by_file[pair.file].get_or_insert(pair);
            }
        }
        choice
    }

    /// Takes their dumps from processes that another's dump suits just as well.
    fn undo_ties(
        &self,
        choice: &mut Choice,
        pairs: &[Pair],
        leaders: &[usize],
        paths: &[PathBuf],
        refusals: &mut [Option<Warning>],
    ) {
        let images = &self.processes.images;
        let is_tied = |pair: &&Pair| {
            choice.by_marker[pair.marker].zip(choice.by_file[pair.file]).is_some_and(
                |(own, owner)| {
                    let are_strangers = images[own.score.image].pid
                        != images[owner.score.image].pid
                        && leaders[own.marker] != leaders[owner.marker];
                    are_strangers && own.rank == pair.rank && owner.rank == pair.rank
                },
            )
        };
        for pair in pairs.iter().filter(is_tied).collect::<Vec<_>>() {
            choice.by_marker[pair.marker] = None;
            choice.by_file[pair.file] = None;
            let process = &images[pair.score.image];
            let path = shown(&paths[pair.file]);
            let cause = format!(
                "the dump of {process} cannot be told from another's, such as {path}, so neither is used"
            );
            let advice = "start recording before the processes start";
            refusals[pair.marker] = Some(Warning::new(Code::DUMP_MISSING, &cause, advice));
        }
    }

    fn missing(&self, marker: &Marker) -> Warning {
        let paths: Vec<_> =
            self.finder.search_paths(&marker.path).iter().map(|path| shown(path)).collect();
        let process = &self.processes.images[marker.image];
        let cause = format!("the dump of {process} is not at {}", paths.join(" or "));
        Warning::new(Code::DUMP_MISSING, &cause, "pass its folder with --jit-dir")
    }

    /// The score is to the marker's process, or to the one that the dump names if the marker's process
    /// only wrote the dump for it, as `capture` does.
    fn rank(&self, dump: &Parsed, marker: &Marker) -> Result<(Rank, Score), Warning> {
        let recording = self.finder.recording;
        let pid = self.processes.images[marker.image].pid;
        let own = Score::of(dump, marker.image, recording);
        let own =
            own.and_then(|own| if own.postdates(dump, marker) { Err(ELSEWHERE) } else { Ok(own) });
        let own = own.or_else(|reason| {
            if dump.file.pid != Some(pid) {
                return Err(reason);
            }
            Score::by_start(dump, marker, recording).ok_or(reason)
        });
        let other_pid = dump.file.pid.filter(|&other| other != pid);
        let other = other_pid
            .and_then(|pid| Score::best(dump, self.processes.images_of(pid), recording).ok());
        let is_better = |other: &Score| {
            dump.file.is_captured() || other.inside > own.map_or(0, |own| own.inside)
        };
        let better = other.filter(is_better);
        let score = better
            .map_or(own, Ok)
            .map_err(|reason| self.stale(&dump.file, marker.image, reason))?;
        let began = score.clock.convert(dump.history.first_time);
        let rank = Rank {
            is_empty: dump.functions.is_empty(),
            grade: Reverse(score.grade()),
            is_newer: score.is_newer,
            distance: marker.time.map_or(0, |marked| began.distance(marked)),
            has_other_pid: other_pid.is_some(),
        };
        Ok((rank, score))
    }
}

/// Markers from before the recording that show one inode at one address come from one `mmap`, and
/// get one file. Gives each marker the first of its kind.
fn leaders(markers: &[&Marker]) -> Vec<usize> {
    let mut firsts = FxHashMap::default();
    let leader = |(number, marker): (usize, &&Marker)| match marker.inode {
        Some(inode) if marker.time.is_none() => {
            *firsts.entry((inode, marker.address)).or_insert(number)
        }
        _ => number,
    };
    markers.iter().enumerate().map(leader).collect()
}
