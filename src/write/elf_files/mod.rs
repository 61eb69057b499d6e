//! Builds the planned ELF files and puts them in their folders.

mod folders;
mod replaced;
mod worker;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use folders::ElfFolders;
use index_vec::{IndexVec, index_vec};
use rayon::prelude::*;
use replaced::Replaced;
use rustc_hash::FxHashMap;
use worker::Worker;

use crate::api::{Error, Options, Result};
use crate::model::ElfId;
use crate::os::ProtectedPaths;
use crate::read::recording::Input;
use crate::resolve::ownership::JitCode;
use crate::resolve::symbols::Symbols;
use crate::util::Progress;
use crate::write::buildid_cache::Cache;
use crate::write::elf::EhFrameMapping;
use crate::write::plan::{Plan, PlannedFile};

type BuildId = [u8; 20];

/// Files above this weight are built only a few at a time, so that memory does not grow with
/// the number of threads.
const HEAVY: u32 = 256 << 10;
const HEAVY_WORKERS: usize = 4;
/// Each holds up to five descriptors. More would only queue for the folder's lock.
const LIGHT_WORKERS: usize = 8;
const BATCH_FILES: usize = 64;
const BATCH_WEIGHT: u32 = 128 << 10;

/// What is known of the planned files only once they are written.
pub struct Stored<'run> {
    jit_code: &'run JitCode,
    folders: ElfFolders,
    pub build_ids: IndexVec<ElfId, BuildId>,
    pub eh_frame_mappings: FxHashMap<ElfId, EhFrameMapping>,
    pub replaced: Replaced,
}

pub fn write<'run>(
    plan: &Plan,
    symbols: &Symbols<'run>,
    input: &Input,
    options: &Options,
    protected: &ProtectedPaths,
    progress: &Progress,
) -> Result<Stored<'run>> {
    let folders = ElfFolders::new(plan, symbols, input, options)?;
    let cache_folder = options.buildid_dir.as_deref().filter(|_| !plan.files.is_empty());
    let cache = cache_folder.map(Cache::open).transpose()?;
    let protected = protected.named(folders::PREFIX);
    let replaced = Replaced::default();
    let job = Job {
        replaced: &replaced,
        plan,
        symbols,
        progress,
        folders: &folders,
        protected,
        cache,
        done: 0.into(),
    };
    let heavy = job.run(HEAVY_WORKERS, |file| file.weight > HEAVY)?;
    let light = job.run(LIGHT_WORKERS, |file| file.weight <= HEAVY)?;
    let mut build_ids = index_vec![BuildId::default(); plan.files.len()];
    let mut eh_frame_mappings = FxHashMap::default();
    for share in heavy.into_iter().chain(light) {
        share.build_ids.into_iter().for_each(|(id, build_id)| build_ids[id] = build_id);
        eh_frame_mappings.extend(share.eh_frame_mappings);
    }
    Ok(Stored { jit_code: symbols.jit_code, folders, build_ids, eh_frame_mappings, replaced })
}

impl Stored<'_> {
    /// Sets `path` to the path by which the recording refers to `file`.
    pub fn recorded_path(&self, plan: &Plan, file: ElfId, path: &mut Vec<u8>) {
        let planned = &plan.files[file];
        let matched = self.jit_code.jit_file_id(plan.members(planned)[0]);
        path.clear();
        self.folders.of(matched).push_recorded(path, &planned.kind);
        if let Some(folder) = folders::own_folder(planned, &self.build_ids[file]) {
            path.extend(folder.bytes().chain(*b"/"));
        }
        folders::push_name(
            path,
            self.jit_code.matched_files[matched].pid,
            planned,
            &self.build_ids[file],
        );
    }
}

struct Job<'a> {
    plan: &'a Plan,
    symbols: &'a Symbols<'a>,
    progress: &'a Progress,
    protected: Option<ProtectedPaths>,
    folders: &'a ElfFolders,
    cache: Option<Cache>,
    replaced: &'a Replaced,
    done: AtomicU64,
}

/// What one worker has written.
#[derive(Default)]
struct Share {
    build_ids: Vec<(ElfId, BuildId)>,
    eh_frame_mappings: Vec<(ElfId, EhFrameMapping)>,
}

impl Job<'_> {
    /// Writes the chosen files. They are started in order, so the first failure is always the
    /// one that is reported.
    fn run(
        &self,
        most_workers: usize,
        is_chosen: impl Fn(&PlannedFile) -> bool + Sync,
    ) -> Result<Vec<Share>> {
        let chosen = || self.plan.files.iter_enumerated().filter(|(_, file)| is_chosen(file));
        let workers = chosen().take(most_workers).count().min(rayon::current_num_threads());
        let queue = Mutex::new(Some(chosen()));
        let next_batch = || Some(take_batch(queue.lock().ok()?.as_mut()?));
        let work = |_| -> Result<Share, (ElfId, Error)> {
            let mut worker = Worker::new(self);
            let mut share = Share::default();
            while let Some(batch) = next_batch().filter(|batch| !batch.is_empty()) {
                let written = worker.write(&batch, |id, built| {
                    share.build_ids.push((id, built.build_id));
                    share
                        .eh_frame_mappings
                        .extend(built.eh_frame_mapping.map(|mapping| (id, mapping)));
                    self.count(&self.plan.files[id]);
                });
                written.inspect_err(|_| drop(queue.lock().map(|mut queue| *queue = None)))?;
            }
            Ok(share)
        };
        let mut results: Vec<_> = (0..workers).into_par_iter().with_max_len(1).map(work).collect();
        results.sort_by_key(|result| result.as_ref().err().map(|(id, _)| *id));
        results.into_iter().map(|result| result.map_err(|(_, error)| error)).collect()
    }

    fn count(&self, file: &PlannedFile) {
        let done = self.done.fetch_add(1, Ordering::Relaxed) + 1;
        let total = self.plan.files.len() as u64;
        if file.weight > HEAVY || done.is_multiple_of(256) || done == total {
            self.progress.tell("ELF files", done, total);
        }
    }
}

/// Going to and fro between building a file and the kernel's storing it leaves the code and data
/// of neither in the CPU's caches, so each is done for many small files in a row.
fn take_batch<'plan>(
    files: &mut impl Iterator<Item = (ElfId, &'plan PlannedFile)>,
) -> Vec<(ElfId, &'plan PlannedFile)> {
    let mut batch = Vec::new();
    let mut weight = 0;
    while batch.len() < BATCH_FILES
        && weight < BATCH_WEIGHT
        && let Some((id, file)) = files.next()
    {
        weight = file.weight.saturating_add(weight);
        batch.push((id, file));
    }
    batch
}
