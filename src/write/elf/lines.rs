//! The line program of a compile unit.

use std::num::NonZeroU32;

use gimli::constants as dw;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Member;
use super::encoding::{VERSION, close_length, put_signed, put_string, put_unsigned};
use crate::model::{Lines, Row, Target};

pub const UNKNOWN_FILE: &[u8] = b"[unknown]";

/// One byte can advance the line by `LINE_BASE` and up to `LINE_RANGE` more, and the address too.
const LINE_BASE: i64 = -5;
const LINE_RANGE: u64 = 14;
/// How many operands each standard opcode has.
const OPERANDS: [u8; 12] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
const OPCODE_BASE: u8 = OPERANDS.len() as u8 + 1;

/// A file and a line, as a unit states them. Files count from 1, and line 0 is none.
#[derive(Clone, Copy)]
pub struct Position {
    pub file: u32,
    pub line: u32,
}

pub struct LineTable<'a> {
    target: Target,
    program: Vec<u8>,
    all_files: IndexSet<&'a [u8], FxBuildHasher>,
    /// The files of the member that was added last.
    names: &'a [Vec<u8>],
    files: Vec<u32>,
    /// The offset in that member and the position of the last row.
    last: (u32, Position),
}

impl<'a> LineTable<'a> {
    const FIRST_STATE: (u32, Position) = (0, Position { file: 1, line: 1 });

    pub fn new(target: Target, lines: &[Lines]) -> Self {
        let bytes = lines.iter().map(|lines| 32 + 4 * lines.rows.len()).sum();
        Self {
            target,
            program: Vec::with_capacity(bytes),
            all_files: IndexSet::default(),
            names: &[],
            files: Vec::new(),
            last: Self::FIRST_STATE,
        }
    }

    /// Gives every byte of `member` a row, with line 0 if need be, and returns the first byte's
    /// position. perf's `__get_srcline` gives up on a file after 124 lookups that find nothing.
    pub fn add(&mut self, member: &Member, lines: &'a Lines, address: u64) -> Position {
        // Neighbours nearly always come from the same files.
        if lines.files != self.names {
            self.names = &lines.files;
            self.files.clear();
            for name in &lines.files {
                let file = self.add_file(name);
                self.files.push(file);
            }
        }
        let address_size = self.target.address_size();
        self.program.extend([0, 1 + address_size, dw::DW_LNE_set_address.0]);
        self.target.endian.put_address(&mut self.program, address_size, address);
        if member.generation > 0 {
            self.program.push(dw::DW_LNS_set_column.0);
            put_unsigned(&mut self.program, member.generation);
        }
        self.last = Self::FIRST_STATE;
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
        self.program.push(dw::DW_LNS_advance_pc.0);
        put_unsigned(&mut self.program, member.size - self.last.0);
        self.program.extend([0, 1, dw::DW_LNE_end_sequence.0]);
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

    /// The header, and the program that follows it.
    pub fn finish(self) -> [Vec<u8>; 2] {
        let endian = self.target.endian;
        let names: usize = self.all_files.iter().map(|name| name.len() + 4).sum();
        let mut header = Vec::with_capacity(32 + names);
        endian.put_u32(&mut header, 0);
        endian.put_u16(&mut header, VERSION);
        endian.put_u32(&mut header, 0);
        // Addresses count in bytes, and every row starts a statement.
        header.extend([1, 1, 1, LINE_BASE as u8, LINE_RANGE as u8, OPCODE_BASE]);
        header.extend(OPERANDS);
        // No folders are listed, and a file has no folder, time or size.
        header.push(0);
        for name in &self.all_files {
            put_string(&mut header, name);
            header.extend([0, 0, 0]);
        }
        header.push(0);
        close_length(&mut header, 6, endian);
        let len = header.len() - 4 + self.program.len();
        endian.set_u32(&mut header, 0, len as u32);
        [header, self.program]
    }

    fn add_file(&mut self, name: &'a [u8]) -> u32 {
        self.all_files.insert_full(name).0 as u32 + 1
    }

    fn add_row(&mut self, offset: u32, position: Position) {
        let (last_offset, last) = std::mem::replace(&mut self.last, (offset, position));
        let program = &mut self.program;
        if position.file != last.file {
            program.push(dw::DW_LNS_set_file.0);
            put_unsigned(program, position.file);
        }
        let mut lines = i64::from(position.line) - i64::from(last.line);
        if !(LINE_BASE..LINE_BASE + LINE_RANGE as i64).contains(&lines) {
            program.push(dw::DW_LNS_advance_line.0);
            put_signed(program, lines);
            lines = 0;
        }
        let opcode = OPCODE_BASE + (lines - LINE_BASE) as u8;
        let bytes = u64::from(offset - last_offset);
        match u8::try_from(u64::from(opcode) + bytes * LINE_RANGE) {
            Ok(opcode) => program.push(opcode),
            Err(_) => {
                program.push(dw::DW_LNS_advance_pc.0);
                put_unsigned(program, bytes);
                program.push(opcode);
            }
        }
    }
}
