//! The line program of a compile unit.

use std::num::NonZeroU32;

use gimli::write::{Address, FileId, LineProgram, LineString};
use gimli::{Encoding, LineEncoding};

use super::Member;
use crate::model::{Lines, Row};

pub const UNKNOWN_FILE: &[u8] = b"[unknown]";

/// A file and a line, as a unit states them. Line 0 is none.
#[derive(Clone, Copy)]
pub struct Position {
    pub file: FileId,
    pub line: u32,
}

pub struct LineTable<'a> {
    pub program: LineProgram,
    /// The files of the member that was added last.
    names: &'a [Vec<u8>],
    files: Vec<FileId>,
}

impl<'a> LineTable<'a> {
    pub fn new(encoding: Encoding) -> Self {
        let unnamed = || LineString::String(Vec::new());
        let program =
            LineProgram::new(encoding, LineEncoding::default(), unnamed(), None, unnamed(), None);
        Self { program, names: &[], files: Vec::new() }
    }

    /// Gives every byte of `member` a row, with line 0 if need be, and returns the first byte's
    /// position. perf's `__get_srcline` gives up on a file after 124 lookups that find nothing.
    pub fn add(&mut self, member: &Member, lines: &'a Lines, address: u64) -> Position {
        // Neighbours nearly always come from the same files.
        if lines.files != self.names {
            self.files = lines.files.iter().map(|name| self.add_file(name)).collect();
            self.names = &lines.files;
        }
        self.program.begin_sequence(Some(Address::Constant(address)));
        self.program.row().column = member.generation.into();
        let first = match lines.rows.first() {
            Some(row) if row.offset == 0 => self.position(row.file, row.line),
            Some(_) if self.files.len() == 1 => self.position(Some(0), None),
            _ => self.position(None, None),
        };
        self.add_row(0, first);
        // No reader of ours is told of columns, so rows that differ only in them are one.
        for alike in lines.rows.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line)) {
            let Row { offset, file, line, .. } = alike[0];
            if offset > 0 {
                let position = self.position(file, line);
                self.add_row(offset, position);
            }
        }
        self.program.end_sequence(member.size.into());
        first
    }

    /// `file` is an index into the files of the member that was added last.
    pub fn position(&mut self, file: Option<u32>, line: Option<NonZeroU32>) -> Position {
        let known = file.and_then(|index| self.files.get(index as usize).copied());
        Position {
            file: known.unwrap_or_else(|| self.add_file(UNKNOWN_FILE)),
            line: line.map_or(0, NonZeroU32::get),
        }
    }

    fn add_file(&mut self, name: &[u8]) -> FileId {
        let folder = self.program.default_directory();
        self.program.add_file(LineString::String(name.to_vec()), folder, None)
    }

    fn add_row(&mut self, offset: u32, position: Position) {
        let row = self.program.row();
        row.address_offset = offset.into();
        row.file = position.file;
        row.line = position.line.into();
        self.program.generate_row();
    }
}
