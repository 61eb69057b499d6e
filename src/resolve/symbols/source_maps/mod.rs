//! Translates the positions and names of generated JavaScript into those of its source.

mod builds;
mod decode;
mod find;
mod names;
mod paths;
mod script;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::decode::{Map, Point};
use self::find::{Finder, Found};
use super::FileSymbols;
use super::positions::{Callee, Positions, SourceFunction};
use crate::api::{Code, Options, Warning};
use crate::model::Function;
use crate::util::counted;

/// Packages often name maps that they do not ship, so only so many get a warning of their own.
const WARNINGS_IN_FULL: usize = 10;

/// What dumps tell of one script.
#[derive(Default)]
struct Ran<'run> {
    path: PathBuf,
    /// Its paths or URLs, as the runtime spelled them.
    spellings: BTreeSet<Box<[u8]>>,
    /// The start and name of each function.
    functions: BTreeSet<(Point, Cow<'run, [u8]>)>,
    /// Positions in their bodies.
    positions: Vec<Point>,
}

#[derive(Default)]
pub struct SourceMaps {
    by_script: FxHashMap<Box<[u8]>, Arc<Translation>>,
    pub warnings: Vec<Warning>,
    /// The scripts and maps that were read.
    pub inputs: Vec<PathBuf>,
}

struct Translation {
    map: Arc<Map>,
    bom_columns: u32,
    folders: Vec<PathBuf>,
    /// The path of each source, once it is asked for.
    paths: Vec<OnceLock<Box<[u8]>>>,
    /// By its start, the generated and the original name of each function in which they differ.
    names: FxHashMap<Point, (Box<[u8]>, String)>,
}

impl SourceMaps {
    /// `owner` is the recording's.
    pub fn find<'a, 'run: 'a>(
        files: impl Iterator<Item = (&'a FileSymbols<'run>, &'a [Function])>,
        options: &Options,
        owner: u32,
    ) -> Self {
        let scripts = scripts_that_ran(files);
        let mut namesakes = FxHashMap::<_, u32>::default();
        for ran in &scripts {
            *namesakes.entry(ran.path.file_name()).or_default() += 1;
        }
        let finder = Finder::new(options, owner);
        let translate = |ran: &Ran| {
            let found = finder.find(ran, namesakes[&ran.path.file_name()] == 1)?;
            Ok(found.map(|found| Arc::new(Translation::new(found, ran))))
        };
        let results: Vec<Result<_, Warning>> = scripts.par_iter().map(translate).collect();
        let mut all = Self { inputs: finder.into_inputs(), ..Self::default() };
        for (ran, result) in scripts.iter().zip(results) {
            match result {
                Ok(Some(translation)) => all
                    .by_script
                    .extend(ran.spellings.iter().map(|it| (it.clone(), translation.clone()))),
                Ok(None) => {}
                Err(warning) => all.warnings.push(warning),
            }
        }
        all.sum_up_warnings();
        all
    }

    fn sum_up_warnings(&mut self) {
        let warning = |cause: &str, advice| Warning::new(Code::SOURCE_MAP_LOST, cause, advice);
        if self.warnings.len() > WARNINGS_IN_FULL {
            let more = self.warnings.split_off(WARNINGS_IN_FULL).len() as u64;
            let cause = format!("{} could not be translated either", counted(more, "more script"));
            self.warnings.push(warning(&cause, "mend those above to see these"));
        } else if self.by_script.is_empty() && self.warnings.is_empty() {
            let advice = "have the compiler or bundler write them, as esbuild --sourcemap does";
            self.warnings.push(warning("no JavaScript that ran has a source map", advice));
        }
    }

    /// The function of the source, if its script has a map that tells.
    pub fn function<'a>(&'a self, function: &SourceFunction<'a>) -> Option<SourceFunction<'a>> {
        let translation = self.by_script.get(&*function.file)?;
        let start = Point::of(function.line, function.column?)?;
        let (file, original) = translation.start(start)?;
        Some(SourceFunction {
            name: match translation.names.get(&start) {
                Some((generated, name)) if **generated == *function.name => name.as_bytes().into(),
                _ => function.name.clone(),
            },
            file: file.into(),
            line: original.line + 1,
            column: Some(original.column + 1),
        })
    }

    /// What a map does not cover keeps its position in the generated script.
    pub fn translate<'a>(&'a self, mut positions: Positions<'a>) -> Positions<'a> {
        let translations: Vec<_> =
            positions.files.iter().map(|file| self.by_script.get(&**file)).collect();
        if translations.iter().all(Option::is_none) {
            return positions;
        }
        let generated = std::mem::take(&mut positions.files);
        let mut numbers = FxHashMap::default();
        let mut number = |file: &Cow<'a, [u8]>| match numbers.get(file) {
            Some(&number) => number,
            None => {
                positions.files.push(file.clone());
                *numbers.entry(file.clone()).or_insert(positions.files.len() as u32 - 1)
            }
        };
        for span in &mut positions.spans {
            let Some(file) = span.row.file.map(|file| file as usize) else { continue };
            let find_origin = || {
                let point = Point::of(span.row.line?.get(), span.row.column?.get())?;
                let translation = translations[file]?;
                if span.is_first_line {
                    translation.start(point)
                } else {
                    translation.origin(point)
                }
            };
            span.row.file = Some(match find_origin() {
                Some((source, original)) => {
                    span.row.line = NonZeroU32::new(original.line + 1);
                    span.row.column = NonZeroU32::new(original.column + 1);
                    number(&source.into())
                }
                None => number(&generated[file]),
            });
        }
        for node in &mut positions.inlined {
            let Callee::Source(function) = &mut node.callee else { continue };
            if let Some(original) = self.function(function) {
                *function = original;
            }
            node.file = Some(number(&function.file));
        }
        positions
    }
}

impl Translation {
    fn new(Found { map, script, bom_columns, folders }: Found, ran: &Ran) -> Self {
        let renamed = |(start, name): &(Point, Cow<[u8]>)| {
            let text = str::from_utf8(name).ok()?;
            let in_text = start.without_first(bom_columns);
            Some((
                *start,
                (name.as_ref().into(), names::original(text, in_text, &map, script.as_ref())?),
            ))
        };
        let names = ran.functions.iter().filter_map(renamed).collect();
        let paths = map.sources.iter().map(|_| OnceLock::new()).collect();
        Self { map, bom_columns, folders, paths, names }
    }

    fn origin(&self, point: Point) -> Option<(&[u8], Point)> {
        let (source, original) = self.map.origin(point.without_first(self.bom_columns))?;
        Some((self.path(source), original))
    }

    /// The same for the start of a function. A script's top level is that of its only source.
    fn start(&self, point: Point) -> Option<(&[u8], Point)> {
        match &self.map.sources[..] {
            _ if point != Point::default() => self.origin(point),
            [only] if !only.is_empty() => Some((self.path(0), point)),
            _ => None,
        }
    }

    fn path(&self, source: usize) -> &[u8] {
        let resolve = || paths::of_source(&self.map.sources[source], &self.folders).into();
        self.paths[source].get_or_init(resolve)
    }
}

/// In the order of their paths.
fn scripts_that_ran<'a, 'run: 'a>(
    files: impl Iterator<Item = (&'a FileSymbols<'run>, &'a [Function])>,
) -> Vec<Ran<'a>> {
    let mut by_spelling = FxHashMap::<Cow<[u8]>, Ran>::default();
    for (symbols, functions) in files {
        for label in functions.iter().filter_map(|function| symbols.source_function(function)) {
            let start = label.column.and_then(|column| Point::of(label.line, column));
            let ran = by_spelling.entry(label.file).or_default();
            ran.functions.extend(start.map(|start| (start, label.name)));
        }
        for (script, line, column) in symbols.decoder.known_positions() {
            by_spelling.entry(script.into()).or_default().positions.extend(Point::of(line, column));
        }
    }
    let mut by_path = BTreeMap::<PathBuf, Ran>::new();
    for (spelling, part) in by_spelling {
        let ran = by_path.entry(paths::of_script(&spelling)).or_default();
        ran.spellings.insert(spelling.into());
        ran.functions.extend(part.functions);
        ran.positions.extend(part.positions);
    }
    by_path.into_iter().map(|(path, ran)| Ran { path, ..ran }).collect()
}
