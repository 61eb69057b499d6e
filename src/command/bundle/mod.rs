//! Gathers a recording and the binaries that its samples need into a folder for `perf --symfs`.

mod find;
mod folder;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use find::Binary;
use folder::BundleFolder;
use rayon::prelude::*;
use serde::Serialize;

use crate::api::{Code, Result, Warning};
use crate::format::perf_data::feature;
use crate::os::Mapped;
use crate::read::recording::{Input, Recording};
use crate::util::{Progress, path_of, serialize_path};

const KERNEL: &str = "[kernel.kallsyms]";

#[derive(Default, Serialize)]
pub struct Bundled {
    /// The binaries that the folder now holds.
    pub binaries: u64,
    /// How many of them the recording has no build id for.
    pub unchecked: u64,
    pub debug_files: u64,
    pub missing: Vec<Missing>,
    pub warnings: Vec<Warning>,
    /// The kernel's symbols, which perf reads only if `--kallsyms` names them.
    #[serde(skip)]
    pub kallsyms: Option<PathBuf>,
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
        // The kernel and the vdso can come only from a build-id cache.
        let advisory = is_bracketed(&self.path);
        let advice = match advisory {
            true => "bundle as the user who recorded, or name that user's cache with --buildid-dir",
            false => "restore it, or name a cache that has it with --buildid-dir",
        };
        Warning {
            advisory,
            ..Warning::about(Code::BUNDLE_MISSING, &self.path, &self.reason, advice)
        }
    }
}

/// A path can have held several binaries in one recording, and one whose id is not known.
type Versions = BTreeSet<Option<Vec<u8>>>;

/// Fills `folder`. `caches` are build-id caches to fall back on.
pub fn bundle(
    injected: &Path,
    folder: &Path,
    caches: &[PathBuf],
    progress: &Progress,
) -> Result<Bundled> {
    let input = Input::open(injected)?;
    let recording = Recording::read(&input)?;
    let mut needed = needed_files(&recording)?;
    needed.retain(|path, _| !is_bracketed(path) || cache_leaf(path).is_some());

    let folder = BundleFolder::open(folder, &input)?;
    let needed = Vec::from_iter(needed);
    let mut bundled = Bundled::default();
    const BATCH: usize = 256;
    for (number, batch) in needed.chunks(BATCH).enumerate() {
        progress.tell("copy binaries", (number * BATCH) as u64, needed.len() as u64);
        let gathered =
            batch.par_iter().map(|(path, versions)| gather(path, versions, caches, &folder));
        gathered.collect::<Result<Vec<_>>>()?.into_iter().for_each(|part| bundled.add(part));
    }
    // Last, so that a folder with a recording in it is a whole bundle.
    for path in folder.put_recording(&input)? {
        let reason = "is no regular file of the recording".to_owned();
        bundled.missing.push(Missing { path, build_id: None, reason });
    }
    bundled.warnings.extend(bundled.missing.iter().map(Missing::warning));
    let processes = &recording.processes;
    if !processes.markers.is_empty() && !processes.lives.iter().any(|life| life.is_injected) {
        let cause = "names a jitdump but maps none of its functions";
        let advice = "run jitinject on it first, and bundle the result";
        bundled.warnings.push(Warning::about(Code::NOT_INJECTED, injected, cause, advice));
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
    }
}

fn needed_files(recording: &Recording) -> Result<BTreeMap<PathBuf, Versions>> {
    let name_of = |bytes: &[u8]| match bytes.starts_with(KERNEL.as_bytes()) {
        true => PathBuf::from(KERNEL),
        false => path_of(bytes).to_owned(),
    };
    let is_real = |id: &[u8]| id.len() > 1 && id.iter().any(|&byte| byte != 0);
    let (header, mut table) = (&recording.header, BTreeMap::<PathBuf, Versions>::new());
    for entry in feature::build_id_entries(
        header.feature(feature::BUILD_ID).unwrap_or_default(),
        header.endian,
    ) {
        if let Some((path, id)) =
            feature::build_id_entry(entry, header.endian).filter(|(_, id)| is_real(id))
        {
            table.entry(name_of(path)).or_default().insert(Some(id.to_vec()));
        }
    }

    let mut needed = BTreeMap::<PathBuf, Versions>::new();
    for file in recording.sampled_files()? {
        let id = file.build_id.clone().filter(|id| is_real(id));
        needed.entry(name_of(&file.path)).or_default().insert(id);
    }
    // perf lists the kernel only if it was sampled.
    if table.contains_key(Path::new(KERNEL)) {
        needed.entry(KERNEL.into()).or_default().insert(None);
    }
    for (path, versions) in &mut needed {
        if versions.contains(&None) {
            versions.append(&mut table.remove(path).unwrap_or_default());
        }
        if versions.len() > 1 {
            versions.remove(&None);
        }
    }
    Ok(needed)
}

fn gather(
    path: &Path,
    versions: &Versions,
    caches: &[PathBuf],
    folder: &BundleFolder,
) -> Result<Bundled> {
    let mut gathered = Bundled::default();
    for wanted in versions.iter().map(Option::as_deref) {
        let outcome = match cache_leaf(path) {
            Some(leaf) => gather_from_cache(path, wanted, leaf, caches, folder, &mut gathered)?,
            None => gather_binary(path, wanted, caches, folder, &mut gathered)?,
        };
        if let Err(reason) = outcome {
            let build_id = wanted.map(hex::encode);
            gathered.missing.push(Missing { path: path.to_owned(), build_id, reason });
        }
    }
    Ok(gathered)
}

/// The inner error says why the file is missing, which does not end the run.
type Outcome = Result<Result<(), String>>;

fn gather_binary(
    path: &Path,
    wanted: Option<&[u8]>,
    caches: &[PathBuf],
    folder: &BundleFolder,
    gathered: &mut Bundled,
) -> Outcome {
    let binary = match Binary::find(path, wanted, caches) {
        Ok(binary) => binary,
        Err(reason) => return Ok(Err(reason)),
    };
    let is_at_path = gathered.binaries == 0 && folder.put_at(path, &binary.file)?;
    if !is_at_path {
        let Some(build_id) = wanted else {
            return Ok(Err("has a path that cannot lie in a bundle, and no build id".to_owned()));
        };
        folder.put_by_id(path, build_id, "elf", &binary.file)?;
    }
    if let Some((debug, place)) = binary.debug_file(path, caches) {
        gathered.debug_files += u64::from(folder.put_at(&place, &debug)?);
    }
    gathered.binaries += 1;
    gathered.unchecked += u64::from(wanted.is_none());
    Ok(Ok(()))
}

fn gather_from_cache(
    name: &Path,
    wanted: Option<&[u8]>,
    leaf: &str,
    caches: &[PathBuf],
    folder: &BundleFolder,
    gathered: &mut Bundled,
) -> Outcome {
    let Some(build_id) = wanted else {
        return Ok(Err("has no build id in the recording".to_owned()));
    };
    let is_kernel = name == Path::new(KERNEL);
    let file = if is_kernel {
        let symbols =
            caches.iter().map(|cache| cache.join(KERNEL).join(hex::encode(build_id)).join(leaf));
        symbols.filter_map(|path| Mapped::open(&path).ok()).next()
    } else {
        Binary::cached(build_id, leaf, caches).map(|vdso| vdso.file)
    };
    let Some(file) = file else {
        return Ok(Err("is not in the build-id cache".to_owned()));
    };
    let place = folder.put_by_id(name, build_id, leaf, &file)?;
    if is_kernel {
        gathered.kallsyms = Some(place);
    }
    Ok(Ok(()))
}

/// What a build-id cache calls its copy of something that the kernel supplies.
fn cache_leaf(path: &Path) -> Option<&'static str> {
    match path.to_str()? {
        KERNEL => Some("kallsyms"),
        "[vdso]" | "[vdso32]" | "[vdsox32]" => Some("vdso"),
        _ => None,
    }
}

fn is_bracketed(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(b"[")
}
