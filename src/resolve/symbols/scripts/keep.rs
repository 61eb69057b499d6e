//! Chooses the files by which a later injection can give the same answer.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rayon::prelude::*;

use super::examine::Relation;
use super::ran::point_of;
use super::{Script, Scripts};
use crate::model::{CallSite, FunctionId};
use crate::resolve::symbols::Symbols;

pub enum Kept<'a> {
    /// The file at this path.
    File(PathBuf),
    /// A source as its map has it.
    Text(&'a str),
}

/// By the path that each stands for.
pub type KeptFiles<'a> = BTreeMap<PathBuf, Kept<'a>>;

impl Symbols<'_> {
    /// The scripts of these functions, with their maps and sources whether or not maps are applied.
    pub fn files_to_keep(&self, functions: &[FunctionId]) -> KeptFiles<'_> {
        let used: BTreeSet<_> =
            functions.par_iter().flat_map_iter(|&id| self.sources_of(id)).collect();
        let mut files = KeptFiles::new();
        // A script comes last, as a source with its name must not stand in for it.
        for &(number, source) in &used {
            let translator = self.scripts.any_translator(&self.scripts.all[number as usize]);
            let Some((translator, source)) = translator.zip(source) else { continue };
            let Some(path) = translator.path(source) else { continue };
            if let Some(content) = translator.translation.found.map.content(source) {
                files.insert(path.into(), Kept::Text(content));
            } else if path.is_absolute() && path.is_file() {
                files.insert(path.into(), Kept::File(path.into()));
            }
        }
        for &(number, _) in used.iter().filter(|(_, source)| source.is_none()) {
            self.scripts.keep(&self.scripts.all[number as usize], &mut files);
        }
        files
    }

    /// Each script that a function has code from, alone and with each such source of its map.
    fn sources_of(&self, id: FunctionId) -> BTreeSet<(u32, Option<usize>)> {
        let Some(own) = self.generated_function(id) else { return BTreeSet::new() };
        let positions = self.generated_positions(id);
        let numbers = self.scripts.numbers(&own, &positions);
        let mut used: BTreeSet<_> =
            numbers.iter().flatten().map(|&number| (number, None)).collect();
        let rows = positions.spans.iter().map(|span| span.row);
        let sites = rows.map(|row| CallSite { file: row.file, line: row.line, column: row.column });
        for site in sites.chain(positions.inlined.iter().map(|node| node.call)) {
            used.extend(self.scripts.source_at(site, &numbers));
        }
        used
    }
}

impl Scripts<'_> {
    fn source_at(&self, site: CallSite, numbers: &[Option<u32>]) -> Option<(u32, Option<usize>)> {
        let number = numbers[site.file? as usize]?;
        let translator = self.any_translator(&self.all[number as usize])?;
        let origin = translator.origin_of_start(point_of(site.line?.get(), site.column?.get())?)?;
        Some((number, Some(origin.source)))
    }

    fn keep<'a>(&'a self, script: &'a Script, files: &mut KeptFiles<'a>) {
        let examined = self.examined(script);
        let found = self.any_translator(script).map(|it| &it.translation.found);
        // A kept copy is trusted whatever its time, and one that could not be read is of no use.
        let is_sound = examined.relation != Relation::Newer && examined.failure.is_none();
        let own = examined.file.iter().take_while(|_| is_sound);
        for file in own.chain(&examined.cached).chain(found.and_then(|it| it.file.as_ref())) {
            if file.path.is_absolute() {
                files.insert(file.path.clone(), Kept::File(file.stored.clone()));
            }
        }
        // An evaluated module is found through its bundle.
        if let Some(module) = self.modules.get().and_then(|modules| modules.get(&script.ran.name)) {
            let bundle = &self.all[module.bundle];
            if let Some(file) =
                self.examined(bundle).file.as_ref().filter(|_| module.text.is_some())
            {
                files.insert(file.path.clone(), Kept::File(file.stored.clone()));
            }
        }
    }
}
