//! Matches jitdumps to the processes that the recording shows mapping them.

use std::cmp::Reverse;
use std::path::PathBuf;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Sources;
use super::clock::first_time;
use super::find::Finder;
use super::fit::Fit;
use super::log::{indistinguishable, stale};
use crate::host::FileId;
use crate::listing::{Kind, Listing};
use crate::recording::{Marker, Recording};
use crate::report::Warning;

/// A marker that got no dump, and why, if a file was found.
pub type Unmet<'run> = (&'run Marker, Option<Warning>);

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
    /// The file's place in the search order.
    preference: usize,
    rank: Rank,
    fit: Fit,
}

/// Adds every file that it looks at to `tried`.
pub fn attach<'run>(
    finder: &Finder<'run>,
    all: &mut Sources,
    tried: &mut FxHashSet<FileId>,
) -> Vec<Unmet<'run>> {
    let (recording, processes) = (finder.recording, &finder.recording.processes);
    let markers: Vec<&Marker> = processes
        .markers
        .iter()
        .filter(|marker| !processes.life(marker.life).is_injected)
        .collect();
    let (paths, candidates) = list_candidates(finder, &markers, tried);
    let files: Vec<Result<Listing, Warning>> =
        paths.par_iter().map(|path| finder.read(path, Kind::Jitdump)).collect();

    let (mut pairs, mut refusals) = (Vec::new(), vec![None; markers.len()]);
    for (number, marker) in markers.iter().enumerate() {
        all.log.looked(marker.life, finder.places(&marker.path));
        for (preference, &file) in candidates[number].iter().enumerate() {
            match files[file]
                .as_ref()
                .map_err(Warning::clone)
                .and_then(|dump| judge(dump, marker, recording))
            {
                Ok((rank, fit)) => pairs.push(Pair { marker: number, file, preference, rank, fit }),
                Err(warning) => drop(refusals[number].get_or_insert(warning)),
            }
        }
    }

    // Containers can all call their dump jit-1.dump, so the best pairs are settled first.
    pairs.sort_by_key(|pair| (pair.rank, pair.preference, pair.marker));
    let pid = |pair: &Pair| processes.life(pair.fit.life).pid;
    let (mut by_marker, mut by_file) =
        (vec![None::<&Pair>; markers.len()], vec![None::<&Pair>; files.len()]);
    for pair in &pairs {
        if by_marker[pair.marker].is_none()
            && by_file[pair.file].is_none_or(|owner| pid(owner) == pid(pair))
        {
            by_marker[pair.marker] = Some(pair);
            by_file[pair.file].get_or_insert(pair);
        }
    }
    let is_toss_up = |pair: &&Pair| {
        let (own, owner) = (by_marker[pair.marker], by_file[pair.file]);
        own.zip(owner).is_some_and(|(own, owner)| {
            pid(own) != pid(owner) && own.rank == pair.rank && owner.rank == pair.rank
        })
    };
    for pair in pairs.iter().filter(is_toss_up).collect::<Vec<_>>() {
        (by_marker[pair.marker], by_file[pair.file]) = (None, None);
        refusals[pair.marker] =
            Some(indistinguishable(&paths[pair.file], recording, pair.fit.life));
    }
    // A child that forked before the recording began still maps its parent's dump.
    for pair in pairs.iter().filter(|pair| markers[pair.marker].time == 0) {
        let is_inherited =
            |owner: &&Pair| markers[owner.marker].address == markers[pair.marker].address;
        if let (None, Some(owner)) =
            (by_marker[pair.marker], by_file[pair.file].filter(is_inherited))
        {
            all.heirs.insert(markers[pair.marker].life, owner.fit.life);
            by_marker[pair.marker] = Some(pair);
        }
    }

    let mut chosen: Vec<_> =
        by_file.into_iter().zip(files).filter_map(|(owner, file)| owner.zip(file.ok())).collect();
    chosen.sort_by_key(|(owner, _)| owner.marker);
    for (owner, dump) in chosen {
        let marker = markers[owner.marker];
        let marked_at =
            Some(marker.time).filter(|&time| time != 0 && marker.life == owner.fit.life);
        all.add(recording, dump, owner.fit, marked_at);
    }
    let mut unmet = Vec::new();
    for ((marker, refusal), pair) in markers.into_iter().zip(refusals).zip(by_marker) {
        match pair {
            None => unmet.push((marker, refusal)),
            Some(_) => all.log.notes.extend(refusal.map(|refusal| refusal.message)),
        }
    }
    unmet
}

/// Each distinct file, and for each marker the numbers of those that have its name.
fn list_candidates(
    finder: &Finder,
    markers: &[&Marker],
    tried: &mut FxHashSet<FileId>,
) -> (Vec<PathBuf>, Vec<Vec<usize>>) {
    let (mut paths, mut numbers) = (Vec::new(), FxHashMap::default());
    let mut number = |(id, path): (FileId, PathBuf)| {
        *numbers.entry(id).or_insert_with(|| {
            paths.push(path);
            paths.len() - 1
        })
    };
    let of_marker = |marker: &&Marker| {
        finder.candidates(marker.life, &marker.path).into_iter().map(&mut number).collect()
    };
    let candidates = markers.iter().map(of_marker).collect();
    tried.extend(numbers.keys());
    (paths, candidates)
}

/// The fit is to the marker's process, or to the one that the dump names if the marker's process
/// only wrote the dump for it, as `capture` does.
fn judge(dump: &Listing, marker: &Marker, recording: &Recording) -> Result<(Rank, Fit), Warning> {
    let pid = recording.processes.life(marker.life).pid;
    let own = Fit::judge(dump, marker.life, recording).or_else(|reason| {
        Fit::by_start(dump, marker, recording).filter(|_| dump.pid == Some(pid)).ok_or(reason)
    });
    let other_pid = dump.pid.filter(|&other| other != pid);
    let other = other_pid
        .and_then(|pid| Fit::best(dump, recording.processes.lives_of(pid), recording).ok());
    let better = other.filter(|other| other.inside > own.map_or(0, |own| own.inside));
    let fit =
        better.map_or(own, Ok).map_err(|reason| stale(dump, recording, marker.life, reason))?;
    let rank = Rank {
        is_empty: dump.functions.is_empty(),
        grade: Reverse(fit.grade()),
        distance: if marker.time == 0 {
            0
        } else {
            fit.clock.convert(first_time(dump)).abs_diff(marker.time)
        },
        has_other_pid: other_pid.is_some(),
    };
    Ok((rank, fit))
}
