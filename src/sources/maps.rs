//! Matches perf maps to processes: by PID, by the PID inside a container, then by address.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Sources;
use super::find::{self, Finder, name_of};
use super::fit::{FIRST_HOST_PID, Fit};
use super::log::stale;
use crate::format::perf_map;
use crate::host;
use crate::listing::{Kind, Listing};
use crate::recording::LifeId;

pub fn attach(finder: &Finder, all: &mut Sources) {
    let (recording, processes) = (finder.recording, &finder.recording.processes);
    let inner_pids: FxHashMap<u32, u32> =
        all.sources.iter().filter_map(|dump| Some((dump.pid, dump.listing.pid?))).collect();
    let mut served: FxHashSet<LifeId> = all.sources.iter().map(|dump| dump.life).collect();
    let (mut taken, mut refusals) = (FxHashSet::default(), Vec::new());

    for (id, life) in (0..).zip(&processes.lives) {
        let lives = processes.lives_of(life.pid);
        if lives.last() != Some(&id) || lives.iter().any(|&life| processes.life(life).is_injected) {
            continue;
        }
        let has_jit_memory =
            lives.iter().any(|&id| processes.ancestry(id).any(|life| life.memory.has_jit_memory));
        let is_running = has_jit_memory && life.exited.is_none();
        let inner = inner_pids
            .get(&life.pid)
            .copied()
            .or_else(|| host::inner_pid(life.pid).filter(|_| is_running));
        let mut best: Option<(Fit, Listing)> = None;
        for pid in [life.pid].into_iter().chain(inner.filter(|&inner| inner != life.pid)) {
            let recorded = PathBuf::from(format!("/tmp/perf-{pid}.map"));
            if has_jit_memory {
                all.log.looked(id, finder.places(&recorded));
            }
            for (_, path) in finder
                .candidates(id, &recorded)
                .into_iter()
                .filter(|(file, _)| !taken.contains(file))
            {
                let judged = finder.read(&path, Kind::PerfMap).and_then(|listing| {
                    let fit = Fit::best(&listing, lives, recording);
                    Ok((fit.map_err(|reason| stale(&listing, recording, id, reason))?, listing))
                });
                match judged {
                    // Many containers share an inner PID, so there the addresses must agree.
                    Ok((fit, _)) if pid != life.pid && fit.inside == 0 => {}
                    Ok(found)
                        if best.as_ref().is_none_or(|(fit, _)| found.0.grade() > fit.grade()) =>
                    {
                        best = Some(found)
                    }
                    Ok(_) => {}
                    Err(warning) => refusals.push((id, has_jit_memory, warning)),
                }
            }
        }
        if let Some((fit, listing)) = best {
            taken.insert(listing.file.id());
            served.insert(fit.life);
            all.add(recording, listing, fit, None);
        }
    }

    let mut needy = Fit::needy(recording, &served);
    let mut in_tmp = Vec::new();
    if !needy.is_empty() {
        let _ = find::list(Path::new("/tmp"), 0, &mut in_tmp, &mut all.log);
    }
    let with_pid = |path| Some((path, perf_map::pid_in_name(name_of(path))?));
    let contained = in_tmp
        .iter()
        .filter_map(|path| with_pid(path.as_path()))
        .filter(|(_, pid)| *pid < FIRST_HOST_PID);
    for (path, pid) in
        finder.listed.iter().filter_map(|path| with_pid(path.as_path())).chain(contained)
    {
        let is_recorded = pid >= FIRST_HOST_PID && !processes.lives_of(pid).is_empty();
        if needy.is_empty()
            || is_recorded
            || !host::id_at(path).is_some_and(|file| taken.insert(file))
        {
            continue;
        }
        let Ok(listing) = finder.read(path, Kind::PerfMap) else { continue };
        let Some(fit) = Fit::by_address(&listing, &needy, recording) else { continue };
        all.log.matched_by_address(path, pid, false, fit.life, recording);
        needy.retain(|&life| life != fit.life);
        served.insert(fit.life);
        all.add(recording, listing, fit, None);
    }

    for (life, has_jit_memory, warning) in refusals {
        all.log.refused(life, warning, has_jit_memory && !served.contains(&life));
    }
}
