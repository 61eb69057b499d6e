//! Builds the planned ELF files and puts them in their folders.

mod folders;
mod replaced;
mod worker;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use folders::ElfFolders;
use index_vec::IndexVec;
use rayon::prelude::*;
use replaced::Replaced;
use rustc_hash::FxHashMap;
use worker::Worker;

use crate::api::{Error, Options, Result};
use crate::model::ElfId;
use crate::os::Kept;
use crate::read::recording::Input;
use crate::read::sources::Sources;
use crate::resolve::symbols::Symbols;
use crate::util::Progress;
use crate::write::buildid_cache::Cache;
use crate::write::elf::Window;
use crate::write::plan::{Plan, PlannedFile};

type BuildId = [u8; 20];

/// Files above this weight are built only a few at a time, so that memory does not grow with
/// the number of threads.
const HEAVY: u32 = 256 << 10;
const HEAVY_WORKERS: usize = 4;
/// Each holds up to five descriptors. More would only queue for the folder's lock.
const LIGHT_WORKERS: usize = 8;

/// What is known of the planned files only once they are written.
pub struct Stored<'run> {
    sources: &'run Sources,
    folders: ElfFolders,
    pub build_ids: IndexVec<ElfId, BuildId>,
    pub windows: FxHashMap<ElfId, Window>,
    pub replaced: Replaced,
}

pub fn write<'run>(
    plan: &Plan,
    symbols: &Symbols<'run>,
    input: &Input,
    options: &Options,
    kept: &Kept,
    progress: &Progress,
) -> Result<Stored<'run>> {
    let folders = ElfFolders::new(plan, symbols, input, options)?;
    let cache_folder = options.buildid_dir.as_deref().filter(|_| !plan.files.is_empty());
    let cache = cache_folder.map(Cache::open).transpose()?;
    let kept = kept.named(folders::PREFIX);
    let replaced = Replaced::default();
    let job = Job {
        replaced: &replaced,
        plan,
        symbols,
        progress,
        folders: &folders,
        kept,
        cache,
        done: 0.into(),
    };
    let mut build_ids = vec![BuildId::default(); plan.files.len()];
    let mut windows = job.run(&mut build_ids, HEAVY_WORKERS, |file| file.weight > HEAVY)?;
    windows.extend(job.run(&mut build_ids, LIGHT_WORKERS, |file| file.weight <= HEAVY)?);
    let windows = windows.into_iter().collect();
    Ok(Stored { sources: symbols.sources, folders, build_ids: build_ids.into(), windows, replaced })
}

impl Stored<'_> {
    /// Sets `path` to the path by which the recording refers to `file`.
    pub fn recorded_path(&self, plan: &Plan, file: ElfId, path: &mut Vec<u8>) {
        let planned = &plan.files[file];
        let source = self.sources.source_id(plan.members(planned)[0]);
        path.clear();
        self.folders.of(source).push_recorded(path, planned.layout);
        if let Some(folder) = folders::own_folder(planned, &self.build_ids[file]) {
            path.extend(folder.bytes().chain(*b"/"));
        }
        folders::push_name(path, self.sources.sources[source].pid, planned, &self.build_ids[file]);
    }
}

struct Job<'a> {
    plan: &'a Plan,
    symbols: &'a Symbols<'a>,
    progress: &'a Progress,
    kept: Option<Kept>,
    folders: &'a ElfFolders,
    cache: Option<Cache>,
    replaced: &'a Replaced,
    done: AtomicU64,
}

impl Job<'_> {
    /// Writes the chosen files. They are started in order, so the first failure is always the
    /// one that is reported.
    fn run(
        &self,
        build_ids: &mut [BuildId],
        most_workers: usize,
        is_chosen: impl Fn(&PlannedFile) -> bool + Sync,
    ) -> Result<Vec<(ElfId, Window)>> {
        let chosen = self.plan.files.iter().filter(|file| is_chosen(file));
        let workers = chosen.take(most_workers).count();
        if workers == 0 {
            return Ok(Vec::new());
        }
        let files = self.plan.files.iter_enumerated().zip(build_ids);
        let queue = Mutex::new(Some(files.filter(|((_, file), _)| is_chosen(file))));
        let next = || queue.lock().ok()?.as_mut()?.next();
        let work = |_| -> Result<_, (ElfId, Error)> {
            let mut worker = Worker::new(self);
            let mut windows = Vec::new();
            while let Some(((index, file), build_id)) = next() {
                let window = worker.write(file, build_id).map_err(|error| {
                    let _ = queue.lock().map(|mut queue| *queue = None);
                    (index, error)
                })?;
                windows.extend(window.map(|window| (index, window)));
                self.count(file);
            }
            Ok(windows)
        };
        let workers = workers.min(rayon::current_num_threads());
        let results: Vec<_> = (0..workers).into_par_iter().with_max_len(1).map(work).collect();
        let mut windows = Vec::new();
        let mut failures = Vec::new();
        for result in results {
            match result {
                Ok(more) => windows.extend(more),
                Err(failure) => failures.push(failure),
            }
        }
        failures.into_iter().min_by_key(|(index, _)| *index).map_or(Ok(windows), |(_, e)| Err(e))
    }

    fn count(&self, file: &PlannedFile) {
        let done = self.done.fetch_add(1, Ordering::Relaxed) + 1;
        let total = self.plan.files.len() as u64;
        if file.weight > HEAVY || done.is_multiple_of(256) || done == total {
            self.progress.tell("ELF files", done, total);
        }
    }
}
