//! Matches jitdumps to the processes that the recording shows mapping them.

use std::cmp::Reverse;
use std::path::PathBuf;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Sources;
use super::clock::first_time;
use super::find::Finder;
use super::fit::Fit;
use super::log::stale;
use crate::host::FileId;
use crate::listing::{Kind, Listing};
use crate::recording::{Marker, Recording};
use crate::report::Warning;

/// A marker that got no dump, and why, if a file was found.
pub type Unmet<'run> = (&'run Marker, Option<Warning>);

/// The fit to the marker's process, or to the one that the dump names if the marker's process
/// only wrote the dump for it, as `capture` does.
fn judge_marked(
    listing: &Listing,
    marker: &Marker,
    recording: &Recording,
) -> Result<Fit, &'static str> {
    let own = Fit::judge(listing, marker.life, recording);
    let named = listing.pid.filter(|&pid| pid != recording.processes.life(marker.life).pid);
    let other =
        named.and_then(|pid| Fit::best(listing, recording.processes.lives_of(pid), recording).ok());
    other.filter(|other| other.inside > own.map_or(0, |own| own.inside)).map_or(own, Ok)
}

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
    let (mut paths, mut numbers) = (Vec::new(), FxHashMap::default());
    let mut number = |(id, path): (FileId, PathBuf)| {
        *numbers.entry(id).or_insert_with(|| {
            paths.push(path);
            paths.len() - 1
        })
    };
    let candidates: Vec<Vec<usize>> = markers
        .iter()
        .map(|marker| {
            finder.candidates(marker.life, &marker.path).into_iter().map(&mut number).collect()
        })
        .collect();
    tried.extend(numbers.keys());
    let files: Vec<Result<Listing, Warning>> =
        paths.par_iter().map(|path| finder.read(path, Kind::Jitdump)).collect();

    // Containers can all call their dump jit-1.dump, so the best pairs are settled first.
    let (mut pairs, mut refusals) = (Vec::new(), vec![None; markers.len()]);
    for (which, marker) in markers.iter().enumerate() {
        all.log.looked(marker.life, finder.places(&marker.path));
        for (preference, &file) in candidates[which].iter().enumerate() {
            let judged = files[file].as_ref().map_err(Warning::clone).and_then(|listing| {
                let fit = judge_marked(listing, marker, recording)
                    .map_err(|reason| stale(listing, recording, marker.life, reason))?;
                let distance = if marker.time == 0 {
                    0
                } else {
                    fit.clock.convert(first_time(listing)).abs_diff(marker.time)
                };
                let is_foreign = listing.pid != Some(processes.life(marker.life).pid);
                Ok((
                    (
                        listing.functions.is_empty(),
                        Reverse(fit.grade()),
                        distance,
                        is_foreign,
                        preference,
                    ),
                    fit,
                ))
            });
            match judged {
                Ok((rank, fit)) => pairs.push((rank, which, file, fit)),
                Err(warning) => drop(refusals[which].get_or_insert(warning)),
            }
        }
    }
    pairs.sort_by_key(|&(rank, which, ..)| (rank, which));
    let (mut is_met, mut owners) =
        (vec![false; markers.len()], vec![None::<(usize, Fit)>; files.len()]);
    for (_, which, file, fit) in pairs {
        let marker = markers[which];
        is_met[which] = match owners[file] {
            _ if is_met[which] => true,
            None => owners[file].replace((which, fit)).is_none(),
            Some((_, owner)) if processes.life(owner.life).pid == processes.life(fit.life).pid => {
                true
            }
            // A child that forked before the recording began still maps its parent's dump.
            Some((first, owner))
                if marker.time == 0 && marker.address == markers[first].address =>
            {
                all.heirs.insert(marker.life, owner.life);
                true
            }
            Some(_) => false,
        };
    }

    let mut chosen: Vec<_> =
        owners.into_iter().zip(files).filter_map(|(owner, file)| owner.zip(file.ok())).collect();
    chosen.sort_by_key(|((which, _), _)| *which);
    for ((which, fit), listing) in chosen {
        let marker = markers[which];
        all.add(
            recording,
            listing,
            fit,
            Some(marker.time).filter(|&time| time != 0 && marker.life == fit.life),
        );
    }
    let mut unmet = Vec::new();
    for ((marker, refusal), is_met) in markers.into_iter().zip(refusals).zip(is_met) {
        match refusal {
            _ if !is_met => unmet.push((marker, refusal)),
            Some(refusal) => all.log.notes.push(refusal.message),
            None => {}
        }
    }
    unmet
}
