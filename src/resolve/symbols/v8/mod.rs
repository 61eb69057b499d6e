//! What V8's rows mean. Its versions differ, so each quirk is recognised from the dump.
//!
//! `PerfJitLogger::LogWriteDebugInfo` writes them. A row of optimised code has the line and column
//! of the innermost inlined function, and says neither which that is nor, often, in which file.
//! That is inferred here, unless [`logged`] has the truth.

mod attribution;
mod catalogue;
mod dialect;
mod index;
mod logged;
mod pairing;
mod peeled;
mod returns;
mod rows;
mod unlisted;

use std::borrow::Cow;
use std::num::NonZeroU64;

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::catalogue::{Catalogue, Key, RowPosition};
use self::dialect::{Dialect, Files};
use self::index::{JsFunctionId, Position};
pub use self::logged::{Logged, file_of};
pub use self::pairing::{Paired, pair};
use self::unlisted::Unexplained;
use super::Coverage;
use super::decoder::Decoder;
use super::file_names::{self, NamedPaths};
use super::positions::{Positions, SourceFunction, TextId};
use super::table::{Summary, Tables};
use crate::format::RawRow;
use crate::format::jitdump::OVERWRITTEN_BYTES;
use crate::model::Function;
use crate::read::jit_file::{Fault, Format, JitFile};
use crate::runtime::v8::{self, CodeName, Label, Tier};

/// What a piece of code was compiled from, and how.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Code {
    function: JsFunctionId,
    tier: Tier,
}

/// A load whose name and rows are of V8's making.
struct Compilation {
    code: Code,
    table: NonZeroU64,
    size: u32,
    /// The offset of its last row.
    extent: i64,
    has_several_files: bool,
}

/// How a function's positions are to be found.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    /// Only its name tells where it is from.
    FirstLine,
    /// The same for optimised code that only a perf map has.
    OnlyFile,
    /// Its rows are as true as any other runtime's.
    AsWritten,
    Attributed(Code),
}

/// The JavaScript of one dump or map.
pub struct JavaScript<'run> {
    file: &'run JitFile,
    catalogue: Catalogue<'run>,
    /// What was found of each load with V8's rows, by the offset of its name. It is asked for
    /// often, and the dump's bytes are then in no cache.
    codes: FxHashMap<u64, Code>,
    dialect: Dialect,
}

impl<'run> JavaScript<'run> {
    pub fn survey(tables: &Tables<'run>, functions: &[Function], summaries: &[&Summary]) -> Self {
        let &Tables { file, bias, ref scripts, .. } = tables;
        let mut catalogue = Catalogue::default();
        let mut codes = FxHashMap::with_capacity_and_hasher(summaries.len(), FxBuildHasher);
        let enter = |summary: &Summary| {
            let function = &functions[summary.function as usize];
            let name = CodeName::parse(file.raw_name(function))?;
            let table = function.lines_at?;
            let first_row = file.jitdump_rows(table).next().filter(is_by_v8)?;
            let start = position_of(&first_row).unwrap_or_default();
            let key = key_of(name, &first_row);
            let id =
                catalogue.enter(key, name.tier, || label_of(key, first_row.file), table, start)?;
            catalogue.enter_spelling(id, first_row.file);
            let code = Code { function: id, tier: name.tier };
            codes.insert(function.name_at, code);
            Some(Compilation {
                code,
                table,
                size: function.size,
                extent: summary.offsets?.1.saturating_sub(bias as i64),
                has_several_files: summary.has_several_files,
            })
        };
        let compilations: Vec<_> = summaries.iter().copied().filter_map(enter).collect();
        catalogue.list_positions(file, &compilations);
        let mut all = Self { file, catalogue, codes, dialect: Dialect::default() };
        all.dialect = Dialect::of(&all, &compilations, scripts);
        if all.dialect.files != Files::Outer {
            all.enter_scripts_of_rows(&compilations);
        }
        all.infer_unlisted(&compilations, scripts);
        if all.dialect.files == Files::OwnOrOfRowBefore {
            // The inferred positions are new evidence.
            all.dialect = Dialect::of(&all, &compilations, scripts);
        }
        all
    }

    /// Code can be inlined from a script in which nothing was compiled on its own.
    fn enter_scripts_of_rows(&mut self, compilations: &[Compilation]) {
        let unknown_files = |compilation: &Compilation| {
            let mut files: Vec<_> =
                self.file.jitdump_rows(compilation.table).map(|row| row.file).collect();
            files.dedup_by(|file, last| std::ptr::eq(*file, *last));
            files.retain(|file| !self.catalogue.script_ids.contains_key(file));
            files.retain(|file| file_names::is_sound(file));
            files
        };
        let mixed = compilations.par_iter().filter(|it| it.has_several_files);
        for script in mixed.flat_map_iter(unknown_files).collect::<Vec<_>>() {
            self.catalogue.enter_script(script);
        }
    }

    fn infer_unlisted(&mut self, compilations: &[Compilation], scripts: &NamedPaths) {
        let is_unlisted = |&&Compilation { code, .. }: &&Compilation| {
            code.tier.is_optimised() && self.catalogue.functions[code.function].positions == 0
        };
        let find_unexplained = |&Compilation { code, table, .. }: &Compilation| {
            let row_positions = self.row_positions(code, &self.rows(table), scripts);
            let owners = self.owners(code, table, &row_positions);
            let unowned = row_positions.iter().zip(owners).filter(|(_, owner)| owner.is_none());
            let mut row_positions: Vec<_> =
                unowned.map(|(row_position, _)| *row_position).collect();
            row_positions.dedup();
            (code, row_positions)
        };
        let found: Vec<_> =
            compilations.par_iter().filter(is_unlisted).map(find_unexplained).collect();
        let mut unexplained = Unexplained::default();
        for (code, row_positions) in found {
            let script = self.catalogue.functions[code.function].script;
            unexplained.add(code.function, script, &row_positions, !self.has_false_positions(code));
        }
        let entries = unexplained.infer(&self.catalogue);
        self.catalogue.inferred = self.catalogue.index(&[entries]);
        self.catalogue.unconfirmed = unexplained.unconfirmed();
    }

    /// Maglev's inlined code from another script has its character offset looked up in the outer
    /// one, since `GetSourcePositionInfo` follows inlining only for TurboFan.
    fn has_false_positions(&self, code: Code) -> bool {
        code.tier == Tier::Maglev && !self.dialect.maglev_follows_inlining
    }

    fn first_row(&self, function: &Function) -> Option<RawRow<'run>> {
        self.file.jitdump_rows(function.lines_at?).next()
    }

    fn label(&self, function: &Function) -> Option<Label<'run>> {
        if let Some(code) = self.codes.get(&function.name_at) {
            return Some(self.catalogue.functions[code.function].label);
        }
        let name = CodeName::parse(self.file.raw_name(function))?;
        let key = self.first_row(function).map_or((name.label, None), |row| key_of(name, &row));
        match self.catalogue.function_ids.get(&key) {
            Some(&id) => Some(self.catalogue.functions[id].label),
            None => Label::parse(name.label),
        }
    }

    fn reading(&self, function: &Function) -> Reading {
        if let Some(code) = self.codes.get(&function.name_at) {
            return self.reading_of_rows(code.tier, Some(code.function));
        }
        let Some(name) = CodeName::parse(self.file.raw_name(function)) else {
            return Reading::AsWritten;
        };
        if function.lines_at.is_none() {
            return self.reading_of_name(name.tier);
        }
        let Some(row) = self.first_row(function).filter(is_by_v8) else {
            return Reading::AsWritten;
        };
        let id = self.catalogue.function_ids.get(&key_of(name, &row));
        self.reading_of_rows(name.tier, id.copied())
    }

    /// For code whose rows V8 wrote. `function` is `None` if the catalogue lacks it.
    fn reading_of_rows(&self, tier: Tier, function: Option<JsFunctionId>) -> Reading {
        if tier == Tier::Baseline && !self.dialect.has_bytecode_offsets {
            return Reading::AsWritten;
        }
        if tier.is_optimised()
            && let Some(function) = function
        {
            return Reading::Attributed(Code { function, tier });
        }
        self.reading_of_name(tier)
    }

    fn reading_of_name(&self, tier: Tier) -> Reading {
        let is_from_map = self.file.format == Format::PerfMap || self.file.is_captured();
        if tier.is_optimised() && is_from_map { Reading::OnlyFile } else { Reading::FirstLine }
    }

    /// What is repaired in a table that is not read as written.
    fn faults(
        &self,
        reading: Reading,
        summary: &Summary,
        table: NonZeroU64,
    ) -> impl Iterator<Item = Fault> {
        let Reading::Attributed(code) = reading else {
            let fault = self.dialect.has_bytecode_offsets.then_some(Fault::BytecodeOffsets);
            return [fault, None].into_iter().flatten();
        };
        let positions = self.file.jitdump_rows(table).map(|row| position_of(&row));
        let row_positions =
            positions.map(|it| RowPosition { position: it.unwrap_or_default(), script: None });
        let has_inlined_rows = summary.has_several_files
            || attribution::has_foreign_rows(&self.catalogue, code.function, row_positions);
        let inlined =
            if self.has_false_positions(code) { Fault::FalsePositions } else { Fault::InlinedRows };
        let lags = summary.has_several_files && self.dialect.files == Files::OfRowBefore;
        [has_inlined_rows.then_some(inlined), lags.then_some(Fault::LaggingFile)]
            .into_iter()
            .flatten()
    }
}

impl Decoder for JavaScript<'_> {
    fn positions<'a>(&'a self, tables: &'a Tables, function: &Function) -> Option<Positions<'a>> {
        let positions = match self.reading(function) {
            Reading::AsWritten => return None,
            Reading::FirstLine => self.source_function(function).map(Positions::first_line),
            Reading::OnlyFile => self.source_function(function).map(Positions::only_file),
            Reading::Attributed(code) => (function.lines_at.zip(tables.base(function)))
                .map(|(at, base)| self.attributed_rows(function, code, at, base, &tables.scripts)),
        };
        Some(positions.unwrap_or_default())
    }

    fn check(
        &self,
        tables: &Tables,
        function: &Function,
        table: Option<(NonZeroU64, &Summary)>,
        report: &mut dyn FnMut(Fault),
    ) -> Option<Coverage> {
        let reading = self.reading(function);
        if reading == Reading::AsWritten {
            return None;
        }
        if let Some((table, summary)) = table {
            self.faults(reading, summary, table).for_each(&mut *report);
            // Files are taken from the functions' names, so nothing is assumed of them or lost.
            tables.check_first_file(function, table, summary, |fault| match fault {
                Fault::FileAssumed | Fault::FolderLost | Fault::FileLost => {
                    report(Fault::OverwrittenFile)
                }
                _ => report(fault),
            });
        }
        Some(match reading {
            Reading::Attributed(_) => Coverage::Line,
            Reading::OnlyFile => self.label(function).map_or(Coverage::None, |_| Coverage::File),
            _ => self.label(function).map_or(Coverage::None, |_| Coverage::FirstLine),
        })
    }

    fn source_function(&self, function: &Function) -> Option<SourceFunction<'_>> {
        Some(self.label(function)?.into())
    }
}

impl<'run> From<Label<'run>> for SourceFunction<'run> {
    fn from(Label { name, script, line, column }: Label<'run>) -> Self {
        Self {
            name: Cow::Borrowed(name),
            file: Cow::Borrowed(script),
            line,
            column,
            text: TextId::ByName,
        }
    }
}

/// V8 gives every line a column, and nothing can be found out from rows that have none.
fn is_by_v8(row: &RawRow) -> bool {
    row.column != 0 || row.line == 0
}

fn position_of(row: &RawRow) -> Option<Position> {
    let line = u32::try_from(row.line).ok().filter(|&line| line > 0)?;
    Some(Position { line, column: row.column })
}

/// Only the rows have a script's `sourceURL`, which tells evaluated scripts apart.
fn key_of<'run>(name: CodeName<'run>, first_row: &RawRow<'run>) -> Key<'run> {
    // Nearly all labels have a path, and this is asked for every function several times.
    if memchr::memchr(b'/', name.label).is_some() {
        return (name.label, None);
    }
    let url = first_row.file;
    let is_url = label_with_script(name.label, url).is_some_and(|label| {
        let is_own_row =
            !name.tier.is_optimised() || u32::try_from(first_row.line) == Ok(label.line);
        is_own_row
            && !v8::is_located(label.script)
            && ![label.script, v8::UNNAMED_SCRIPT].contains(&url)
    });
    (name.label, (is_url && file_names::is_sound(url)).then_some(url))
}

fn label_of<'run>((text, url): Key<'run>, written: &[u8]) -> Option<Label<'run>> {
    let label = label_with_script(text, written)?;
    Some(Label { script: url.unwrap_or(label.script), ..label })
}

/// Both a name and a script can hold spaces. A table's first row settles where the script begins,
/// as its length and its end survive even when it is overwritten.
fn label_with_script<'run>(text: &'run [u8], written: &[u8]) -> Option<Label<'run>> {
    let intact = if file_names::is_odd(written) { OVERWRITTEN_BYTES } else { 0 };
    let agrees = |label: &Label| label.script.get(intact..) == written.get(intact..);
    Label::with_script_of_length(text, written.len()).filter(agrees).or_else(|| Label::parse(text))
}
