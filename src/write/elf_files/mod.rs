//! Builds the planned ELF files and puts them in their folders.
//!
//! An earlier output may need any file that is there, so none is ever replaced by other contents.
//! A file with the same bytes is used as it is. At the first name that has other contents, the run
//! starts again in a subfolder of its own, under the same names.

mod folders;
mod image;
mod taken;
mod worker;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use folders::ElfFolders;
pub use image::{StoredImage, store_image};
use index_vec::{IndexVec, index_vec};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use taken::TakenNames;
use worker::{Stop, Worker};

use crate::api::{Options, Result};
use crate::model::ElfId;
use crate::os::ProtectedPaths;
use crate::read::recording::Recording;
use crate::resolve::calls::Calls;
use crate::resolve::ownership::JitCode;
use crate::resolve::symbols::Symbols;
use crate::util::{Progress, shown};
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
}

pub fn write<'run>(
    plan: &Plan,
    symbols: &Symbols<'run>,
    calls: &Calls,
    recording: &Recording,
    options: &Options,
    protected: &ProtectedPaths,
    progress: &Progress,
) -> Result<Stored<'run>> {
    let needed = plan.files.iter().map(|file| symbols.jit_code.jit_file_id(plan.members(file)[0]));
    let mut folders = ElfFolders::new(needed.collect(), symbols, recording, options)?;
    let cache_folder = options.buildid_dir.as_deref().filter(|_| !plan.files.is_empty());
    let cache = cache_folder.map(Cache::open).transpose()?;
    let protected = protected.named(folders::PREFIX);
    let shares = loop {
        let has_numbered_files = plan.files.iter().any(|file| file.kind.code_index().is_some());
        let job = Job {
            plan,
            symbols,
            calls,
            progress,
            folders: &folders,
            taken: if has_numbered_files {
                TakenNames::list(&folders)
            } else {
                TakenNames::default()
            },
            protected: protected.as_ref(),
            cache: cache.as_ref(),
            done: 0.into(),
        };
        match job.write_all() {
            Ok(shares) => break shares,
            Err(Stop::Collision(build_id)) => folders.use_subfolder(&build_id)?,
            Err(Stop::Failure(error)) => return Err(error),
        }
    };
    let mut build_ids = index_vec![BuildId::default(); plan.files.len()];
    let mut eh_frame_mappings = FxHashMap::default();
    for share in shares {
        share.build_ids.into_iter().for_each(|(id, build_id)| build_ids[id] = build_id);
        eh_frame_mappings.extend(share.eh_frame_mappings);
    }
    Ok(Stored { jit_code: symbols.jit_code, folders, build_ids, eh_frame_mappings })
}

impl Stored<'_> {
    /// Tells where the files are, if that is not the usual place.
    pub fn note(&self) -> Option<String> {
        let folder = self.folders.iter().find(|folder| folder.subfolder.is_some())?;
        let path = folder.destination();
        Some(format!("other files had their names, so the ELF files are in {}", shown(&path)))
    }

    /// Sets `path` to the path by which the recording refers to `file`.
    pub fn recorded_path(&self, plan: &Plan, file: ElfId, path: &mut Vec<u8>) {
        let planned = &plan.files[file];
        let matched = self.jit_code.jit_file_id(plan.members(planned)[0]);
        path.clear();
        self.folders.of(matched).push_recorded(path, &planned.kind);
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
    calls: &'a Calls<'a>,
    progress: &'a Progress,
    protected: Option<&'a ProtectedPaths>,
    folders: &'a ElfFolders,
    cache: Option<&'a Cache>,
    taken: TakenNames,
    done: AtomicU64,
}

/// What one worker has written.
#[derive(Default)]
struct Share {
    build_ids: Vec<(ElfId, BuildId)>,
    eh_frame_mappings: Vec<(ElfId, EhFrameMapping)>,
}

impl Job<'_> {
    fn write_all(&self) -> Result<Vec<Share>, Stop> {
        let mut shares = Vec::new();
        for is_taken in [true, false] {
            if is_taken && self.taken.is_empty() {
                continue;
            }
            for (is_heavy, workers) in [(true, HEAVY_WORKERS), (false, LIGHT_WORKERS)] {
                shares.append(&mut self.run(workers, |file| {
                    (file.weight > HEAVY) == is_heavy && self.is_taken(file) == is_taken
                })?);
            }
        }
        Ok(shares)
    }

    /// Whether the file's name was taken when the job began.
    fn is_taken(&self, file: &PlannedFile) -> bool {
        let Some(number) = file.kind.code_index() else { return false };
        if self.taken.is_empty() {
            return false;
        }
        let jit_code = self.symbols.jit_code;
        let jit_file = jit_code.jit_file_id(self.plan.members(file)[0]);
        self.taken.contains(self.folders.of(jit_file), jit_code.matched_files[jit_file].pid, number)
    }

    /// Writes the chosen files. They are started in order, so it is always the same one that
    /// stops the job.
    fn run(
        &self,
        most_workers: usize,
        is_chosen: impl Fn(&PlannedFile) -> bool + Sync,
    ) -> Result<Vec<Share>, Stop> {
        let chosen = || self.plan.files.iter_enumerated().filter(|(_, file)| is_chosen(file));
        let workers = chosen().take(most_workers).count().min(rayon::current_num_threads());
        let queue = Mutex::new(Some(chosen()));
        let next_batch = || Some(take_batch(queue.lock().ok()?.as_mut()?));
        let work = |_| -> Result<Share, (ElfId, Stop)> {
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
        results.into_iter().map(|result| result.map_err(|(_, stop)| stop)).collect()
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
