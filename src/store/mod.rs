//! Builds the planned ELF files and puts them in their folders.

mod places;
mod worker;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use crate::buildid_cache::Cache;
use crate::elf::{Layout, Window};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::plan::{Plan, PlannedFile};
use crate::sources::Sources;
use places::Places;
use worker::Worker;

type BuildId = [u8; 20];

/// Files above this weight are built only a few at a time, so that memory does not grow with
/// the number of threads.
const HEAVY: u32 = 256 << 10;
const HEAVY_WORKERS: usize = 4;
/// Each holds up to five descriptors. More would only queue for the folder's lock.
const LIGHT_WORKERS: usize = 8;

/// What is known of the planned files only once they are written.
pub struct Stored {
    places: Places,
    build_ids: Vec<BuildId>,
    /// Sorted by file.
    windows: Vec<(u32, Window)>,
}

pub fn store(plan: &Plan, sources: &Sources, options: &Options) -> Result<Stored> {
    let places = Places::new(plan, sources, options)?;
    let cache_folder = options.buildid_dir.as_deref().filter(|_| !plan.files.is_empty());
    let cache = cache_folder.map(Cache::open).transpose()?;
    let job = Job { plan, sources, options, places: &places, cache, done: AtomicU64::new(0) };
    let mut build_ids = vec![BuildId::default(); plan.files.len()];
    let mut windows = job.run(&mut build_ids, HEAVY_WORKERS, |file| file.weight > HEAVY)?;
    windows.extend(job.run(&mut build_ids, LIGHT_WORKERS, |file| file.weight <= HEAVY)?);
    windows.sort_unstable_by_key(|(file, _)| *file);
    Ok(Stored { places, build_ids, windows })
}

impl Stored {
    pub fn build_id(&self, file: u32) -> &[u8] {
        &self.build_ids[file as usize]
    }

    pub fn window(&self, file: u32) -> Option<&Window> {
        let at = self.windows.binary_search_by_key(&file, |(file, _)| *file).ok()?;
        Some(&self.windows[at].1)
    }

    /// Sets `path` to the path by which the recording refers to `file`.
    pub fn recorded_path(&self, plan: &Plan, sources: &Sources, file: u32, path: &mut Vec<u8>) {
        let planned = &plan.files[file as usize];
        let source = sources.functions[plan.members(planned)[0] as usize].source;
        path.clear();
        self.places.of(source).push_recorded(path, planned.layout == Layout::Anchored);
        let pid = sources.sources[source as usize].pid;
        places::push_name(path, pid, planned, &self.build_ids[file as usize]);
    }
}

struct Job<'a> {
    plan: &'a Plan,
    sources: &'a Sources,
    options: &'a Options,
    places: &'a Places,
    cache: Option<Cache>,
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
    ) -> Result<Vec<(u32, Window)>> {
        let chosen = self.plan.files.iter().filter(|file| is_chosen(file));
        let workers = chosen.take(most_workers).count();
        if workers == 0 {
            return Ok(Vec::new());
        }
        let files = (0..).zip(&self.plan.files).zip(build_ids);
        let queue = Mutex::new(Some(files.filter(|((_, file), _)| is_chosen(file))));
        let next = || queue.lock().ok()?.as_mut()?.next();
        let work = |_| -> Result<_, (u32, Error)> {
            let (mut worker, mut windows) = (Worker::new(self), Vec::new());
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
        let (mut windows, mut failures) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(more) => windows.extend(more),
                Err(failure) => failures.push(failure),
            }
        }
        failures.into_iter().min_by_key(|(index, _)| *index).map_or(Ok(windows), |(_, e)| Err(e))
    }

    fn count(&self, file: &PlannedFile) {
        let (done, total) = (self.done.fetch_add(1, Ordering::Relaxed) + 1, self.plan.file_count());
        if file.weight > HEAVY || done.is_multiple_of(256) || done == total {
            self.options.progress.tell("ELF files", done, total);
        }
    }
}
