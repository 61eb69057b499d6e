//! Gathers a recording and the binaries that its samples need into a folder for `perf --symfs`.

mod folder;
mod needed;
mod sources;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use folder::BundleFolder;
pub use folder::{RECORDING, sources_folder};
use needed::{Needed, Role, needed_files};
use rayon::prelude::*;
use serde::Serialize;

use crate::api::{Code, Result, Warning};
use crate::read::binaries::kernel::{KERNEL, cache_leaf};
use crate::read::binaries::{Binary, kernel};
use crate::read::recording::{Input, Recording};
use crate::util::{Progress, serialize_path, shown};

pub struct Request {
    pub injected: PathBuf,
    pub folder: PathBuf,
    /// What the recording is called in the folder.
    pub name: OsString,
    /// Build-id caches to fall back on.
    pub caches: Vec<PathBuf>,
    pub is_jit_only: bool,
    /// Where source files with relative names lie, if source files are wanted.
    pub source_folders: Option<Vec<PathBuf>>,
}

#[derive(Default, Serialize)]
pub struct Bundled {
    /// The binaries that the folder now holds.
    pub binaries: u64,
    /// How many of them the recording has no build id for.
    pub unchecked: u64,
    pub debug_files: u64,
    pub missing: Vec<Missing>,
    /// The source files that were taken, and those that were named but not found. Escaped.
    pub sources: Vec<String>,
    pub missing_sources: Vec<String>,
    pub warnings: Vec<Warning>,
    /// The kernel's symbols, which perf reads only if `--kallsyms` names them.
    #[serde(skip)]
    pub kallsyms: Option<PathBuf>,
    #[serde(skip)]
    named_sources: BTreeSet<PathBuf>,
}

#[derive(Serialize)]
pub struct Missing {
    #[serde(serialize_with = "serialize_path")]
    pub path: PathBuf,
    pub build_id: Option<String>,
    pub reason: String,
}

impl Missing {
    fn warning(&self) -> Warning {
        let advisory = is_bracketed(&self.path);
        let advice = match (advisory, &self.build_id) {
            (true, Some(_)) => {
                "bundle as the user who recorded, or name that user's cache with --buildid-dir"
            }
            (true, None) => "if its names matter, record with perf's --no-buildid-mmap",
            (false, _) => "restore it, or name a cache that has it with --buildid-dir",
        };
        Warning {
            advisory,
            ..Warning::about(Code::BUNDLE_MISSING, &self.path, &self.reason, advice)
        }
    }
}

pub fn bundle(request: &Request, progress: &Progress) -> Result<Bundled> {
    let input = Input::open(&request.injected)?;
    let recording = Recording::read(&input)?;
    let mut needed = needed_files(&recording)?;
    needed.retain(|file| !is_bracketed(&file.path) || cache_leaf(&file.path).is_some());
    needed.retain(|file| file.role == Role::Jit || !request.is_jit_only);

    let folder = BundleFolder::open(&request.folder, &request.name, &input)?;
    let gatherer = Gatherer { request, folder: &folder };
    let mut bundled = Bundled::default();
    const BATCH: usize = 256;
    for (number, batch) in needed.chunks(BATCH).enumerate() {
        progress.tell("copy binaries", (number * BATCH) as u64, needed.len() as u64);
        let gathered = batch.par_iter().map(|file| gatherer.gather(file));
        gathered.collect::<Result<Vec<_>>>()?.into_iter().for_each(|part| bundled.add(part));
    }
    gatherer.gather_sources(&mut bundled)?;
    let replaced = folder.replaced_recording(&input);
    // Last, so that a folder with a recording in it is a whole bundle.
    for path in folder.put_recording(&input)? {
        let reason = "is no regular file of the recording".to_owned();
        bundled.missing.push(Missing { path, build_id: None, reason });
    }

    bundled.warnings.extend(bundled.missing.iter().map(Missing::warning));
    if let Some(path) = replaced {
        let advice = "to keep both runs, give each a --name or a folder of its own";
        let cause = "was another recording, and has been replaced";
        bundled.warnings.push(Warning::about(Code::BUNDLE_REPLACED, &path, cause, advice));
    }
    let processes = &recording.processes;
    if !processes.markers.is_empty() && !processes.images.iter().any(|image| image.is_injected) {
        let cause = "names a jitdump but maps none of its functions";
        let advice = "run jitinject on it first, and bundle the result";
        bundled.warnings.push(Warning::about(Code::NOT_INJECTED, &input.path, cause, advice));
    }
    if recording.events.have_stack_copies() {
        let cause = "holds copies of stack memory, which can include the values of the environment";
        let advice =
            "before you share it, inject with --by-function, which leaves call chains only";
        bundled.warnings.push(Warning::about(Code::BUNDLE_STACKS, &input.path, cause, advice));
    }
    Ok(bundled)
}

impl Bundled {
    fn add(&mut self, other: Self) {
        self.binaries += other.binaries;
        self.unchecked += other.unchecked;
        self.debug_files += other.debug_files;
        self.missing.extend(other.missing);
        self.kallsyms = self.kallsyms.take().or(other.kallsyms);
        self.named_sources.extend(other.named_sources);
    }
}

struct Gatherer<'run> {
    request: &'run Request,
    folder: &'run BundleFolder,
}

/// The inner error says why the file is missing, which does not end the run.
type Outcome = Result<Result<(), String>>;

impl Gatherer<'_> {
    fn gather(&self, file: &Needed) -> Result<Bundled> {
        let mut gathered = Bundled::default();
        for wanted in file.versions.iter().map(Option::as_deref) {
            let outcome = match cache_leaf(&file.path) {
                Some(leaf) => self.gather_from_kernel(&file.path, wanted, leaf, &mut gathered)?,
                None => self.gather_binary(file, wanted, &mut gathered)?,
            };
            if let Err(reason) = outcome
                && file.role != Role::Data
            {
                let build_id = wanted.map(hex::encode);
                gathered.missing.push(Missing { path: file.path.clone(), build_id, reason });
            }
        }
        Ok(gathered)
    }

    fn gather_binary(
        &self,
        file: &Needed,
        wanted: Option<&[u8]>,
        gathered: &mut Bundled,
    ) -> Outcome {
        let Self { request, folder } = self;
        let path = &file.path;
        let binary = match Binary::find(path, wanted, &request.caches) {
            Ok(binary) => binary,
            Err(reason) => return Ok(Err(reason)),
        };
        let is_taken = gathered.binaries > 0 || folder.keeps_another(path, &binary.file);
        if is_taken || !folder.put_at(path, &binary.file)? {
            let Some(build_id) = wanted else {
                let obstacle =
                    if is_taken { "another run has taken" } else { "cannot lie in a bundle" };
                return Ok(Err(format!("has a path that {obstacle}, and no build id")));
            };
            folder.put_by_id(path, build_id, "elf", &binary.file)?;
        }
        if let Some((debug, place)) = binary.debug_file(path, &request.caches) {
            gathered.debug_files += u64::from(folder.put_at(&place, &debug)?);
        }
        if file.role == Role::Jit && request.source_folders.is_some() {
            gathered.named_sources.extend(sources::named_in(&binary.file));
        }
        gathered.binaries += 1;
        gathered.unchecked += u64::from(wanted.is_none());
        Ok(Ok(()))
    }

    fn gather_from_kernel(
        &self,
        name: &Path,
        wanted: Option<&[u8]>,
        leaf: &str,
        gathered: &mut Bundled,
    ) -> Outcome {
        let Some(build_id) = wanted else {
            return Ok(Err("has no build id in the recording".to_owned()));
        };
        let Some(file) = kernel::find(name, build_id, &self.request.caches) else {
            return Ok(Err("is not in the build-id cache".to_owned()));
        };
        let place = self.folder.put_by_id(name, build_id, leaf, &file)?;
        if name == Path::new(KERNEL) {
            gathered.kallsyms = Some(place);
        }
        Ok(Ok(()))
    }

    fn gather_sources(&self, bundled: &mut Bundled) -> Result<()> {
        let folders = self.request.source_folders.as_deref().unwrap_or_default();
        for name in &bundled.named_sources {
            match sources::open(name, folders, crate::os::folder_of(&self.request.injected)) {
                Some(file) if self.folder.put_source(name, &file)? => {
                    bundled.sources.push(shown(name))
                }
                _ => bundled.missing_sources.push(shown(name)),
            }
        }
        Ok(())
    }
}

fn is_bracketed(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(b"[")
}
