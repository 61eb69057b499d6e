//! Finds the text that a script ran with, and compares it with the file of its name.

use std::env;
use std::path::{Path, PathBuf};

use super::disk::{Disk, Found, kept_name};
use super::ran::{Ran, Shift};
use super::webpack::Module;
use super::{builds, paths};
use crate::api::Warning;
use crate::format::javascript::Outliner;
use crate::format::script::Text;

/// How the file of a script's name relates to what ran.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    /// There is no such file, or it cannot be read.
    Unknown,
    /// It has the lines that ran.
    Same,
    /// The dump agrees with it, but it was written after it had been loaded.
    Newer,
    Differs,
}

pub struct Examined {
    pub relation: Relation,
    /// The text that ran, unless the log has it or nothing does.
    own_text: Option<Text>,
    /// Where V8 sees the start of that text, or of the log's.
    pub shift: Shift,
    pub file: Option<Found>,
    /// Why that cannot be read.
    pub failure: Option<Warning>,
    /// Its text, if that is not what ran but may tell more.
    pub other_text: Option<Text>,
    /// Deno's copy of the text that ran.
    pub cached: Option<Found>,
    /// What the sources of a map in the text are relative to.
    pub folder: Option<PathBuf>,
}

pub struct Examiner<'a> {
    pub disk: &'a Disk,
    pub outliner: &'a Outliner,
    pub has_deno: bool,
}

impl Examined {
    pub fn text<'a>(&'a self, ran: &'a Ran) -> Option<&'a Text> {
        self.own_text.as_ref().or_else(|| ran.logged_text().map(|logged| &logged.text))
    }
}

impl Examiner<'_> {
    /// `module` is the script's entry in a bundle, if webpack evaluated it.
    pub fn examine(&self, ran: &Ran, module: Option<&Module>) -> Examined {
        let path = match module {
            Some(Module { folder, .. }) => {
                let url = String::from_utf8_lossy(&ran.name);
                &paths::of_source(&url, None, std::slice::from_ref(folder), self.disk)
            }
            None => &ran.path,
        };
        let own_folder = path.parent().filter(|folder| folder.is_absolute());
        let mut examined = Examined {
            relation: Relation::Unknown,
            own_text: None,
            shift: ran.logged_text().map(Shift::of).unwrap_or_default(),
            file: own_folder.and_then(|_| self.disk.find(path)),
            failure: None,
            other_text: None,
            cached: None,
            folder: module.map(|module| &*module.folder).or(own_folder).map(Path::to_owned),
        };
        if ran.logged_text().is_none() {
            let text = module.and_then(|module| module.text.clone()).map(Text::new);
            examined.own_text = text.filter(|text| self.fits_dump(text, ran, false).is_some());
        }
        let Some(file) = &examined.file else { return examined };
        let text = match self.disk.read(file) {
            Ok(bytes) => Text::of_file(bytes),
            Err(failure) => return Examined { failure: Some(failure), ..examined },
        };
        if module.is_some() {
            return Examined { relation: Relation::Differs, other_text: Some(text), ..examined };
        }
        if let Some((cached, text)) = self.compiled_by_deno(ran) {
            let own_text = Some(text);
            return Examined {
                relation: Relation::Differs,
                own_text,
                cached: Some(cached),
                ..examined
            };
        }
        let is_newer = ran.logged_text().is_none() && file.is_newer_than(ran.loaded_by);
        let shift = match ran.logged_text() {
            Some(logged) => builds::file_fits_text(&text, logged),
            None => self.fits_dump(&text, ran, is_newer),
        };
        let Some(shift) = shift else {
            return Examined { relation: Relation::Differs, other_text: Some(text), ..examined };
        };
        let relation = if is_newer { Relation::Newer } else { Relation::Same };
        // A large script is not held twice.
        let is_in_log = ran.logged_text().is_some_and(|it| it.text.as_str() == text.as_str());
        Examined { relation, own_text: (!is_in_log).then_some(text), shift, ..examined }
    }

    pub fn fits_dump(&self, text: &Text, ran: &Ran, is_newer: bool) -> Option<Shift> {
        builds::file_fits_dump(text, ran, is_newer || needs_compiling(&ran.path), self.outliner)
    }

    /// Deno gives V8 its generated text without the map. Its cache has both.
    fn compiled_by_deno(&self, ran: &Ran) -> Option<(Found, Text)> {
        if !self.has_deno || !needs_compiling(&ran.path) {
            return None;
        }
        let name = paths::with_ending(&kept_name(&ran.path), ".js");
        let stored = deno_folder().unwrap_or_default().join("gen/file").join(name);
        let cached = self.disk.find_as(&stored, &paths::with_ending(&ran.path, ".deno.js"))?;
        let text = Text::of_file(self.disk.read(&cached).ok()?);
        let fits = match ran.logged_text() {
            Some(logged) => text.as_str().starts_with(logged.text.as_str()),
            None => {
                !cached.is_newer_than(ran.loaded_by) && self.fits_dump(&text, ran, true).is_some()
            }
        };
        fits.then_some((cached, text))
    }
}

pub fn needs_compiling(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| ["ts", "mts", "cts", "tsx", "jsx"].iter().any(|known| it == *known))
}

fn deno_folder() -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from);
    let caches = named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")));
    named("DENO_DIR").or_else(|| Some(caches?.join("deno")))
}
