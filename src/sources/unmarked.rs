//! Matches dumps that no marker leads to: by their PID, or else by their addresses.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::find::{Finder, name_of};
use super::fit::{FIRST_HOST_PID, Fit};
use super::log::stale;
use super::marked::Unmet;
use super::{Precision, Sources};
use crate::format::sniff::{FileKind, sniff};
use crate::format::{jitdump, oprofile};
use crate::host::{FileId, id_at};
use crate::listing::{Kind, Listing};
use crate::recording::{LifeId, is_dump_name};
use crate::report::Warning;
use crate::text::shown;

const OPROFILE_FOLDERS: [&str; 2] = ["/tmp/.oprofile/jitdump", "/var/lib/oprofile/jitdump"];

struct Search<'run> {
    finder: &'run Finder<'run>,
    all: &'run mut Sources,
    /// The lives that have a dump.
    served: FxHashSet<LifeId>,
    /// The name and the first bytes of each dump, by PID. A copy of a dump shares one or both.
    known: FxHashSet<(u32, Vec<u8>)>,
    /// Dumps that may be from a PID namespace, with the PID that they name.
    strangers: Vec<(PathBuf, Kind, u32)>,
    refusals: Vec<(LifeId, Warning)>,
}

/// Skips the files in `tried`, and removes from `unmet` the markers whose dump it finds.
pub fn attach(
    finder: &Finder,
    all: &mut Sources,
    tried: &mut FxHashSet<FileId>,
    unmet: &mut Vec<Unmet>,
) {
    let processes = &finder.recording.processes;
    let served =
        all.sources.iter().map(|source| source.life).chain(all.heirs.keys().copied()).collect();
    let known = all.sources.iter().flat_map(|source| traits(source.pid, &source.listing)).collect();
    let mut search =
        Search { finder, all, served, known, strangers: Vec::new(), refusals: Vec::new() };
    for path in search.paths() {
        if id_at(&path).is_some_and(|id| tried.insert(id)) {
            search.by_pid(&path);
        }
    }
    search.by_address(unmet);

    let Search { all, served, refusals, .. } = search;
    for (life, warning) in refusals {
        let is_loss = !served.contains(&life)
            && processes.ancestry(life).any(|life| life.memory.has_jit_memory);
        all.log.refused(life, warning, is_loss);
    }
    // A dump that was renamed stands in for the one that its process marked.
    let mut spare: FxHashMap<LifeId, isize> = FxHashMap::default();
    all.sources.iter().for_each(|source| *spare.entry(source.life).or_default() += 1);
    processes.markers.iter().for_each(|marker| *spare.entry(marker.life).or_default() -= 1);
    unmet.retain(|(marker, _)| spare.get(&marker.life).is_some_and(|&spare| spare < 0));
}

fn traits(pid: u32, dump: &Listing) -> [(u32, Vec<u8>); 2] {
    [name_of(dump.file.path()), &dump.file[..dump.file.len().min(256)]]
        .map(|bytes| (pid, bytes.to_vec()))
}

/// The first number in a name such as `jit-PID.dump`.
fn number_in_name(name: &[u8]) -> Option<u32> {
    let digits = name.split(|byte| !byte.is_ascii_digit()).find(|digits| !digits.is_empty())?;
    str::from_utf8(digits).ok()?.parse().ok()
}

impl Search<'_> {
    /// The listed dumps, then those where runtimes put them for the processes with JIT memory.
    fn paths(&mut self) -> Vec<PathBuf> {
        let (finder, processes) = (self.finder, &self.finder.recording.processes);
        let marked: FxHashSet<LifeId> =
            processes.markers.iter().map(|marker| marker.life).collect();
        let mut paths: Vec<PathBuf> = finder
            .listed
            .iter()
            .filter(|path| name_of(path).ends_with(b".dump"))
            .cloned()
            .collect();
        for (id, life) in (0..).zip(&processes.lives).filter(|(_, life)| life.memory.has_jit_memory)
        {
            let jitdump = PathBuf::from(format!("/tmp/jit-{}.dump", life.pid));
            if !marked.contains(&id) {
                self.all.log.looked(id, finder.places(&jitdump));
            }
            paths.push(jitdump);
            paths.extend(
                OPROFILE_FOLDERS.map(|folder| format!("{folder}/{}.dump", life.pid).into()),
            );
        }
        paths
    }

    fn by_pid(&mut self, path: &Path) {
        let (recording, processes) = (self.finder.recording, &self.finder.recording.processes);
        let (name, file) = (name_of(path), self.finder.open(path));
        let kind =
            if oprofile::pid_in_name(name).is_some() { Kind::Oprofile } else { Kind::Jitdump };
        let stated = file
            .as_ref()
            .ok()
            .and_then(|file| jitdump::Header::parse(file))
            .map(|header| header.pid);
        let named = number_in_name(name).filter(|_| kind == Kind::Oprofile || is_dump_name(name));
        let is_dump = file
            .as_ref()
            .is_ok_and(|file| matches!(sniff(file), FileKind::Jitdump | FileKind::Oprofile));
        let stranger =
            |pid: Option<u32>| pid.filter(|_| is_dump).map(|pid| (path.to_owned(), kind, pid));
        let recorded = |pid| Some((pid, *processes.lives_of(pid).last()?));
        let Some((pid, last)) = stated.into_iter().chain(named).find_map(recorded) else {
            return self.strangers.extend(stranger(stated.or(named)));
        };
        let lives = processes.lives_of(pid);
        if lives.iter().any(|&life| processes.life(life).is_injected) {
            return;
        }

        let judged =
            file.and_then(|file| self.finder.list_functions(file, kind)).and_then(|listing| {
                let fit = Fit::best(&listing, lives, recording)
                    .map_err(|reason| stale(&listing, recording, last, reason))?;
                Ok((listing, fit))
            });
        let may_be_contained = pid < FIRST_HOST_PID;
        match judged {
            Err(warning) => {
                self.strangers.extend(stranger(Some(pid).filter(|_| may_be_contained)));
                self.refusals.push((last, warning));
            }
            Ok((listing, _))
                if traits(pid, &listing).iter().any(|key| self.known.contains(key)) =>
            {
                self.all.log.notes.push(format!("{}: not used, as another copy is", shown(path)));
            }
            // With neither a marker nor a clock, only its addresses can vouch for a second dump.
            Ok((listing, fit))
                if fit.inside == 0
                    && !listing.functions.is_empty()
                    && (may_be_contained
                        || fit.clock.precision != Precision::Exact
                            && self.served.contains(&fit.life)) =>
            {
                self.strangers.extend(stranger(Some(pid)));
            }
            Ok((listing, fit)) => self.add(listing, fit),
        }
    }

    fn by_address(&mut self, unmet: &[Unmet]) {
        let recording = self.finder.recording;
        let marked: FxHashSet<_> = unmet
            .iter()
            .map(|(marker, _)| (marker.life, number_in_name(name_of(&marker.path))))
            .collect();
        let mut needy = Fit::needy(recording, &self.served);
        for (path, kind, pid) in std::mem::take(&mut self.strangers) {
            let listing = (!needy.is_empty()).then(|| self.finder.read(&path, kind).ok()).flatten();
            let Some((fit, listing)) = listing
                .and_then(|listing| Some((Fit::by_address(&listing, &needy, recording)?, listing)))
            else {
                self.all
                    .log
                    .notes
                    .push(format!("{}: not used, as it matches no recorded process", shown(&path)));
                continue;
            };
            self.all.log.matched_by_address(
                &path,
                pid,
                marked.contains(&(fit.life, Some(pid))),
                fit.life,
                recording,
            );
            needy.retain(|&life| life != fit.life);
            self.add(listing, fit);
        }
    }

    fn add(&mut self, listing: Listing, fit: Fit) {
        self.known.extend(traits(self.finder.recording.processes.life(fit.life).pid, &listing));
        self.served.insert(fit.life);
        self.all.add(self.finder.recording, listing, fit, None);
    }
}
