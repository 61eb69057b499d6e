//! Matches perf maps to processes, by the PID in their names or else by their addresses.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::find;
use super::find::name_of;
use super::matcher::{FIRST_HOST_PID, Foreign, Match, Matcher};
use super::score::Score;
use super::shortlist::{FEW, Shortlist};
use crate::api::{Result, Warning};
use crate::format::perf_map;
use crate::model::{ImageId, Pid};
use crate::os;
use crate::os::{FileId, id_at};
use crate::read::jit_file::{Format, Parsed};

/// Maps that have been read and are nobody's yet. Many containers' maps can have one name.
#[derive(Default)]
struct MapCache {
    maps: FxHashMap<FileId, Result<Parsed, Warning>>,
    namesakes: FxHashMap<Pid, (Vec<FileId>, Shortlist)>,
}

impl Matcher<'_> {
    pub fn match_maps(&mut self) {
        let processes = self.processes;
        let pids_of =
            |found: &Match| Some((processes.images[found.score.image].pid, found.parsed.file.pid?));
        let inner_pids: FxHashMap<Pid, Pid> = self.matches.iter().filter_map(pids_of).collect();
        let has_jit = |id: ImageId| {
            // What a fork inherits and gives up with an exec is in its parent's map.
            let images = processes.images_of(processes.images[id].pid);
            images.iter().any(|&id| processes.images[id].memory.has_jit_memory)
                || images.last().is_some_and(|&id| processes.has_jit_memory(id))
        };
        let mut cache = MapCache::default();
        for (id, image) in processes.images.iter_enumerated() {
            if processes.images_of(image.pid).last() == Some(&id)
                && !processes.is_injected(image.pid)
            {
                let is_running = has_jit(id) && image.exited.is_none();
                let live_inner =
                    || is_running.then(|| os::inner_pid(image.pid.0)).flatten().map(Pid);
                let inner = inner_pids.get(&image.pid).copied().or_else(live_inner);
                self.match_map(&mut cache, id, inner, has_jit(id));
            }
        }
        let foreign = self.foreign_maps();
        self.match_by_address(foreign, |_, _| false);
        if !self.unmatched().is_empty() {
            let as_map = |path| Foreign { path, format: Format::PerfMap, pid: None };
            self.match_by_address(
                self.finder.renamed_maps().into_iter().map(as_map).collect(),
                |_, _| false,
            );
        }
        self.report_refusals(has_jit);
    }

    /// The maps whose PID is not recorded, or may be a container's.
    fn foreign_maps(&mut self) -> Vec<Foreign> {
        let mut in_tmp = Vec::new();
        if !self.unmatched().is_empty() {
            let _ =
                find::list(Path::new("/tmp"), 0, find::is_likely, &mut in_tmp, &mut self.log.notes);
        }
        let with_pid =
            |path: &PathBuf| Some((path.clone(), Pid(perf_map::pid_in_name(name_of(path))?)));
        let contained = in_tmp.iter().filter_map(with_pid).filter(|(_, pid)| *pid < FIRST_HOST_PID);
        let maps = self.finder.listed.iter().filter_map(with_pid).chain(contained);
        maps.filter(|(_, pid)| *pid < FIRST_HOST_PID || self.processes.images_of(*pid).is_empty())
            .filter(|(path, _)| id_at(path).is_some_and(|file| self.tried.insert(file)))
            .map(|(path, pid)| Foreign { path, format: Format::PerfMap, pid: Some(pid) })
            .collect()
    }

    /// Takes the best of the maps that have the image's PID, or the `inner` one of its container.
    fn match_map(
        &mut self,
        cache: &mut MapCache,
        image: ImageId,
        inner: Option<Pid>,
        has_jit: bool,
    ) {
        let outer = self.processes.images[image].pid;
        let mut scored: Vec<(FileId, Score)> = Vec::new();
        for pid in [outer].into_iter().chain(inner.filter(|&inner| inner != outer)) {
            let recorded = PathBuf::from(format!("/tmp/perf-{pid}.map"));
            if has_jit {
                self.note_search(image, &recorded);
            }
            for file in self.map_candidates(cache, image, pid, &recorded) {
                let score = self.score_by_pid(&cache.maps[&file], image);
                // Many containers share an inner PID, so there the addresses must agree.
                scored.extend(
                    score
                        .filter(|score| pid == outer || score.inside > 0)
                        .map(|score| (file, score)),
                );
            }
        }
        let bytes = |file| cache.maps[file].as_ref().ok().map(|map| &map.file.bytes[..]);
        // A late copy is as good as its original.
        let is_vouched_for =
            |copy| scored.iter().any(|(file, score)| !score.is_newer && bytes(file) == bytes(copy));
        let vouched = scored.iter().map(|(file, score)| {
            (*file, Score { is_newer: score.is_newer && !is_vouched_for(file), ..*score })
        });
        // Of equals, `max_by_key` gives the last.
        let best = vouched.rev().max_by_key(|(_, score)| (score.grade(), !score.is_newer));
        if let Some((file, score)) = best
            && let Some(Ok(parsed)) = cache.maps.remove(&file)
        {
            self.accept(parsed, score);
        }
    }

    /// The maps of `pid` that could be a process image's, in the order of preference. All are in the cache.
    fn map_candidates(
        &self,
        cache: &mut MapCache,
        image: ImageId,
        pid: Pid,
        recorded: &Path,
    ) -> Vec<FileId> {
        let read_all = |maps: &mut FxHashMap<_, _>, mut files: Vec<(FileId, PathBuf)>| {
            files.retain(|(file, _)| !self.tried.contains(file));
            let unread = files.par_iter().filter(|(file, _)| !maps.contains_key(file));
            let read: Vec<_> = unread
                .map(|(file, path)| (*file, self.finder.read(path, Format::PerfMap)))
                .collect();
            maps.extend(read);
            files.into_iter().map(|(file, _)| file).collect::<Vec<_>>()
        };
        let MapCache { maps, namesakes } = cache;
        let (listed, shortlist) = namesakes.entry(pid).or_insert_with(|| {
            let files = read_all(maps, self.finder.namesakes(recorded));
            let numbered = files.iter().enumerate();
            let shortlist = Shortlist::new(
                numbered.filter_map(|(number, file)| Some((number, maps[file].as_ref().ok()?))),
            );
            (files, shortlist)
        });
        let mut files = match listed.len() {
            0..=FEW => listed.clone(),
            _ => shortlist
                .in_memory_of(self.processes, image)
                .into_iter()
                .map(|number| listed[number])
                .collect(),
        };
        for file in read_all(maps, self.finder.at_known_paths(image, recorded)) {
            files.extend((!files.contains(&file)).then_some(file));
        }
        files.retain(|file| !self.tried.contains(file) && maps.contains_key(file));
        files
    }
}
