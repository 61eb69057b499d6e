//! The names and positions of one dump or map.

use std::borrow::Cow;

use super::decoder::Decoder;
use super::positions::{Positions, SourceFunction};
use super::table::Tables;
use super::{Coverage, escape};
use crate::model::Function;
use crate::read::jit_file::{Faults, JitFile};

pub struct FileSymbols<'run> {
    pub file: &'run JitFile,
    /// The file's own, with those of its names and lines.
    pub faults: Faults,
    /// The best that any byte of each function has.
    pub coverage: Vec<Coverage>,
    pub(super) tables: Tables<'run>,
    pub(super) decoder: Box<dyn Decoder + 'run>,
}

impl<'run> FileSymbols<'run> {
    pub fn name(&self, function: &Function) -> Cow<'run, [u8]> {
        match self.file.raw_name(function) {
            b"" => Cow::Borrowed(b"<unnamed>"),
            raw => escape::from_java_demangler(escape::name(raw, |_| ())),
        }
    }

    /// The lines as the file alone tells them.
    #[cfg(fuzzing)]
    pub fn lines(&self, function: &Function) -> crate::model::Lines {
        self.positions(function).into_lines(|callee| callee.frame_name())
    }

    /// What it was compiled from, if its name tells that in full.
    pub fn source_function(&self, function: &Function) -> Option<SourceFunction<'_>> {
        self.decoder.source_function(function)
    }

    pub fn positions(&self, function: &Function) -> Positions<'_> {
        if let Some(decoded) = self.decoder.positions(&self.tables, function) {
            return decoded;
        }
        match function.lines_at {
            Some(table) => self.tables.positions(function, table, |_| ()),
            None => self.tables.row_in_name(function).unwrap_or_default(),
        }
    }
}
