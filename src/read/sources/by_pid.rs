//! Proposes the dumps and maps that no marker leads to, by the PID in their names or headers.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::by_marker::Unmet;
use super::find;
use super::find::name_of;
use super::matcher::{FIRST_HOST_PID, Foreign, Matcher};
use super::score::Score;
use crate::format::sniff::{FileKind, sniff};
use crate::format::{jitdump, oprofile, perf_map};
use crate::model::{LifeId, Pid};
use crate::os;
use crate::os::id_at;
use crate::read::jit_file::{Format, JitFile, Parsed};
use crate::read::recording::is_dump_name;
use crate::util::shown;

const OPROFILE_FOLDERS: [&str; 2] = ["/tmp/.oprofile/jitdump", "/var/lib/oprofile/jitdump"];

/// The names and first bytes of dumps, by PID. A copy of a dump shares one or both.
type Fingerprints = FxHashSet<(Pid, Vec<u8>)>;

fn fingerprints(pid: Pid, dump: &JitFile) -> [(Pid, Vec<u8>); 2] {
    [name_of(dump.path()), &dump.bytes[..dump.bytes.len().min(256)]]
        .map(|bytes| (pid, bytes.to_vec()))
}

/// The first number in a name such as `jit-PID.dump`.
fn number_in_name(name: &[u8]) -> Option<Pid> {
    let digits = name.split(|byte| !byte.is_ascii_digit()).find(|digits| !digits.is_empty())?;
    str::from_utf8(digits).ok()?.parse().ok().map(Pid)
}

impl Matcher<'_> {
    /// Also warns of the `unmet` markers that still have no dump afterwards.
    pub fn match_dumps(&mut self, unmet: Vec<Unmet>) {
        let processes = self.processes;
        let mut known = Fingerprints::default();
        for found in &self.matches {
            known.extend(fingerprints(processes.lives[found.score.life].pid, &found.parsed.file));
        }
        let mut foreign = Vec::new();
        for path in self.dump_paths() {
            if id_at(&path).is_some_and(|id| self.tried.insert(id)) {
                foreign.extend(self.match_dump(path, &mut known));
            }
        }
        let named = |(marker, _): &Unmet| (marker.life, number_in_name(name_of(&marker.path)));
        let marked: FxHashSet<_> = unmet.iter().map(named).collect();
        self.match_by_address(foreign, |life, pid| marked.contains(&(life, Some(pid))));
        self.report_refusals(|life| processes.has_jit_memory(life));

        // A dump that was renamed stands in for the one that its process marked.
        let mut lacking: FxHashMap<LifeId, isize> = FxHashMap::default();
        processes.markers.iter().for_each(|marker| *lacking.entry(marker.life).or_default() += 1);
        self.matches.iter().for_each(|found| *lacking.entry(found.score.life).or_default() -= 1);
        self.log.warnings.extend(
            unmet
                .into_iter()
                .map(|(marker, why)| (marker.life, why))
                .filter(|(life, _)| lacking[life] > 0),
        );
    }

    /// The listed dumps, then those where runtimes put them for the processes with JIT memory.
    fn dump_paths(&mut self) -> Vec<PathBuf> {
        let marked: FxHashSet<LifeId> =
            self.processes.markers.iter().map(|marker| marker.life).collect();
        let mut paths = self.finder.listed.clone();
        paths.retain(|path| name_of(path).ends_with(b".dump"));
        for (id, life) in self.processes.lives.iter_enumerated() {
            if life.memory.has_jit_memory {
                let jitdump = PathBuf::from(format!("/tmp/jit-{}.dump", life.pid));
                if !marked.contains(&id) {
                    self.note_search(id, &jitdump);
                }
                paths.push(jitdump);
                paths.extend(
                    OPROFILE_FOLDERS.map(|folder| format!("{folder}/{}.dump", life.pid).into()),
                );
            }
        }
        paths
    }

    /// Gives the dump back if only its addresses can tell whose it is.
    fn match_dump(&mut self, path: PathBuf, known: &mut Fingerprints) -> Option<Foreign> {
        let name = name_of(&path);
        let file = self.finder.open(&path);
        let bytes: &[u8] = file.as_deref().unwrap_or_default();
        let is_oprofile = oprofile::pid_in_name(name).is_some();
        let format = if is_oprofile { Format::Oprofile } else { Format::Jitdump };
        let stated = jitdump::Header::parse(bytes).map(|header| Pid(header.pid));
        let named = number_in_name(name).filter(|_| is_oprofile || is_dump_name(name));
        let is_dump = matches!(sniff(bytes), FileKind::Jitdump | FileKind::Oprofile);
        let foreign = |pid| is_dump.then(|| Foreign { path: path.clone(), format, pid });
        let recorded = |pid| Some((pid, *self.processes.lives_of(pid).last()?));
        let Some((pid, last)) = stated.into_iter().chain(named).find_map(recorded) else {
            return foreign(stated.or(named)?);
        };
        if self.processes.is_injected(pid) {
            return None;
        }
        let may_be_contained = pid < FIRST_HOST_PID;
        let read = file.and_then(|file| self.finder.parse(file, format));
        let Some((parsed, score)) = self.score_by_pid(read, last) else {
            return foreign(pid).filter(|_| may_be_contained);
        };
        let own = fingerprints(pid, &parsed.file);
        if own.iter().any(|fingerprint| known.contains(fingerprint)) {
            self.log.notes.push(format!("{}: not used, as another copy is", shown(&path)));
            return None;
        }
        // With neither a marker nor a clock, only its addresses can vouch for a second dump.
        let is_second = !score.clock.is_exact() && self.matched.contains(&score.life);
        if score.inside == 0 && !parsed.functions.is_empty() && (may_be_contained || is_second) {
            return foreign(pid);
        }
        known.extend(own);
        self.accept(parsed, score, None);
        None
    }

    pub fn match_maps(&mut self) {
        let processes = self.processes;
        let pids_of = |found: &super::matcher::Match| {
            Some((processes.lives[found.score.life].pid, found.parsed.file.pid?))
        };
        let inner_pids: FxHashMap<Pid, Pid> = self.matches.iter().filter_map(pids_of).collect();
        let has_jit = |id: LifeId| {
            processes
                .lives_of(processes.lives[id].pid)
                .iter()
                .any(|&id| processes.has_jit_memory(id))
        };
        for (id, life) in processes.lives.iter_enumerated() {
            if processes.lives_of(life.pid).last() == Some(&id) && !processes.is_injected(life.pid)
            {
                let is_running = has_jit(id) && life.exited.is_none();
                let live_inner =
                    || is_running.then(|| os::inner_pid(life.pid.0)).flatten().map(Pid);
                self.match_map(
                    id,
                    inner_pids.get(&life.pid).copied().or_else(live_inner),
                    has_jit(id),
                );
            }
        }
        let mut in_tmp = Vec::new();
        if processes
            .lives
            .iter_enumerated()
            .any(|(id, life)| life.memory.has_jit_memory && !self.matched.contains(&id))
        {
            let _ = find::list(Path::new("/tmp"), 0, &mut in_tmp, &mut self.log.notes);
        }
        let as_map = |path: &PathBuf| {
            let pid = Pid(perf_map::pid_in_name(name_of(path))?);
            Some(Foreign { path: path.clone(), format: Format::PerfMap, pid })
        };
        let contained = in_tmp.iter().filter_map(as_map).filter(|map| map.pid < FIRST_HOST_PID);
        let mut foreign: Vec<_> =
            self.finder.listed.iter().filter_map(as_map).chain(contained).collect();
        foreign.retain(|map| map.pid < FIRST_HOST_PID || processes.lives_of(map.pid).is_empty());
        foreign.retain(|map| id_at(&map.path).is_some_and(|file| self.tried.insert(file)));
        self.match_by_address(foreign, |_, _| false);
        self.report_refusals(has_jit);
    }

    /// Takes the best of the maps that have the life's PID, or the `inner` one of its container.
    fn match_map(&mut self, life: LifeId, inner: Option<Pid>, has_jit: bool) {
        let outer = self.processes.lives[life].pid;
        let mut best: Option<(Parsed, Score)> = None;
        for pid in [outer].into_iter().chain(inner.filter(|&inner| inner != outer)) {
            let recorded = PathBuf::from(format!("/tmp/perf-{pid}.map"));
            if has_jit {
                self.note_search(life, &recorded);
            }
            let mut candidates = self.finder.candidates(life, &recorded);
            candidates.retain(|(file, _)| !self.tried.contains(file));
            for (_, path) in candidates {
                // Many containers share an inner PID, so there the addresses must agree.
                if let Some((parsed, score)) =
                    self.score_by_pid(self.finder.read(&path, Format::PerfMap), life)
                    && (pid == outer || score.inside > 0)
                    && best.as_ref().is_none_or(|(_, best)| score.grade() > best.grade())
                {
                    best = Some((parsed, score));
                }
            }
        }
        if let Some((parsed, score)) = best {
            self.accept(parsed, score, None);
        }
    }
}
