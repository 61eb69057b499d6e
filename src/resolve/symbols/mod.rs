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
mod logs;
mod positions;
mod scripts;
mod stable_names;
mod survey;
mod table;
mod v8;

use std::borrow::Cow;
use std::path::Path;

pub use coverage::Coverage;
pub use file_symbols::FileSymbols;
pub use identities::path_text;
use index_vec::IndexVec;
pub use positions::{Positions, Span};
pub use scripts::{KEPT_FOLDER, KEPT_MARK, Kept, kept_in, kept_name};
pub use stable_names::StableNames;

use self::logs::Surveyed;
use self::positions::SourceFunction;
use self::scripts::Scripts;
use crate::api::Options;
use crate::format::javascript::Outline;
use crate::model::{FunctionId, JitFileId, Lines};
use crate::os::{Mapped, prefetch};
use crate::read::jit_file::{JitFile, PREFETCH_DISTANCE};
use crate::read::v8_log::Logs;
use crate::resolve::ownership::JitCode;
use crate::runtime::v8::CodeName;

pub struct Symbols<'run> {
    pub jit_code: &'run JitCode,
    pub by_jit_file: IndexVec<JitFileId, FileSymbols<'run>>,
    scripts: Scripts<'run>,
    logs: Logs,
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
        let trusted = (!options.force).then_some(owner);
        let Surveyed { files, logs, is_used } = logs::survey(jit_code, &files.raw, trusted);
        let functions = jit_code.matched_files.iter().map(|matched| jit_code.functions_of(matched));
        let scripts = Scripts::new(files.iter().zip(functions), &logs, &is_used, options, trusted);
        let by_jit_file = IndexVec::from_vec(files);
        let symbols = Self { jit_code, by_jit_file, scripts, logs, stable_names: None };
        Self { stable_names: options.by_function.then(|| StableNames::of_all(&symbols)), ..symbols }
    }

    /// The scripts that ran, and the source maps that were asked for.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.scripts.inputs().into_iter()
    }

    pub fn logs(&self) -> impl Iterator<Item = &Mapped> {
        self.logs.all.iter().map(|log| &log.bytes)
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
        let function = &self.jit_code.functions[id];
        let original = self.scripts.function(&self.generated_function(id)?)?;
        let prefix = CodeName::parse(self.file(id).raw_name(function))?.prefix;
        Some(escape::name(&original.label(prefix), |_| ()).into_owned())
    }

    /// What it was compiled from, after any source map, if its name tells that in full.
    fn source_function(&self, id: FunctionId) -> Option<SourceFunction<'_>> {
        let generated = self.generated_function(id)?;
        self.scripts.function(&generated).or(Some(generated))
    }

    /// The same as the runtime has it.
    fn generated_function(&self, id: FunctionId) -> Option<SourceFunction<'_>> {
        self.of_file(id).source_function(&self.jit_code.functions[id])
    }

    /// The outline of the text that a function's position is in, if that is known, and the index of
    /// the function's item.
    fn outlined(&self, function: &SourceFunction) -> Option<(&Outline, Option<usize>)> {
        self.scripts.outlined(function)
    }

    /// The hash of the text of a function's script, if that was evaluated and V8's log has it.
    fn evaluated_text(&self, function: &SourceFunction) -> Option<blake3::Hash> {
        if function.is_evaluated() { self.scripts.text_hash(function) } else { None }
    }

    pub fn stable_names(&self) -> Option<&StableNames> {
        self.stable_names.as_ref()
    }

    pub fn load_of(&self, id: FunctionId) -> FunctionId {
        id - self.jit_code.functions[id].distance_to_load()
    }

    /// Whether any of its bytes has a line, or at least a file.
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
        let positions = self.generated_positions(id);
        match self.generated_function(id) {
            Some(own) => self.scripts.translate(&own, positions),
            None => positions,
        }
    }

    fn generated_positions(&self, id: FunctionId) -> Positions<'_> {
        if !self.has_lines(id) {
            return Positions::default();
        }
        self.of_file(id).positions(&self.jit_code.functions[id])
    }

    pub fn lines(&self, id: FunctionId) -> Lines {
        self.positions(id).into_lines(|callee| match self.stable_names() {
            Some(names) => names.of_callee(self, id, callee).into_bytes(),
            None => callee.frame_name(),
        })
    }
}
