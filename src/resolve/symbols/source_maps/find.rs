//! Finds the map of a script, and makes sure that it is of the build that ran.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use data_url::DataUrl;
use rustc_hash::FxHashMap;

use super::decode::{Map, Refusal};
use super::script::{Script, map_url};
use super::{Ran, builds, paths};
use crate::api::{Code, Error, Options, Warning};
use crate::os::{self, FileId, folder_of};
use crate::util::{limits, shown};

const DEEPEST_SUBFOLDER: usize = 16;
/// Of the files with one name, so many are tried: those whose folders are most like the script's.
const NAMESAKES_TO_TRY: usize = 8;

const OF_THE_BUILD: &str =
    "put the script and the map of the build that ran in a folder that is searched for dumps";

pub struct Found {
    pub map: Arc<Map>,
    pub script: Option<Script>,
    /// How many columns V8 counted for a byte order mark, where the map counts none.
    pub bom_columns: u32,
    /// What the map's sources may be relative to.
    pub folders: Vec<PathBuf>,
}

type Decoded = Arc<OnceLock<Result<Arc<Map>, Warning>>>;

pub struct Finder<'run> {
    options: &'run Options,
    /// Who owns the recording.
    owner: u32,
    /// The files in the folders that are searched for dumps, by name.
    listed: FxHashMap<OsString, Vec<PathBuf>>,
    /// By the file that holds it, so that none is decoded twice.
    decoded: Mutex<FxHashMap<FileId, Decoded>>,
    read: Mutex<Vec<PathBuf>>,
}

impl<'run> Finder<'run> {
    pub fn new(options: &'run Options, owner: u32) -> Self {
        let mut listed = FxHashMap::default();
        options.jit_dirs.iter().for_each(|folder| list(folder, DEEPEST_SUBFOLDER, &mut listed));
        Self { options, owner, listed, decoded: Mutex::default(), read: Mutex::default() }
    }

    /// The scripts and maps that were opened.
    pub fn into_inputs(self) -> Vec<PathBuf> {
        self.read.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// `Ok(None)` if nothing suggests that the script has a map. `is_unique` tells whether it is
    /// the only one of its name that ran.
    pub fn find(&self, ran: &Ran, is_unique: bool) -> Result<Option<Found>, Warning> {
        let mut search = Search { finder: self, ran, script: None, bom_columns: 0, failure: None };
        let is_there = ran.path.is_absolute() && ran.path.exists();
        let is_gone = ran.path.is_absolute() && !is_there;
        let copies = self.namesakes(&ran.path);
        // Those that lie beside a script are tried with it.
        let mut loose = self.namesakes(&beside(&ran.path));
        loose.retain(|map| !map.with_extension("").exists());
        // A file that merely has the right name is often another script's, and then no failure.
        let is_likely = is_unique && copies.len() + loose.len() == 1;

        let mut found = is_there.then(|| search.by_script(&ran.path, Lead::Recorded)).flatten();
        let lead = if is_likely && !is_there { Lead::LikelyCopy } else { Lead::Namesake };
        found = found.or_else(|| copies.iter().find_map(|path| search.by_script(path, lead)));
        if is_gone {
            found = found.or_else(|| search.by_map(&beside(&ran.path), Lead::Recorded));
        }
        // Without the script there is too little to tell the maps of namesakes apart by.
        if is_unique || search.script.is_some() {
            let lead = if is_likely { Lead::LikelyCopy } else { Lead::Namesake };
            found = found.or_else(|| loose.iter().find_map(|path| search.by_map(path, lead)));
        }
        let gone = || lost(&ran.path, "is gone, and no source map was found for it", OF_THE_BUILD);
        let is_unseen = is_gone && copies.is_empty();
        match search.failure.or_else(|| is_unseen.then(gone)) {
            Some(failure) if found.is_none() => Err(failure),
            _ => Ok(found),
        }
    }

    fn decode_once(
        &self,
        id: FileId,
        decode: impl FnOnce() -> Result<Arc<Map>, Warning>,
    ) -> Result<Arc<Map>, Warning> {
        let slot = self
            .decoded
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(id)
            .or_default()
            .clone();
        slot.get_or_init(decode).clone()
    }

    fn read(&self, path: &Path) -> Result<(FileId, Vec<u8>), Warning> {
        let unreadable = |error: Error| error.into_warning(Code::SOURCE_MAP_LOST);
        let failed = |error| unreadable(Error::reading(path, error));
        let file = os::open_regular(path).map_err(unreadable)?;
        self.read.lock().unwrap_or_else(PoisonError::into_inner).push(path.to_owned());
        let metadata = file.metadata().map_err(failed)?;
        let stranger = os::untrusted_owner(path, metadata.uid(), self.owner);
        if let Some(owner) = stranger.filter(|_| !self.options.force) {
            let cause = format!(
                "not used, since it lies in a world-writable folder and belongs to user {owner}"
            );
            return Err(Warning::about(
                Code::SOURCE_UNTRUSTED,
                path,
                &cause,
                "pass --force if you trust it",
            ));
        }
        if metadata.len() > limits::SOURCE_MAP_BYTES {
            return Err(over_limit(path));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(metadata.len()).read_to_end(&mut bytes).map_err(failed)?;
        Ok((os::file_id(&metadata), bytes))
    }

    /// The listed files with the name of `path`, but for that one itself.
    fn namesakes(&self, path: &Path) -> Vec<&Path> {
        let all = path.file_name().and_then(|name| self.listed.get(name));
        let mut all: Vec<_> = all.into_iter().flatten().map(PathBuf::as_path).collect();
        let likeness = |other: &Path| {
            path.iter()
                .rev()
                .zip(other.iter().rev())
                .take_while(|(one, other)| one == other)
                .count()
        };
        all.sort_by_cached_key(|other| (std::cmp::Reverse(likeness(other)), *other));
        all.truncate(NAMESAKES_TO_TRY);
        all.retain(|other| path.is_relative() || !os::is_same_file(path, other));
        all
    }
}

/// Why a file is tried.
#[derive(Clone, Copy, PartialEq)]
enum Lead {
    /// It is where the script ran, or the script there points to it.
    Recorded,
    LikelyCopy,
    Namesake,
}

/// The search for one script's map.
struct Search<'a> {
    finder: &'a Finder<'a>,
    ran: &'a Ran<'a>,
    /// The text, once it has been found to be the one that ran.
    script: Option<Script>,
    bom_columns: u32,
    /// The first that is worth telling.
    failure: Option<Warning>,
}

impl Search<'_> {
    fn noting<T>(&mut self, result: Result<T, Warning>, lead: Lead) -> Option<T> {
        if lead != Lead::Namesake && self.failure.is_none() {
            self.failure = result.as_ref().err().cloned();
        }
        result.ok()
    }

    /// Follows the script at `path` to its map.
    fn by_script(&mut self, path: &Path, lead: Lead) -> Option<Found> {
        let finder = self.finder;
        let (id, bytes) = self.noting(finder.read(path), lead)?;
        let url = map_url(&bytes);
        let has_map = url.is_some() || beside(path).exists();
        if !has_map && finder.namesakes(&beside(path)).is_empty() {
            return None;
        }
        let script = Script::new(&bytes);
        let Some(bom_columns) = builds::fit_script(&script, self.ran) else {
            let cause = "is not the script that ran, so its source map is not used";
            let failure = Err(lost(path, cause, OF_THE_BUILD));
            return self.noting(failure, if has_map { lead } else { Lead::Namesake });
        };
        self.script = Some(script);
        self.bom_columns = bom_columns;
        if let Some(url) = url.filter(|url| url.starts_with("data:")) {
            let map = finder.decode_once(id, || decode(path, &inline_map(path, url)?));
            return self.fitted(map, path, lead);
        }
        let Some(named) = url.map(|url| paths::of_map(url, folder_of(path))) else {
            return self.by_map(&beside(path), lead);
        };
        let copies = finder.namesakes(&named);
        let copy = if lead == Lead::Recorded && copies.len() == 1 {
            Lead::LikelyCopy
        } else {
            Lead::Namesake
        };
        let found = self.by_map(&named, lead).or_else(|| self.by_map(&beside(path), lead));
        found.or_else(|| copies.iter().find_map(|map| self.by_map(map, copy))).or_else(|| {
            let cause = format!("its source map {} was not found", shown(&named));
            self.noting(
                Err(lost(path, &cause, "put it there, or in a folder that is searched for dumps")),
                lead,
            )
        })
    }

    fn by_map(&mut self, path: &Path, lead: Lead) -> Option<Found> {
        let finder = self.finder;
        let map = finder.decode_once(os::id_at(path)?, || decode(path, &finder.read(path)?.1));
        self.fitted(map, path, lead)
    }

    /// The map from the file at `path`, if it is of the build that ran.
    fn fitted(&mut self, map: Result<Arc<Map>, Warning>, path: &Path, lead: Lead) -> Option<Found> {
        let map = self.noting(map, lead)?;
        let fits = match &self.script {
            Some(script) => builds::map_fits_script(&map, script),
            None => builds::map_fits_positions(&map, self.ran),
        };
        if !fits {
            let cause = format!("is the source map of another build of {}", shown(&self.ran.path));
            return self.noting(Err(lost(path, &cause, OF_THE_BUILD)), lead);
        }
        // A copy still tells its sources as they are seen from where it was built.
        let built_in =
            self.ran.path.parent().filter(|it| it.is_absolute() && lead != Lead::Recorded);
        let folders = [built_in.map(Path::to_owned), std::path::absolute(folder_of(path)).ok()];
        Some(Found {
            map,
            script: self.script.take(),
            bom_columns: self.bom_columns,
            folders: folders.into_iter().flatten().collect(),
        })
    }
}

fn inline_map(script: &Path, url: &str) -> Result<Vec<u8>, Warning> {
    let decoded = DataUrl::process(url).ok().and_then(|url| url.decode_to_vec().ok());
    let damaged = || lost(script, "has a damaged source map in it", "build it again");
    Ok(decoded.ok_or_else(damaged)?.0)
}

fn decode(path: &Path, json: &[u8]) -> Result<Arc<Map>, Warning> {
    Map::decode(json).map(Arc::new).map_err(|refusal| match refusal {
        Refusal::Damaged(cause) => lost(path, &format!("the source map {cause}"), "build it again"),
        Refusal::OverLimit => over_limit(path),
    })
}

fn over_limit(path: &Path) -> Warning {
    lost(path, "is over the limit on scripts and source maps", "split the bundle")
}

fn lost(path: &Path, cause: &str, advice: &str) -> Warning {
    Warning::about(Code::SOURCE_MAP_LOST, path, cause, advice)
}

fn beside(script: &Path) -> PathBuf {
    [script.as_os_str(), OsStr::new(".map")].into_iter().collect::<OsString>().into()
}

/// A folder that cannot be listed has been warned of, when dumps were looked for.
fn list(folder: &Path, depth: usize, listed: &mut FxHashMap<OsString, Vec<PathBuf>>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            listed.entry(entry.file_name()).or_default().push(entry.path());
        } else if let Some(depth) = depth.checked_sub(1) {
            list(&entry.path(), depth, listed);
        }
    }
}
