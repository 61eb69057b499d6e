//! The one door to names and positions. Each is decoded when it is asked for: repaired by the
//! evidence of its file and the quirks of its runtime, and last of all escaped for perf.

mod bias;
mod coverage;
mod escape;
mod file_names;
mod file_symbols;
mod identities;
mod positions;
mod stable_names;
mod survey;
mod table;
mod v8;

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub use coverage::{Coverage, LineCoverage};
pub use file_symbols::FileSymbols;
use index_vec::IndexVec;
use rayon::prelude::*;
pub use stable_names::StableNames;

use crate::api::{Options, Warning};
use crate::model::{FunctionId, Lines, SourceId};
use crate::read::jit_file::JitFile;
use crate::read::sources::Sources;

pub struct Symbols<'run> {
    pub sources: &'run Sources,
    pub by_source: IndexVec<SourceId, FileSymbols<'run>>,
    stable_names: Option<StableNames>,
}

impl<'run> Symbols<'run> {
    pub fn new(
        sources: &'run Sources,
        files: &'run IndexVec<SourceId, JitFile>,
        options: &Options,
    ) -> Self {
        let both = sources.sources.raw.par_iter().zip(&files.raw);
        let surveyed = both.map(|(source, file)| {
            FileSymbols::survey(file, sources.functions_of(source), source.runtime)
        });
        let by_source = IndexVec::from_vec(surveyed.collect());
        let symbols = Self { sources, by_source, stable_names: None };
        Self { stable_names: options.by_function.then(|| symbols.find_stable_names()), ..symbols }
    }

    /// What is lost besides the faults of each file. Ask once all else has been asked.
    pub fn warnings(&self) -> Vec<Warning> {
        Vec::new()
    }

    pub fn file(&self, id: FunctionId) -> &'run JitFile {
        self.of_file(id).file
    }

    fn of_file(&self, id: FunctionId) -> &FileSymbols<'run> {
        &self.by_source[self.sources.source_id(id)]
    }

    /// Never empty, and free of control characters.
    pub fn name(&self, id: FunctionId) -> Cow<'_, [u8]> {
        match self.stable_names().and_then(|names| names.of(self.load_of(id))) {
            Some(function) => Cow::Borrowed(function.name.as_bytes()),
            None => self.of_file(id).name(&self.sources.functions[id]),
        }
    }

    pub fn stable_names(&self) -> Option<&StableNames> {
        self.stable_names.as_ref()
    }

    fn load_of(&self, id: FunctionId) -> FunctionId {
        id - self.sources.functions[id].distance_to_load()
    }

    /// The first load of all those that share a symbol with this function.
    pub fn first_of_symbol(&self, id: FunctionId) -> FunctionId {
        let load = self.load_of(id);
        self.stable_names()
            .and_then(|names| names.of(load))
            .map_or(load, |function| function.first_load)
    }

    /// Whether any of its bytes has a line.
    pub fn has_lines(&self, id: FunctionId) -> bool {
        self.coverage(id) != Coverage::None
    }

    fn coverage(&self, id: FunctionId) -> Coverage {
        let source = self.sources.source_id(id);
        let first = self.sources.sources[source].functions.start;
        self.by_source[source].coverage[(id - first).index()]
    }

    pub fn lines(&self, id: FunctionId) -> Lines {
        if !self.has_lines(id) {
            return Lines::default();
        }
        self.of_file(id).lines(&self.sources.functions[id], self.stable_names())
    }

    /// A hash of all that perf would show of a function: for a map's entry, just its name.
    pub fn appearance(&self, id: FunctionId) -> u64 {
        let function = &self.sources.functions[id];
        let is_dumped = !self.sources.source_of(id).is_fallback();
        let code = is_dumped.then(|| (function.range(), self.file(id).code(function)));
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.of_file(id).name(function), code))
    }
}
