//! Gives each row of optimised code its function and file.

use std::num::{NonZeroU32, NonZeroU64};

use rustc_hash::FxHashMap;

use super::attribution::{self, LogOdds};
use super::catalogue::{Catalogue, RowPosition, ScriptId};
use super::dialect::Files;
use super::index::JsFunctionId;
use super::{Code, JavaScript, position_of};
use crate::format::RawRow;
use crate::model::{CallSite, Function, Row};
use crate::resolve::symbols::file_names::{self, NamedPaths};
use crate::resolve::symbols::positions::{Callee, InlinedCall, Positions, SourceFunction, Span};
use crate::resolve::symbols::table;

impl<'run> JavaScript<'run> {
    /// `base` is the address that a row at the start of `function` would have.
    pub(super) fn attributed_rows(
        &self,
        function: &Function,
        code: Code,
        table: NonZeroU64,
        base: u64,
        scripts: &NamedPaths,
    ) -> Positions<'run> {
        let rows = self.rows(table);
        let row_positions = self.row_positions(code, &rows, scripts);
        let has_false_positions = self.has_false_positions(code);
        let owners = self.owners(code, table, &row_positions);

        let functions = &self.catalogue.functions;
        let own = SourceFunction::from(functions[code.function].label);
        let mut parts = Parts::new(&self.catalogue, code.function);
        let mut spans = Vec::with_capacity(rows.len() + 1);
        spans.push(Span::first_line(0, &own));
        for ((row, row_position), owner) in rows.iter().zip(row_positions).zip(owners) {
            let Some(offset) = table::offset_in(function, row.address.wrapping_sub(base)) else {
                continue;
            };
            let may_be_false = |&owner: &JsFunctionId| {
                has_false_positions
                    && functions[owner].first_baseline.is_none()
                    && self.catalogue.unconfirmed.contains(&row_position.position)
            };
            let owner = owner.filter(|owner| !may_be_false(owner));
            let stated = row_position.script.filter(|_| !has_false_positions);
            let script = owner.map(|owner| functions[owner].script).or(stated);
            let Some((script, line)) = script.zip(NonZeroU32::new(row_position.position.line))
            else {
                spans.push(Span::first_line(offset, &own));
                continue;
            };
            let row = Row {
                offset,
                file: Some(parts.file(script)),
                line: Some(line),
                column: NonZeroU32::new(row_position.position.column),
                inlined: owner.filter(|&id| id != code.function).map(|id| parts.inlined(id)),
            };
            spans.push(Span { row, is_first_line: false });
        }
        Positions { spans, ..parts.positions }.tidy(function.size)
    }

    pub(super) fn owners(
        &self,
        code: Code,
        table: NonZeroU64,
        row_positions: &[RowPosition],
    ) -> Vec<Option<JsFunctionId>> {
        let evidence = if self.catalogue.listed.is_empty() && self.dialect.files == Files::Outer {
            LogOdds::FEW_KNOWN_FUNCTIONS
        } else if self.has_false_positions(code) {
            LogOdds::SOME_FALSE_POSITIONS
        } else if self.catalogue.functions[code.function].positions == 0 {
            LogOdds::UNKNOWN_OWN_POSITIONS
        } else {
            LogOdds::TRUE_POSITIONS
        };
        attribution::attribute(&self.catalogue, code.function, table, row_positions, evidence)
    }

    pub(super) fn rows(&self, table: NonZeroU64) -> Vec<RawRow<'run>> {
        let written = self.file.jitdump_rows(table);
        let mut rows = Vec::with_capacity(written.most());
        rows.extend(written);
        rows
    }

    pub(super) fn row_positions(
        &self,
        code: Code,
        rows: &[RawRow],
        scripts: &NamedPaths,
    ) -> Vec<RowPosition> {
        let row_position =
            |row, script| RowPosition { position: position_of(row).unwrap_or_default(), script };
        if self.has_false_positions(code) {
            let own_script = self.catalogue.functions[code.function].script;
            return rows.iter().map(|row| row_position(row, Some(own_script))).collect();
        }
        if self.dialect.files == Files::Outer {
            return rows.iter().map(|row| row_position(row, None)).collect();
        }
        let written = self.written_scripts(rows, scripts);
        let following = written.iter().copied().skip(1).chain([None]);
        let stated = written.iter().zip(following).map(|(&this, next)| match self.dialect.files {
            Files::Own => this,
            Files::OfRowBefore => next,
            _ => this.filter(|_| this == next),
        });
        rows.iter().zip(stated).map(|(row, script)| row_position(row, script)).collect()
    }

    /// The script that each row names.
    pub(super) fn written_scripts(
        &self,
        rows: &[RawRow],
        scripts: &NamedPaths,
    ) -> Vec<Option<ScriptId>> {
        let script_of = |file| self.catalogue.script_ids.get(restored(file, scripts)?).copied();
        let runs = rows.chunk_by(|one, next| table::is_same(one.file, next.file));
        runs.flat_map(|run| std::iter::repeat_n(script_of(run[0].file), run.len())).collect()
    }
}

fn restored<'a>(file: &'a [u8], scripts: &'a NamedPaths) -> Option<&'a [u8]> {
    if file_names::is_odd(file) { scripts.only_possible(file) } else { Some(file) }
}

/// Numbers the files and inlined functions of one table. Its own file is the first.
struct Parts<'a, 'run> {
    catalogue: &'a Catalogue<'run>,
    positions: Positions<'run>,
    files: FxHashMap<ScriptId, u32>,
    inlined: FxHashMap<JsFunctionId, u32>,
}

impl<'a, 'run> Parts<'a, 'run> {
    fn new(catalogue: &'a Catalogue<'run>, own: JsFunctionId) -> Self {
        let mut parts = Self {
            catalogue,
            positions: Positions::default(),
            files: FxHashMap::default(),
            inlined: FxHashMap::default(),
        };
        parts.file(catalogue.functions[own].script);
        parts
    }

    fn file(&mut self, script: ScriptId) -> u32 {
        *self.files.entry(script).or_insert_with(|| {
            self.positions.files.push(self.catalogue.scripts[script].into());
            self.positions.files.len() as u32 - 1
        })
    }

    fn inlined(&mut self, id: JsFunctionId) -> u32 {
        let function = &self.catalogue.functions[id];
        let file = self.file(function.script);
        *self.inlined.entry(id).or_insert_with(|| {
            // The rows tell neither the functions in between nor where the call is.
            self.positions.inlined.push(InlinedCall {
                callee: Callee::Source(function.label.into()),
                file: Some(file),
                parent: None,
                call: CallSite::default(),
            });
            self.positions.inlined.len() as u32 - 1
        })
    }
}
