//! Finds the map of a script, and makes sure that it is of the build that ran.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use data_url::DataUrl;
use rustc_hash::FxHashMap;

use super::disk::{self, Found};
use super::examine::{Examined, Examiner, Relation};
use super::map::{Map, Refusal};
use super::ran::{Ran, Shift};
use super::{builds, paths, webpack};
use crate::api::{Code, Warning};
use crate::format::script::Text;
use crate::os::{self, FileId, folder_of};
use crate::util::shown;

const OF_THE_BUILD: &str =
    "put the script and the map of the build that ran in a folder that is searched for dumps";

pub struct FoundMap {
    pub map: Arc<Map>,
    /// The file that it was read from, if it has one of its own.
    pub file: Option<Found>,
    /// A copy of the script, if only that has the text that ran.
    pub copy: Option<(Found, Text)>,
    /// Where V8 sees the start of the text.
    pub text_shift: Shift,
    /// Where it sees the map's first line and column. A map for a file does not know of a wrapper
    /// around that, and a loader's own map is for V8's positions.
    pub map_shift: Shift,
    /// What the map's sources may be relative to.
    pub folders: Vec<PathBuf>,
}

type Decoded = Result<Arc<Map>, Warning>;

/// By the file that holds it, so that no map is decoded twice.
#[derive(Default)]
pub struct MapCache(Mutex<FxHashMap<FileId, Arc<OnceLock<Decoded>>>>);

/// Why a file is tried.
#[derive(Clone, Copy, PartialEq)]
enum Lead {
    /// It is where the script ran, or the script there points to it.
    Recorded,
    LikelyCopy,
    /// It merely has the right name. It is often another script's, and then no failure.
    Namesake,
}

/// A text that ran, and the path by which its map is looked for.
#[derive(Clone, Copy)]
struct Script<'a> {
    path: &'a Path,
    text: &'a Text,
    shift: Shift,
    /// Whether the text is a file's, and not a loader's.
    is_saved: bool,
}

/// The search for one script's map.
pub struct Search<'a> {
    examiner: &'a Examiner<'a>,
    cache: &'a MapCache,
    ran: &'a Ran<'a>,
    examined: &'a Examined,
    /// The first that is worth telling.
    failure: Option<Warning>,
}

impl<'a> Search<'a> {
    /// `Ok(None)` if nothing suggests that the script has a map.
    pub fn run(
        examiner: &'a Examiner,
        cache: &'a MapCache,
        ran: &'a Ran,
        examined: &'a Examined,
    ) -> Result<Option<FoundMap>, Warning> {
        let mut search = Self { examiner, cache, ran, examined, failure: examined.failure.clone() };
        let found = match examined.text(ran) {
            Some(text) if examined.relation != Relation::Newer => search.by_own_text(text),
            _ => search.by_copies(),
        };
        if found.is_some() {
            return Ok(found);
        }
        search.failure.or_else(|| rebuilt(examiner, ran, examined)).map_or(Ok(None), Err)
    }

    fn by_own_text(&mut self, text: &Text) -> Option<FoundMap> {
        let Examined { relation, shift, other_text, file, .. } = self.examined;
        let is_saved = *relation == Relation::Same;
        let script = Script { path: &self.ran.path, text, shift: *shift, is_saved };
        if webpack::is_module(&self.ran.name) && text.map_url().is_none() {
            let source = file.as_ref()?.path.to_str()?;
            let map = webpack::map_by_lines(text, other_text.as_ref()?, source)?;
            return Some(self.found(Arc::new(map), Some(script), None, Lead::Recorded));
        }
        self.by_script(script, Lead::Recorded)
    }

    /// For a script whose text is not known.
    fn by_copies(&mut self) -> Option<FoundMap> {
        let disk = self.examiner.disk;
        let path = &self.ran.path;
        let is_gone = path.is_absolute() && self.examined.file.is_none();
        let copies = disk.namesakes(path);
        // Those that lie beside a script are tried with it.
        let mut loose = disk.namesakes(&beside(path));
        loose.retain(|map| !map.with_extension("").exists());
        let is_likely = !self.ran.has_namesake && copies.len() + loose.len() == 1;
        let lead = if is_likely { Lead::LikelyCopy } else { Lead::Namesake };

        let copys_lead = if self.examined.file.is_some() { Lead::Namesake } else { lead };
        let mut found = copies.iter().find_map(|copy| self.by_copy(copy, copys_lead));
        if is_gone {
            found = found.or_else(|| self.by_map(&beside(path), None, Lead::Recorded));
        }
        // Without the script there is too little to tell the maps of namesakes apart by.
        if !self.ran.has_namesake {
            found = found.or_else(|| loose.iter().find_map(|map| self.by_map(map, None, lead)));
        }
        if is_gone && copies.is_empty() {
            let cause = "is gone, and no source map was found for it";
            self.failure.get_or_insert_with(|| lost(path, cause, OF_THE_BUILD));
        }
        found
    }

    fn by_copy(&mut self, path: &Path, lead: Lead) -> Option<FoundMap> {
        let file = self.examiner.disk.find(path)?;
        let text = Text::of_file(self.noting(self.examiner.disk.read(&file), lead)?);
        let Some(shift) = self.examiner.fits_dump(&text, self.ran, true) else {
            let has_map = text.map_url().is_some() || beside(path).exists();
            let failure = Err(lost(path, NOT_WHAT_RAN, OF_THE_BUILD));
            return self.noting(failure, if has_map { lead } else { Lead::Namesake });
        };
        let found = self.by_script(Script { path, text: &text, shift, is_saved: true }, lead)?;
        Some(FoundMap { copy: Some((file, text)), ..found })
    }

    fn by_script(&mut self, script: Script, lead: Lead) -> Option<FoundMap> {
        let url = script.text.map_url();
        if let Some(url) = url.filter(|url| url.starts_with("data:")) {
            let map = self.noting(self.inline_map(url), lead)?;
            let folder = (lead != Lead::Recorded).then(|| folder_of(script.path));
            return Some(self.found(map, Some(script), folder, lead));
        }
        let beside = beside(script.path);
        let named = url.map(|url| paths::of_map(url, folder_of(script.path)));
        let is_on_disk = script.path.is_absolute() || lead != Lead::Recorded;
        // The map that a rebuilt file names, or has beside it, is that file's.
        let is_anothers = self.examined.other_text.as_ref().is_some_and(|other| {
            lead == Lead::Recorded && (url.is_none() || other.map_url() == url)
        });
        if is_on_disk && !is_anothers {
            let mut places = named.iter().chain([&beside]);
            if let Some(found) = places.find_map(|map| self.by_map(map, Some(script), lead)) {
                return Some(found);
            }
        }
        for wanted in named.iter().chain([&beside]) {
            let copies = self.examiner.disk.namesakes(wanted);
            let is_likely = lead == Lead::Recorded && url.is_some() && copies.len() == 1;
            let lead = if is_likely { Lead::LikelyCopy } else { Lead::Namesake };
            let mut copies =
                copies.iter().filter(|map| url.is_some() || !map.with_extension("").exists());
            if let Some(found) = copies.find_map(|map| self.by_map(map, Some(script), lead)) {
                return Some(found);
            }
        }
        if is_anothers {
            return None;
        }
        let cause = format!("its source map {} was not found", shown(&named?));
        let advice = "put it there, or in a folder that is searched for dumps";
        self.noting(Err(lost(script.path, &cause, advice)), lead)
    }

    fn inline_map(&self, url: &str) -> Decoded {
        let script = self.examined.file.as_ref().map_or(&self.ran.path, |file| &file.path);
        let decoded = DataUrl::process(url).ok().and_then(|url| url.decode_to_vec().ok());
        let damaged = || lost(script, "has a damaged source map in it", "build it again");
        decode(script, &decoded.ok_or_else(damaged)?.0)
    }

    /// The map in the file at `path`, if it is of the build that ran.
    fn by_map(&mut self, path: &Path, script: Option<Script>, lead: Lead) -> Option<FoundMap> {
        let file = self.examiner.disk.find(path)?;
        // If the log shows that the script beside it is still what ran, the same build wrote both.
        let is_vouched_for = self.ran.logged.is_some()
            && self.examined.relation == Relation::Same
            && self.examined.file.as_ref().is_some_and(|script| !script.is_kept);
        if lead == Lead::Recorded && !is_vouched_for && file.is_newer_than(self.ran.loaded_by) {
            let cause = format!("was written after {} had run", shown(&self.ran.path));
            return self.noting(Err(lost(path, &cause, OF_THE_BUILD)), lead);
        }
        let map = self.noting(self.decode_once(&file)?, lead)?;
        let fits = match script {
            Some(Script { text, is_saved: true, .. }) => {
                builds::map_fits_text(&map, text, Shift::default())
            }
            Some(Script { text, shift, .. }) => builds::map_fits_text(&map, text, shift),
            None => builds::map_fits_dump(&map, self.ran),
        };
        if !fits {
            let cause = format!("is the source map of another build of {}", shown(&self.ran.path));
            return self.noting(Err(lost(path, &cause, OF_THE_BUILD)), lead);
        }
        Some(FoundMap { file: Some(file), ..self.found(map, script, Some(folder_of(path)), lead) })
    }

    fn decode_once(&self, file: &Found) -> Option<Decoded> {
        let id = os::id_at(&file.stored)?;
        let slot = self
            .cache
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(id)
            .or_default()
            .clone();
        Some(slot.get_or_init(|| decode(&file.stored, &self.examiner.disk.read(file)?)).clone())
    }

    /// `folder` is where the map was found, unless it is in the text that ran.
    fn found(
        &self,
        map: Arc<Map>,
        script: Option<Script>,
        folder: Option<&Path>,
        lead: Lead,
    ) -> FoundMap {
        let mut folders = Vec::new();
        // A copy still tells its sources as they are seen from where it was built.
        if lead != Lead::Recorded || folder.is_none() {
            folders.extend(self.examined.folder.clone());
        }
        folders.extend(folder.and_then(|folder| std::path::absolute(folder).ok()));
        let text_shift = script.map(|script| script.shift).unwrap_or_default();
        let map_shift =
            if script.is_some_and(|it| it.is_saved) { text_shift } else { Shift::default() };
        FoundMap { map, file: None, copy: None, text_shift, map_shift, folders }
    }

    fn noting<T>(&mut self, result: Result<T, Warning>, lead: Lead) -> Option<T> {
        if lead != Lead::Namesake && self.failure.is_none() {
            self.failure = result.as_ref().err().cloned();
        }
        result.ok()
    }
}

const NOT_WHAT_RAN: &str = "is not the script that ran, so its source map is not used";

/// The warning for a file that has a map, but may not be what ran.
fn rebuilt(examiner: &Examiner, ran: &Ran, examined: &Examined) -> Option<Warning> {
    let (text, cause) = match examined.relation {
        Relation::Differs => (examined.other_text.as_ref()?, NOT_WHAT_RAN),
        Relation::Newer => {
            (examined.text(ran)?, "was written after it had run, so its source map is not used")
        }
        Relation::Same | Relation::Unknown => return None,
    };
    let path = &examined.file.as_ref()?.path;
    let has_map = text.map_url().is_some() || examiner.disk.find(&beside(path)).is_some();
    has_map.then(|| lost(path, cause, OF_THE_BUILD))
}

fn decode(path: &Path, json: &[u8]) -> Decoded {
    Map::decode(json).map(Arc::new).map_err(|refusal| match refusal {
        Refusal::Damaged(cause) => lost(path, &format!("the source map {cause}"), "build it again"),
        Refusal::OverLimit => disk::over_limit(path),
    })
}

fn lost(path: &Path, cause: &str, advice: &str) -> Warning {
    Warning::about(Code::SOURCE_MAP_LOST, path, cause, advice)
}

fn beside(script: &Path) -> PathBuf {
    paths::with_ending(script, ".map")
}
