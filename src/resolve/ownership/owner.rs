//! Which process began a dump. Its forks keep it mapped, so after an attach a marker does not tell.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{DumpTime, ImageId, Pid};
use crate::os;
use crate::read::discovery::{FIRST_HOST_PID, Match, name_of, number_in_name};
use crate::read::recording::Processes;

pub struct Origin {
    /// `None` if that process is not recorded, or cannot be told from the others.
    pub owner: Option<ImageId>,
    /// If it cannot, the images that it may be.
    pub candidates: FxHashSet<ImageId>,
    /// Whether the dump's PIDs are those of the recording's namespace.
    pub has_recorded_pids: bool,
}

/// For each image, the PID in the latest dump that it had mapped when the recording began, if it
/// had older ones of other PIDs too. That is its own, or its nearest ancestor's.
pub struct LatestPids(FxHashMap<ImageId, Pid>);

impl LatestPids {
    pub fn new(matches: &[Match]) -> Self {
        let mut all: FxHashMap<ImageId, Vec<(DumpTime, Pid)>> = FxHashMap::default();
        for Match { parsed, early_mappers, .. } in matches {
            for &image in early_mappers {
                all.entry(image)
                    .or_default()
                    .extend(parsed.file.pid.map(|pid| (parsed.history.first_time, pid)));
            }
        }
        let latest = |(image, dumps): (ImageId, Vec<(DumpTime, Pid)>)| {
            let &(_, latest) = dumps.iter().max()?;
            dumps.iter().any(|&(_, pid)| pid != latest).then_some((image, latest))
        };
        Self(all.into_iter().filter_map(latest).collect())
    }
}

impl Origin {
    /// `stated` holds each process and thread that the dump's records name.
    pub fn of(
        found: &Match,
        stated: &[(Pid, Pid)],
        latest: &LatestPids,
        processes: &Processes,
    ) -> Self {
        let Match { parsed, score, early_mappers, .. } = found;
        let pid_of = |image: ImageId| processes.images[image].pid;
        let named = number_in_name(name_of(parsed.file.path()));
        let header = parsed.file.pid.unwrap_or(pid_of(score.image));
        let is_named = |image: &ImageId| header == pid_of(*image) || named == Some(pid_of(*image));
        let by = |owner, has_recorded_pids| Self {
            owner,
            candidates: FxHashSet::default(),
            has_recorded_pids,
        };
        if let Some(image) = [score.image].iter().chain(early_mappers).copied().find(is_named) {
            return by(Some(image), true);
        }
        let ids: FxHashSet<Pid> = stated.iter().flat_map(|&(pid, tid)| [pid, tid]).collect();
        if early_mappers.is_empty() {
            return by(Some(score.image), ids.contains(&pid_of(score.image)));
        }
        let shows_namespace = |&image: &ImageId| {
            ids.contains(&pid_of(image))
                || latest.0.get(&image) == Some(&pid_of(image))
                || processes.images[image].early_parent == Some(header) && header >= FIRST_HOST_PID
        };
        if early_mappers.iter().any(shows_namespace) {
            return by(None, true);
        }

        let pids: FxHashSet<Pid> = early_mappers.iter().map(|&image| pid_of(image)).collect();
        let inner_pid = |image: ImageId| {
            let is_running = processes.images[image].exited.is_none();
            let live = || is_running.then(|| os::inner_pid(pid_of(image).0)).flatten().map(Pid);
            live().filter(|&inner| inner != pid_of(image)).or(latest.0.get(&image).copied())
        };
        let may_be_owner = |image: &ImageId| {
            inner_pid(*image).is_none_or(|inner| inner == header)
                && processes.images[*image]
                    .early_parent
                    .is_none_or(|parent| !pids.contains(&parent))
        };
        let candidates: Vec<ImageId> = early_mappers.iter().copied().filter(may_be_owner).collect();
        // Alone, it could also be a worker whose master is not recorded. But few runtimes fork once
        // they have threads, and a host gives no runtime a low PID.
        let is_certain = |image: ImageId| {
            let has_one_writer = stated.iter().all(|&(pid, _)| pid == header);
            let is_contained = header < FIRST_HOST_PID || processes.images[image].has_threads;
            early_mappers.len() > 1 || inner_pid(image).is_some() || has_one_writer && is_contained
        };
        match candidates[..] {
            [image] if is_certain(image) => by(Some(image), false),
            _ => Self {
                owner: None,
                candidates: candidates.into_iter().collect(),
                has_recorded_pids: false,
            },
        }
    }
}
