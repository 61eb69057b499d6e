//! The names and positions of one dump or map.

use std::borrow::Cow;
use std::num::NonZeroU64;

use super::file_names::Scripts;
use super::positions::{Positions, SourceFunction};
use super::v8::{JavaScript, Reading};
use super::{Coverage, StableNames, escape, table};
use crate::model::{Function, Lines};
use crate::read::jit_file::{Fault, Faults, JitFile};
use crate::runtime::Runtime;

pub struct FileSymbols<'run> {
    pub file: &'run JitFile,
    /// The file's own, with those of its names and lines.
    pub faults: Faults,
    /// The best that any byte of each function has.
    pub coverage: Vec<Coverage>,
    pub(super) runtime: &'static Runtime,
    /// How much too high the addresses of its line rows are.
    pub(super) bias: u64,
    pub(super) rows_end_ranges: bool,
    pub(super) scripts: Scripts,
    pub(super) javascript: Option<JavaScript<'run>>,
}

impl<'run> FileSymbols<'run> {
    pub fn name(&self, function: &Function) -> Cow<'run, [u8]> {
        match self.file.raw_name(function) {
            b"" => Cow::Borrowed(b"<unnamed>"),
            raw => escape::from_java_demangler(escape::name(raw, |_| ())),
        }
    }

    /// The lines as the file alone tells them.
    pub fn lines(&self, function: &Function, stable_names: Option<&StableNames>) -> Lines {
        self.positions(function).into_lines(stable_names)
    }

    /// What it was compiled from, if its name tells that in full.
    pub fn source_function(&self, function: &Function) -> Option<SourceFunction<'run>> {
        Some(self.javascript.as_ref()?.label(function)?.into())
    }

    pub fn positions(&self, function: &Function) -> Positions<'_> {
        let positions = match (self.reading(function), function.lines_at) {
            (Reading::AsWritten, None) => self.row_in_name(function),
            (Reading::AsWritten, Some(table)) => {
                Some(self.positions_as_written(function, table, |_| ()))
            }
            (Reading::Attributed(code), Some(table)) => {
                let both = self.javascript.as_ref().zip(self.base(function));
                both.map(|(it, base)| {
                    it.attributed_rows(function, code, table, base, &self.scripts)
                })
            }
            _ => self.source_function(function).map(Positions::first_line),
        };
        positions.unwrap_or_default()
    }

    pub(super) fn reading(&self, function: &Function) -> Reading {
        self.javascript.as_ref().map_or(Reading::AsWritten, |it| it.reading(function))
    }

    pub(super) fn positions_as_written(
        &self,
        function: &Function,
        table: NonZeroU64,
        report: impl FnMut(Fault),
    ) -> Positions<'_> {
        let mut positions = self.written_rows(function, table, report);
        if self.rows_end_ranges {
            table::start_ranges_at_rows_before(&mut positions.spans);
        }
        positions.tidy(function.size)
    }
}
