//! Which files a recording's samples can show.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use crate::api::Result;
use crate::format::perf_data::kind;
use crate::format::perf_data::side_band::SideBand;
use crate::read::binaries::kernel::KERNEL;
use crate::read::binaries::{is_real, listed_build_ids};
use crate::read::recording::{Backing, Recording};
use crate::util::path_of;

/// A path can have held several binaries in one recording, and one whose id is not known.
type Versions = BTreeSet<Option<Vec<u8>>>;

pub struct Needed {
    pub path: PathBuf,
    pub versions: Versions,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// An ELF file that an injection wrote.
    Jit,
    Native,
    /// Never mapped as code. A word in a saved stack can point into any file.
    Data,
}

pub fn needed_files(recording: &Recording) -> Result<Vec<Needed>> {
    let mut table = build_id_table(recording);
    let mut needed = BTreeMap::<PathBuf, Versions>::new();
    for file in recording.sampled_files()? {
        let id = file.build_id.clone().filter(|id| is_real(id));
        needed.entry(name_of(&file.path)).or_default().insert(id);
    }
    // perf lists the kernel in the table only if it was sampled. 7.3 writes no table, and has the
    // id in the kernel's mapping.
    if table.contains_key(Path::new(KERNEL)) {
        needed.entry(KERNEL.into()).or_default().insert(None);
    } else if let Some(id) = sampled_kernel_id(recording)? {
        needed.entry(KERNEL.into()).or_default().insert(Some(id));
    }

    let (code, jit) = paths_of_code(recording);
    let describe = |(path, mut versions): (PathBuf, Versions)| {
        if versions.contains(&None) {
            versions.append(&mut table.remove(&path).unwrap_or_default());
        }
        if versions.len() > 1 {
            versions.remove(&None);
        }
        let role = match &*path {
            path if jit.contains(path) => Role::Jit,
            path if code.contains(path) || path == Path::new(KERNEL) => Role::Native,
            _ => Role::Data,
        };
        Needed { path, versions, role }
    };
    Ok(needed.into_iter().map(describe).collect())
}

fn name_of(recorded: &[u8]) -> PathBuf {
    let is_kernel = recorded.starts_with(KERNEL.as_bytes());
    if is_kernel { KERNEL.into() } else { path_of(recorded).to_owned() }
}

fn build_id_table(recording: &Recording) -> BTreeMap<PathBuf, Versions> {
    let mut table = BTreeMap::<PathBuf, Versions>::new();
    for (path, id) in listed_build_ids(recording) {
        table.entry(name_of(path)).or_default().insert(Some(id.to_vec()));
    }
    table
}

/// The build id in the kernel's own mapping, if any sample was taken in the kernel.
fn sampled_kernel_id(recording: &Recording) -> Result<Option<Vec<u8>>> {
    const RECORD_HEADER: usize = 8;
    let mut build_id = None;
    let mut is_sampled = false;
    for span in &recording.spans {
        recording.walk(span, |record, _, _| {
            if record.is_user() || record.is_guest() {
                return Ok(());
            }
            is_sampled |= record.kind == kind::SAMPLE;
            let body = record.bytes.get(RECORD_HEADER..).unwrap_or_default();
            if let Some(SideBand::Mapping(mapping)) =
                SideBand::parse(&record, body, recording.header.endian)
                && mapping.path.starts_with(KERNEL.as_bytes())
            {
                build_id = mapping.build_id.filter(|id| is_real(id)).map(<[u8]>::to_vec);
            }
            Ok(())
        })?;
        if is_sampled && build_id.is_some() {
            return Ok(build_id);
        }
    }
    Ok(None)
}

/// The paths that were mapped as code, and those of them that an injection mapped.
fn paths_of_code<'run>(
    Recording { processes, .. }: &'run Recording,
) -> (FxHashSet<&'run Path>, FxHashSet<&'run Path>) {
    let mut code = FxHashSet::default();
    let mut jit = FxHashSet::default();
    for mapping in processes.images.iter().flat_map(|image| image.memory.mappings()) {
        match mapping.backing {
            Backing::Injected(file) => jit.insert(path_of(&processes.files[file].path)),
            Backing::File(file) if mapping.is_executable => {
                code.insert(path_of(&processes.files[file].path))
            }
            _ => continue,
        };
    }
    (code, jit)
}
