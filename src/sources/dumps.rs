//! Matches jitdumps and OProfile dumps to processes: first by markers, then by PID, then by address.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::clock::{Precision, first_time};
use super::find::{Finder, identity, name_of};
use super::fit::{FIRST_HOST_PID, Fit};
use super::{Log, Sources};
use crate::advice;
use crate::format::sniff::{FileKind, sniff};
use crate::format::{jitdump, oprofile};
use crate::host::FileId;
use crate::listing::{Kind, Listing};
use crate::recording::{LifeId, Marker, Recording, is_dump_name};
use crate::report::{Code, Warning};
use crate::text::shown;

const OPROFILE_FOLDERS: [&str; 2] = ["/tmp/.oprofile/jitdump", "/var/lib/oprofile/jitdump"];

/// A marker that got no dump, and why, if a file was found.
type Unmet<'run> = (&'run Marker, Option<Warning>);

pub fn attach(finder: &Finder, all: &mut Sources) {
    let mut tried = FxHashSet::default();
    let mut unmet = attach_marked(finder, all, &mut tried);
    attach_unmarked(finder, all, &mut tried, &mut unmet);
    for (marker, refusal) in unmet {
        let warning = refusal.unwrap_or_else(|| {
            let places: Vec<String> =
                finder.places(&marker.path).iter().map(|place| shown(place)).collect();
            let process = advice::process(finder.recording, marker.life);
            let message = format!(
                "the dump of {process} is not at {}; pass its folder with --jit-dir",
                places.join(" or ")
            );
            Warning::new(Code::DumpMissing, message)
        });
        all.log.warnings.push((Some(marker.life), warning));
    }
}

fn stale(path: &Path, recording: &Recording, life: LifeId, reason: &str) -> Warning {
    let (path, process) = (shown(path), advice::process(recording, life));
    let message = format!(
        "{path}: not used for {process}, as it is from another run: {reason}; pass the right dump's folder with --jit-dir"
    );
    Warning::new(Code::DumpStale, message)
}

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

fn attach_marked<'run>(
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
        all.log
            .looked_for
            .extend(finder.places(&marker.path).into_iter().map(|place| (marker.life, place)));
        for (preference, &file) in candidates[which].iter().enumerate() {
            let judged = files[file].as_ref().map_err(Warning::clone).and_then(|listing| {
                let fit = judge_marked(listing, marker, recording)
                    .map_err(|reason| stale(&paths[file], recording, marker.life, reason))?;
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
            fit.life,
            fit.clock,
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

/// The listed files, then those in the runtimes' own folders under the PIDs of processes with JIT memory.
fn unmarked_paths(finder: &Finder, log: &mut Log) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        finder.listed.iter().filter(|path| name_of(path).ends_with(b".dump")).cloned().collect();
    for (id, life) in
        (0..).zip(&finder.recording.processes.lives).filter(|(_, life)| life.memory.has_jit_memory)
    {
        let jitdump = PathBuf::from(format!("/tmp/jit-{}.dump", life.pid));
        if !finder.recording.processes.markers.iter().take(1000).any(|marker| marker.life == id) {
            log.looked_for.extend(finder.places(&jitdump).into_iter().map(|place| (id, place)));
        }
        paths.push(jitdump);
        paths.extend(
            OPROFILE_FOLDERS.map(|folder| PathBuf::from(format!("{folder}/{}.dump", life.pid))),
        );
    }
    paths
}

/// The first number in a name such as `jit-PID.dump`.
fn number_in_name(name: &[u8]) -> Option<u32> {
    str::from_utf8(name.split(|byte| !byte.is_ascii_digit()).find(|digits| !digits.is_empty())?)
        .ok()?
        .parse()
        .ok()
}

fn attach_unmarked(
    finder: &Finder,
    all: &mut Sources,
    tried: &mut FxHashSet<FileId>,
    unmet: &mut Vec<Unmet>,
) {
    let (recording, processes) = (finder.recording, &finder.recording.processes);
    // Two copies of one dump begin alike.
    let beginning = |pid: u32, bytes: &[u8]| (pid, bytes[..bytes.len().min(96)].to_vec());
    let mut beginnings: FxHashSet<_> =
        all.sources.iter().map(|source| beginning(source.pid, &source.listing.file)).collect();
    let mut names: FxHashSet<_> = all
        .sources
        .iter()
        .map(|source| (source.life, name_of(source.listing.file.path()).to_vec()))
        .collect();
    let mut served: FxHashSet<LifeId> =
        all.sources.iter().map(|source| source.life).chain(all.heirs.keys().copied()).collect();
    let (mut strangers, mut refusals) = (Vec::new(), Vec::new());

    for path in unmarked_paths(finder, &mut all.log) {
        let name = name_of(&path);
        let kind =
            if oprofile::pid_in_name(name).is_some() { Kind::Oprofile } else { Kind::Jitdump };
        let named_pid =
            number_in_name(name).filter(|_| kind == Kind::Oprofile || is_dump_name(name));
        if !identity(&path).is_some_and(|id| tried.insert(id)) {
            continue;
        }
        let file = finder.open(&path);
        let is_dump = file
            .as_ref()
            .is_ok_and(|file| matches!(sniff(file), FileKind::Jitdump | FileKind::Oprofile));
        let stated_pid = file
            .as_ref()
            .ok()
            .and_then(|file| jitdump::Header::parse(file))
            .map(|header| header.pid);
        let lives = stated_pid
            .into_iter()
            .chain(named_pid)
            .map(|pid| processes.lives_of(pid))
            .find(|lives| !lives.is_empty());
        let Some((lives, &last)) = lives.and_then(|lives| Some((lives, lives.last()?))) else {
            strangers.extend(
                stated_pid.or(named_pid).filter(|_| is_dump).map(|pid| (path.clone(), kind, pid)),
            );
            continue;
        };
        let pid = processes.life(last).pid;
        if lives.iter().any(|&life| processes.life(life).is_injected)
            || file
                .as_ref()
                .is_ok_and(|file| !file.is_empty() && beginnings.contains(&beginning(pid, file)))
        {
            continue;
        }
        let judged = file.and_then(|file| finder.list_functions(file, kind)).and_then(|listing| {
            let fit = Fit::best(&listing, lives, recording)
                .map_err(|reason| stale(&path, recording, last, reason))?;
            Ok((listing, fit))
        });
        match judged {
            // With neither a marker nor a clock, only its addresses can vouch for a dump.
            Ok((listing, fit))
                if fit.inside == 0
                    && fit.clock.precision != Precision::Exact
                    && served.contains(&fit.life) =>
            {
                drop(listing)
            }
            Ok((listing, fit))
                if fit.inside == 0 && pid < FIRST_HOST_PID && !listing.functions.is_empty() =>
            {
                strangers.push((path.clone(), kind, pid))
            }
            Ok((listing, fit)) if names.insert((fit.life, name.to_vec())) => {
                beginnings.insert(beginning(pid, &listing.file));
                served.insert(fit.life);
                all.add(recording, listing, fit.life, fit.clock, None);
            }
            Ok(_) => {}
            Err(warning) => {
                strangers
                    .extend((is_dump && pid < FIRST_HOST_PID).then(|| (path.clone(), kind, pid)));
                refusals.push((last, warning));
            }
        }
    }

    // A dump from a PID namespace names a process that the recording knows by another number.
    let is_needy =
        |&id: &LifeId| processes.life(id).memory.has_jit_memory && !processes.life(id).is_injected;
    let mut needy: Vec<LifeId> = (0..processes.lives.len() as LifeId)
        .filter(is_needy)
        .filter(|id| !served.contains(id))
        .collect();
    for (path, kind, pid) in strangers {
        let listing = (!needy.is_empty()).then(|| finder.read(&path, kind).ok()).flatten();
        let Some((fit, listing)) = listing
            .and_then(|listing| Some((Fit::by_address(&listing, &needy, recording)?, listing)))
        else {
            all.log
                .notes
                .push(format!("{}: not used, as it matches no recorded process", shown(&path)));
            continue;
        };
        let was_marked = unmet.iter().any(|(marker, _)| {
            marker.life == fit.life && number_in_name(name_of(&marker.path)) == Some(pid)
        });
        all.log.matched_by_address(&path, pid, was_marked, fit.life, recording);
        needy.retain(|&life| life != fit.life);
        served.insert(fit.life);
        all.add(recording, listing, fit.life, fit.clock, None);
    }

    // A dump that was renamed stands in for the one that its process marked, but a second marker still wants its own.
    let mut spare: FxHashMap<LifeId, isize> = FxHashMap::default();
    all.sources.iter().for_each(|source| *spare.entry(source.life).or_default() += 1);
    processes.markers.iter().for_each(|marker| *spare.entry(marker.life).or_default() -= 1);
    unmet.retain(|(marker, _)| spare.get(&marker.life).is_some_and(|&spare| spare < 0));
    for (life, warning) in refusals {
        if served.contains(&life)
            || !processes.ancestry(life).any(|life| life.memory.has_jit_memory)
        {
            all.log.notes.push(warning.message);
        } else {
            all.log.warnings.push((Some(life), warning));
        }
    }
}

impl Log {
    /// Tells that a file with another `pid` was taken for `life`'s. It is a guess unless a marker
    /// or the PID itself shows a namespace.
    pub(super) fn matched_by_address(
        &mut self,
        path: &Path,
        pid: u32,
        was_marked: bool,
        life: LifeId,
        recording: &Recording,
    ) {
        let (path, process) = (shown(path), advice::process(recording, life));
        let message =
            format!("{path}: names PID {pid}, and was matched to {process} by its addresses");
        if was_marked || pid < FIRST_HOST_PID {
            self.notes.push(message);
        } else {
            self.warn(
                life,
                Code::SourceGuessed,
                format!("{message}; move it away if another process wrote it"),
            );
        }
    }
}
