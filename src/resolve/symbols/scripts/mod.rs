//! The scripts that V8 ran, and how its positions in each become those of a source file.
//!
//! V8 knows only the text that it was given, and a loader often gives it generated text under the
//! name of the source. So each script is compared with its file, when it is first needed:
//!
//! | The file | Its positions |
//! | --- | --- |
//! | has the lines that ran | stay, or go through its map if that was asked for |
//! | differs | go through the map of the text that ran, and else keep only the file |
//! | is not there | go through a map inside the text that ran, and else stay |

mod builds;
mod disk;
mod examine;
mod find;
mod index;
mod keep;
mod losses;
mod map;
mod paths;
mod ran;
mod translate;
mod translation;
mod webpack;

use std::path::Path;
use std::sync::OnceLock;

use rayon::prelude::*;

use self::disk::Disk;
pub use self::disk::{KEPT_FOLDER, KEPT_MARK, kept_in, kept_name};
use self::examine::{Examined, Examiner, Relation};
use self::find::{MapCache, Search};
use self::index::Index;
pub use self::keep::Kept;
use self::ran::Ran;
use self::translation::{Translation, Translator};
use self::webpack::Modules;
use super::FileSymbols;
use super::positions::SourceFunction;
use crate::api::{Options, Warning};
use crate::format::javascript::{Outline, Outliner};
use crate::format::script::Text;
use crate::model::Function;
use crate::read::v8_log::Logs;

pub struct Scripts<'run> {
    all: Vec<Script<'run>>,
    index: Index,
    /// Whether the maps of the files that ran as they are were asked for.
    wants_maps: bool,
    has_deno: bool,
    disk: Disk,
    outliner: Outliner,
    maps: MapCache,
    modules: OnceLock<Modules>,
}

struct Script<'run> {
    ran: Ran<'run>,
    examined: OnceLock<Box<Examined>>,
    translation: OnceLock<Result<Option<Box<Translation>>, Warning>>,
    outline: OnceLock<Option<Outline>>,
    text_hash: OnceLock<blake3::Hash>,
}

impl<'run> Scripts<'run> {
    /// `used` tells which logs are of this run. `trusted` is the recording's owner, unless anyone's
    /// files will do.
    pub fn new<'a>(
        files: impl Iterator<Item = (&'a FileSymbols<'run>, &'a [Function])>,
        logs: &Logs,
        used: &[bool],
        options: &Options,
        trusted: Option<u32>,
    ) -> Self
    where
        'run: 'a,
    {
        let (index, ran) = Index::new(files, logs, used);
        let has_deno = ran.iter().any(|ran| ran.name.starts_with(b"ext:"));
        let all = ran.into_iter().map(|ran| Script {
            ran,
            examined: OnceLock::new(),
            translation: OnceLock::new(),
            outline: OnceLock::new(),
            text_hash: OnceLock::new(),
        });
        Self {
            all: all.collect(),
            index,
            wants_maps: options.source_maps,
            has_deno,
            disk: Disk::new(options, trusted),
            outliner: Outliner::default(),
            maps: MapCache::default(),
            modules: OnceLock::new(),
        }
    }

    /// The scripts, and the maps that were asked for.
    pub fn inputs(&self) -> Vec<&Path> {
        let scripts = self.all.iter().map(|script| script.ran.path.as_path());
        let mut paths: Vec<_> = scripts.filter(|path| path.is_absolute()).collect();
        if self.wants_maps {
            let found = self.all.par_iter().filter_map(|it| self.any_translator(it));
            for translator in found.collect::<Vec<_>>() {
                let found = &translator.translation.found;
                let files = found.file.iter().chain(found.copy.as_ref().map(|(file, _)| file));
                paths.extend(files.map(|file| file.stored.as_path()));
            }
        }
        paths
    }

    /// `None` unless a log has the text.
    pub fn text_hash(&self, function: &SourceFunction) -> Option<blake3::Hash> {
        let (_, script) = self.script_of(function)?;
        let (log, number) = script.ran.logged.as_ref()?;
        Some(*script.text_hash.get_or_init(|| blake3::hash(log.written(*number))))
    }

    fn examiner(&self) -> Examiner<'_> {
        Examiner { disk: &self.disk, outliner: &self.outliner, has_deno: self.has_deno }
    }

    fn examined<'a>(&'a self, script: &'a Script) -> &'a Examined {
        script.examined.get_or_init(|| {
            let is_module = webpack::is_module(&script.ran.name);
            let module = if is_module { self.modules().get(&script.ran.name) } else { None };
            Box::new(self.examiner().examine(&script.ran, module))
        })
    }

    fn modules(&self) -> &Modules {
        self.modules.get_or_init(|| {
            let mut modules = Modules::default();
            for (number, script) in
                self.all.iter().enumerate().filter(|(_, it)| it.may_be_a_bundle())
            {
                let examined = self.examined(script);
                let ran = examined.text(&script.ran);
                if let Some((text, folder)) =
                    ran.or(examined.other_text.as_ref()).zip(examined.folder.as_ref())
                {
                    modules.add_bundle(
                        number,
                        text,
                        folder,
                        ran.is_some() && examined.relation != Relation::Newer,
                    );
                }
            }
            modules
        })
    }

    /// Whether its map is applied.
    fn needs_map(&self, script: &Script) -> bool {
        let examined = self.examined(script);
        match examined.relation {
            Relation::Differs => true,
            Relation::Same | Relation::Newer => self.wants_maps,
            Relation::Unknown => {
                let url = examined.text(&script.ran).and_then(Text::map_url);
                self.wants_maps || url.is_some_and(|url| url.starts_with("data:"))
            }
        }
    }

    fn translation<'a>(
        &'a self,
        script: &'a Script,
    ) -> Result<Option<&'a Translation>, &'a Warning> {
        let result = script.translation.get_or_init(|| {
            let found =
                Search::run(&self.examiner(), &self.maps, &script.ran, self.examined(script))?;
            Ok(found.map(|found| Box::new(Translation::new(found))))
        });
        result.as_ref().map(Option::as_deref)
    }

    /// Its map, whether or not that is applied.
    fn any_translator<'a>(&'a self, script: &'a Script) -> Option<Translator<'a>> {
        let translation = self.translation(script).ok()??;
        Some(Translator { translation, disk: &self.disk, outliner: &self.outliner })
    }

    fn translator<'a>(&'a self, script: &'a Script) -> Option<Translator<'a>> {
        if self.needs_map(script) { self.any_translator(script) } else { None }
    }

    /// The text that ran, if it is known and can be parsed.
    fn outlined_text<'a>(&'a self, script: &'a Script) -> Option<(&'a Text, &'a Outline)> {
        let copy = self.translator(script).and_then(|it| it.translation.found.copy.as_ref());
        let text =
            copy.map(|(_, text)| text).or_else(|| self.examined(script).text(&script.ran))?;
        let outline = script.outline.get_or_init(|| self.outliner.outline(text.as_str()).ok());
        Some((text, outline.as_ref()?))
    }
}

impl Script<'_> {
    fn may_be_a_bundle(&self) -> bool {
        self.ran.path.is_absolute() && !webpack::is_module(&self.ran.name)
    }
}
