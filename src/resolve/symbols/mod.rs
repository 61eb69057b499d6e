//! The one door to names and positions. Each is decoded when it is asked for: repaired by the
//! evidence of its file and the quirks of its runtime, and last of all escaped for perf.

mod bias;
mod coverage;
mod decoder;
mod escape;
mod file_names;
mod file_symbols;
mod identities;
mod jvm;
mod positions;
mod source_maps;
mod stable_names;
mod survey;
mod table;
mod v8;

use std::borrow::Cow;
use std::path::PathBuf;

pub use coverage::Coverage;
pub use file_symbols::FileSymbols;
pub use identities::path_text;
use index_vec::IndexVec;
pub use positions::{Positions, Span};
use rayon::prelude::*;
pub use stable_names::StableNames;

use self::positions::SourceFunction;
use self::source_maps::SourceMaps;
use crate::api::{Options, Warning};
use crate::model::{FunctionId, JitFileId, Lines};
use crate::os::prefetch;
use crate::read::jit_file::{JitFile, PREFETCH_DISTANCE};
use crate::resolve::ownership::JitCode;
use crate::runtime::v8::CodeName;

pub struct Symbols<'run> {
    pub jit_code: &'run JitCode,
    pub by_jit_file: IndexVec<JitFileId, FileSymbols<'run>>,
    source_maps: Option<SourceMaps>,
    stable_names: Option<StableNames>,
}

impl<'run> Symbols<'run> {
    /// `owner` is the recording's, whose files are trusted.
    pub fn new(
        jit_code: &'run JitCode,
        files: &'run IndexVec<JitFileId, JitFile>,
        options: &Options,
        owner: u32,
    ) -> Self {
        let both = jit_code.matched_files.raw.par_iter().zip(&files.raw);
        let surveyed = both.map(|(matched, file)| {
            FileSymbols::survey(file, jit_code.functions_of(matched), matched.runtime)
        });
        let by_jit_file = IndexVec::from_vec(surveyed.collect());
        let functions = jit_code.matched_files.iter().map(|matched| jit_code.functions_of(matched));
        let source_maps = (options.source_maps)
            .then(|| SourceMaps::find(by_jit_file.iter().zip(functions), options, owner));
        let symbols = Self { jit_code, by_jit_file, source_maps, stable_names: None };
        Self { stable_names: options.by_function.then(|| StableNames::of_all(&symbols)), ..symbols }
    }

    /// What is lost besides the faults of each file.
    pub fn warnings(&self) -> Vec<Warning> {
        self.source_maps.iter().flat_map(|maps| &maps.warnings).cloned().collect()
    }

    /// The files that were read besides the dumps and maps.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.source_maps.iter().flat_map(|maps| &maps.inputs)
    }

    pub fn file(&self, id: FunctionId) -> &'run JitFile {
        self.of_file(id).file
    }

    /// For one who goes through `ids`, and is at `index`.
    #[inline]
    pub fn prefetch_after(&self, ids: &[FunctionId], index: usize) {
        if let Some(&later) = ids.get(index + PREFETCH_DISTANCE) {
            self.file(later).prefetch(&self.jit_code.functions[later]);
        }
        if let Some(&still_later) = ids.get(index + 2 * PREFETCH_DISTANCE) {
            prefetch(&self.jit_code.functions.raw, still_later.index(), 2);
        }
    }

    fn of_file(&self, id: FunctionId) -> &FileSymbols<'run> {
        &self.by_jit_file[self.jit_code.jit_file_id(id)]
    }

    /// Never empty, and free of control characters.
    pub fn name(&self, id: FunctionId) -> Cow<'_, [u8]> {
        match self.stable_names() {
            Some(names) => Cow::Owned(names.of_function(self, id).into_bytes()),
            None => (self.original_name(id).map(Cow::Owned))
                .unwrap_or_else(|| self.of_file(id).name(&self.jit_code.functions[id])),
        }
    }

    /// Its name with the function and position that a source map gives.
    fn original_name(&self, id: FunctionId) -> Option<Vec<u8>> {
        let maps = self.source_maps.as_ref()?;
        let function = &self.jit_code.functions[id];
        let original = maps.function(&self.of_file(id).source_function(function)?)?;
        let prefix = CodeName::parse(self.file(id).raw_name(function))?.prefix;
        Some(escape::name(&original.label(prefix), |_| ()).into_owned())
    }

    /// What it was compiled from, after any source map, if its name tells that in full.
    fn source_function(&self, id: FunctionId) -> Option<SourceFunction<'_>> {
        let generated = self.of_file(id).source_function(&self.jit_code.functions[id])?;
        self.source_maps.as_ref().and_then(|maps| maps.function(&generated)).or(Some(generated))
    }

    pub fn stable_names(&self) -> Option<&StableNames> {
        self.stable_names.as_ref()
    }

    pub fn load_of(&self, id: FunctionId) -> FunctionId {
        id - self.jit_code.functions[id].distance_to_load()
    }

    /// Whether any of its bytes has a line.
    pub fn has_lines(&self, id: FunctionId) -> bool {
        self.coverage(id) != Coverage::None
    }

    fn coverage(&self, id: FunctionId) -> Coverage {
        let file = self.jit_code.jit_file_id(id);
        let first = self.jit_code.matched_files[file].functions.start;
        self.by_jit_file[file].coverage[(id - first).index()]
    }

    /// Where its code is from, after any source map.
    pub fn positions(&self, id: FunctionId) -> Positions<'_> {
        if !self.has_lines(id) {
            return Positions::default();
        }
        let function = &self.jit_code.functions[id];
        let positions = self.of_file(id).positions(function);
        match &self.source_maps {
            Some(maps) => maps.translate(positions).tidy(function.size),
            None => positions,
        }
    }

    pub fn lines(&self, id: FunctionId) -> Lines {
        self.positions(id).into_lines(|callee| match self.stable_names() {
            Some(names) => names.of_callee(self, id, callee).into_bytes(),
            None => callee.frame_name(),
        })
    }
}
