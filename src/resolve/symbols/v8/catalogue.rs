//! The JavaScript functions that a dump names, and the positions that each is known to have.

use std::num::NonZeroU64;

use index_vec::{IndexVec, define_index_type};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{Entry, JsFunctionId, Position, PositionIndex};
use super::{Code, Compilation};
use crate::read::jit_file::JitFile;
use crate::resolve::symbols::file_names;
use crate::runtime::v8::{Label, Tier};

define_index_type! { pub struct ScriptId = u32; }

/// What all compilations of a function share: its label, and the `sourceURL` of its script.
pub type Key<'run> = (&'run [u8], Option<&'run [u8]>);

const FUNCTIONS_PER_TASK: usize = 256;

/// What all compilations with one label have in common, in every thread.
pub struct JsFunction<'run> {
    pub label: Label<'run>,
    pub script: ScriptId,
    pub start: Position,
    /// How many positions it has in an index.
    pub positions: u32,
    /// The offsets of its first tables of each kind, which tell when it became hot.
    pub first_baseline: Option<NonZeroU64>,
    pub first_optimised: Option<NonZeroU64>,
}

#[derive(Default)]
pub struct Catalogue<'run> {
    pub functions: IndexVec<JsFunctionId, JsFunction<'run>>,
    pub scripts: IndexVec<ScriptId, &'run [u8]>,
    pub packages: IndexVec<ScriptId, &'run [u8]>,
    pub function_ids: FxHashMap<Key<'run>, JsFunctionId>,
    pub script_ids: FxHashMap<&'run [u8], ScriptId>,
    /// From baseline tables, which list all of a function's own positions and no others.
    pub listed: PositionIndex,
    /// For the functions that have no baseline table.
    pub inferred: PositionIndex,
    /// Those of the inferred that may be false. They can explain a true row, but not their own.
    pub unconfirmed: FxHashSet<Position>,
}

impl<'run> Catalogue<'run> {
    /// Enters the function of a compilation, given its table and the first row of that.
    pub fn enter(
        &mut self,
        key: Key<'run>,
        tier: Tier,
        read_label: impl FnOnce() -> Option<Label<'run>>,
        table: NonZeroU64,
        first_row: Position,
    ) -> Option<JsFunctionId> {
        let id = match self.function_ids.get(&key) {
            Some(&id) => id,
            None => {
                let id = self.add(read_label()?);
                self.function_ids.insert(key, id);
                id
            }
        };
        let function = &mut self.functions[id];
        if tier == Tier::Baseline {
            function.first_baseline.get_or_insert(table);
        } else if tier.is_optimised() {
            function.first_optimised.get_or_insert(table);
            // Names have had columns only since Node 20, but optimised code begins at that position.
            if function.label.column.is_none() && first_row.line == function.start.line {
                function.start = first_row;
            }
        }
        Some(id)
    }

    /// The rows of a module whose types Node stripped have the URL of its path.
    pub fn enter_spelling(&mut self, id: JsFunctionId, written: &'run [u8]) {
        let JsFunction { label, script, .. } = self.functions[id];
        if written != label.script && *file_names::from_url(written, |_| ()) == *label.script {
            self.script_ids.entry(written).or_insert(script);
        }
    }

    pub fn enter_script(&mut self, script: &'run [u8]) -> ScriptId {
        *self.script_ids.entry(script).or_insert_with(|| {
            self.packages.push(package_of(script));
            self.scripts.push(script)
        })
    }

    fn add(&mut self, label: Label<'run>) -> JsFunctionId {
        let script = self.enter_script(label.script);
        let start = Position { line: label.line, column: label.column.unwrap_or(0) };
        self.functions.push(JsFunction {
            label,
            script,
            start,
            positions: 0,
            first_baseline: None,
            first_optimised: None,
        })
    }

    /// Indexes the baseline tables among `compilations`.
    pub(super) fn list_positions(&mut self, file: &JitFile, compilations: &[Compilation]) {
        let mut baseline: Vec<_> =
            compilations.iter().filter(|it| it.code.tier == Tier::Baseline).collect();
        // Each thread compiles a function again, to the same size. Only different functions with
        // one label, as evaluated code has them, need all their tables read.
        baseline.sort_by_key(|it| (it.code.function, it.size));
        baseline.dedup_by_key(|it| (it.code.function, it.size));
        let read = |chunk: &[&Compilation]| {
            let mut entries = Vec::new();
            for &&Compilation { code: Code { function, .. }, table, .. } in chunk {
                let rows = file.jitdump_rows(table).filter_map(|row| super::position_of(&row));
                let positions = [self.functions[function].start].into_iter().chain(rows);
                entries.extend(positions.map(|position| Entry { position, function }));
            }
            entries
        };
        let parts: Vec<_> = baseline.par_chunks(FUNCTIONS_PER_TASK).map(read).collect();
        self.listed = self.index(&parts);
    }

    pub fn index(&mut self, parts: &[Vec<Entry>]) -> PositionIndex {
        for entries in parts.iter().flat_map(|part| part.chunk_by(|a, b| a.function == b.function))
        {
            let positions = &mut self.functions[entries[0].function].positions;
            *positions = positions.saturating_add(entries.len() as u32);
        }
        PositionIndex::new(parts)
    }

    /// The functions that a row of the code of `own` can be from.
    pub fn candidates(
        &self,
        row_position: RowPosition,
        own: JsFunctionId,
    ) -> impl Iterator<Item = Entry> {
        let all = self
            .listed
            .at(row_position.position, own)
            .chain(self.inferred.at(row_position.position, own));
        all.filter(move |entry| {
            row_position.script.is_none_or(|script| script == self.functions[entry.function].script)
        })
    }
}

/// The start of `script` up to the name of its package, or nothing for the program's own.
fn package_of(script: &[u8]) -> &[u8] {
    const FOLDER: &[u8] = b"/node_modules/";
    let Some(name) = memchr::memmem::rfind(script, FOLDER).map(|at| at + FOLDER.len()) else {
        return if script.starts_with(b"node:") { b"node:" } else { b"" };
    };
    &script[..name + memchr::memchr(b'/', &script[name..]).unwrap_or(0)]
}

/// What a row of optimised code tells of where it is from: a position, and perhaps its script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowPosition {
    pub position: Position,
    pub script: Option<ScriptId>,
}
