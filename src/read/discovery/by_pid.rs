//! Proposes the dumps that no marker leads to, by the PID in their names or headers.

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::by_marker::Unmet;
use super::find::{name_of, number_in_name};
use super::matcher::{FIRST_HOST_PID, Foreign, Matcher};
use crate::format::sniff::{FileKind, sniff};
use crate::format::{jitdump, oprofile};
use crate::model::{ImageId, Pid};
use crate::os::id_at;
use crate::read::jit_file::{Format, JitFile};
use crate::read::recording::is_dump_name;
use crate::util::shown;

const OPROFILE_FOLDERS: [&str; 2] = ["/tmp/.oprofile/jitdump", "/var/lib/oprofile/jitdump"];

/// The names and first bytes of dumps, by PID. A copy of a dump shares one or both.
type Fingerprints = FxHashSet<(Pid, Vec<u8>)>;

fn fingerprints(pid: Pid, dump: &JitFile) -> [(Pid, Vec<u8>); 2] {
    [name_of(dump.path()), &dump.bytes[..dump.bytes.len().min(256)]]
        .map(|bytes| (pid, bytes.to_vec()))
}

impl Matcher<'_> {
    /// Also warns of the `unmet` markers that still have no dump afterwards.
    pub fn match_dumps(&mut self, unmet: Vec<Unmet>) {
        let processes = self.processes;
        let mut known = Fingerprints::default();
        for found in &self.matches {
            known.extend(fingerprints(processes.images[found.score.image].pid, &found.parsed.file));
        }
        let mut foreign = Vec::new();
        for path in self.dump_paths() {
            if id_at(&path).is_some_and(|id| self.tried.insert(id)) {
                foreign.extend(self.match_dump(path, &mut known));
            }
        }
        let named = |(marker, _): &Unmet| (marker.image, number_in_name(name_of(&marker.path)));
        let marked: FxHashSet<_> = unmet.iter().map(named).collect();
        self.match_by_address(foreign, |image, pid| marked.contains(&(image, Some(pid))));

        // A dump that was renamed stands in for the one that its process marked.
        let mut lacking: FxHashMap<ImageId, isize> = FxHashMap::default();
        processes.markers.iter().for_each(|marker| *lacking.entry(marker.image).or_default() += 1);
        for found in &self.matches {
            let children = found.early_mappers.iter().filter(|&&image| image != found.score.image);
            children
                .chain([&found.score.image])
                .for_each(|&image| *lacking.entry(image).or_default() -= 1);
        }
        self.log.warnings.extend(
            unmet
                .into_iter()
                .map(|(marker, why)| (marker.image, why))
                .filter(|(image, _)| lacking[image] > 0),
        );
    }

    /// The listed dumps, then those where runtimes put them for the processes with JIT memory.
    fn dump_paths(&mut self) -> Vec<PathBuf> {
        let marked: FxHashSet<ImageId> =
            self.processes.markers.iter().map(|marker| marker.image).collect();
        let mut paths = self.finder.listed.clone();
        paths.retain(|path| name_of(path).ends_with(b".dump"));
        for (id, image) in self.processes.images.iter_enumerated() {
            if image.memory.has_jit_memory {
                let jitdump = PathBuf::from(format!("/tmp/jit-{}.dump", image.pid));
                if !marked.contains(&id) {
                    self.note_search(id, &jitdump);
                }
                paths.push(jitdump);
                paths.extend(
                    OPROFILE_FOLDERS.map(|folder| format!("{folder}/{}.dump", image.pid).into()),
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
        let named = if is_oprofile || is_dump_name(name) { number_in_name(name) } else { None };
        let is_dump = matches!(sniff(bytes), FileKind::Jitdump | FileKind::Oprofile);
        let foreign = |pid| is_dump.then(|| Foreign { path: path.clone(), format, pid: Some(pid) });
        let recorded = |pid| Some((pid, *self.processes.images_of(pid).last()?));
        let Some((pid, last)) = stated.into_iter().chain(named).find_map(recorded) else {
            return foreign(stated.or(named)?);
        };
        if self.processes.is_injected(pid) {
            return None;
        }
        let may_be_contained = pid < FIRST_HOST_PID;
        let read = file.and_then(|file| self.finder.parse(file, format));
        let Some((score, parsed)) = self.score_by_pid(&read, last).zip(read.ok()) else {
            return if may_be_contained { foreign(pid) } else { None };
        };
        let own = fingerprints(pid, &parsed.file);
        if own.iter().any(|fingerprint| known.contains(fingerprint)) {
            self.log.notes.push(format!("{}: not used, as another copy is", shown(&path)));
            return None;
        }
        // With neither a marker nor a clock, only its addresses can vouch for a second dump.
        let is_second = !score.clock.is_exact() && self.matched.contains(&score.image);
        if score.inside == 0 && !parsed.functions.is_empty() && (may_be_contained || is_second) {
            return foreign(pid);
        }
        known.extend(own);
        self.accept(parsed, score);
        None
    }
}
