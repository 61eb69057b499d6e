//! The one ELF file of the source view.
//!
//! A function's symbol covers its [excerpts](super::excerpt), and then a `nop` for each line that
//! only call chains show, or whose code is not known. So every caller has the very line of its
//! call, where a return address would have that of the next instruction.
//!
//! A branch out of a compilation leads to a label with its callee's name. The labels lie past the
//! mapping, since perf would rather name a target after a function there.

use std::borrow::Cow;
use std::io;
use std::num::NonZeroU32;

use index_vec::define_index_type;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::excerpt::{self, Excerpt, NO_ROW, PLACEHOLDER_BYTES};
use crate::format::instructions::Branch;
use crate::model::{JitFileId, Lines, Row, Target};
use crate::resolve::calls::Call;
use crate::write::elf::{self, Contents, ElfFile, Kind, Member};

/// Where every process gets the image. None has memory there, and a JavaScript number holds it.
pub const ADDRESS: u64 = 1 << 52;

const LABEL_BYTES: u64 = 4;

pub type FxIndexSet<T> = IndexSet<T, FxBuildHasher>;

define_index_type! { pub struct FrameId = u32; }

pub struct Image {
    pub target: Target,
    /// Those that it is made from. Never empty.
    pub jit_files: Vec<JitFileId>,
    /// The sampled compilations whose code there was no room for.
    pub left_without_code: u64,
    /// By name. Never empty.
    pub functions: IndexMap<Vec<u8>, SourceFunction, FxBuildHasher>,
    pub files: FxIndexSet<Vec<u8>>,
    /// The name of each label's function, if it is known, and how far into that the target lay.
    pub callees: FxIndexSet<(Option<Vec<u8>>, u32)>,
}

#[derive(Default)]
pub struct SourceFunction {
    /// Where it starts in the image, and where its placeholders do.
    offset: u64,
    placeholders_offset: u64,
    code: Vec<u8>,
    pub is_thumb: bool,
    /// With the image's indexes of files.
    rows: Vec<Row>,
    /// The branches out of its compilations, each with the index of its callee.
    pub exits: Vec<(Branch, u32)>,
    /// The file and the line of each.
    pub placeholders: FxIndexSet<(Option<u32>, Option<NonZeroU32>)>,
}

pub struct Frame {
    /// An index into the functions.
    pub function: u32,
    pub place: Place,
    /// The frame that it was inlined into.
    pub caller: Option<FrameId>,
    /// How many frames it makes with its callers.
    pub depth: u16,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// An offset in the function's code.
    Code(u32),
    /// The start of the placeholder with this index.
    Line(u32),
    /// The middle of one. Some readers look up the byte before a caller's address, and perf does not.
    Call(u32),
}

impl SourceFunction {
    /// Returns where the excerpt starts. `files` has the image's index of each of its files.
    pub fn append(&mut self, excerpt: &Excerpt, files: &[u32]) -> u32 {
        let start = self.code.len() as u32;
        self.code.extend_from_slice(&excerpt.code);
        for row in &excerpt.rows {
            let file = row.file.map(|index| files[index as usize]);
            self.rows.push(Row { offset: start + row.offset, file, line: row.line, ..NO_ROW });
        }
        start
    }

    fn add_placeholders(&mut self, target: Target) {
        for &(file, line) in &self.placeholders {
            self.rows.push(Row { offset: self.code.len() as u32, file, line, ..NO_ROW });
            self.code.extend_from_slice(excerpt::placeholder(target));
        }
    }
}

impl Image {
    /// Completes the functions, and gives each its offset.
    pub fn place_functions(&mut self) {
        let mut offset = elf::first_offset(true);
        for function in self.functions.values_mut() {
            function.offset = offset;
            function.placeholders_offset = offset + function.code.len() as u64;
            function.add_placeholders(self.target);
            offset = elf::next_offset(offset, function.code.len() as u32);
        }
        let labels = self.first_label();
        for function in self.functions.values_mut() {
            for (branch, callee) in std::mem::take(&mut function.exits) {
                let label = labels + LABEL_BYTES * u64::from(callee);
                excerpt::lead_to(&mut function.code, &branch, (label - function.offset) as i64);
            }
        }
    }

    fn first_label(&self) -> u64 {
        (self.end() + 1).next_multiple_of(LABEL_BYTES)
    }

    /// The labels, as calls of the member at `offset`.
    fn labels(&self, offset: u64) -> Vec<Call<'_>> {
        let targets = (self.first_label() - offset..).step_by(LABEL_BYTES as usize);
        let both = self.callees.iter().zip(targets);
        both.map(|((name, offset), target)| Call {
            target: target as i64,
            name: name.as_deref().map(Cow::Borrowed),
            offset: *offset,
        })
        .collect()
    }

    /// The offset at which its code ends.
    pub fn end(&self) -> u64 {
        self.functions.last().map_or(0, |(_, last)| last.offset + last.code.len() as u64)
    }

    pub fn address_of(&self, frame: &Frame) -> u64 {
        let function = &self.functions[frame.function as usize];
        let size = PLACEHOLDER_BYTES as u64;
        let offset = match frame.place {
            Place::Code(offset) => function.offset + u64::from(offset),
            Place::Line(index) => function.placeholders_offset + size * u64::from(index),
            Place::Call(index) => function.placeholders_offset + size * u64::from(index) + size / 2,
        };
        ADDRESS + offset
    }

    pub fn members(&self) -> Vec<Member<'_>> {
        let mut members = Vec::with_capacity(self.functions.len());
        for (name, function) in &self.functions {
            members.push(Member {
                offset: function.offset,
                address: ADDRESS + function.offset,
                size: function.code.len() as u32,
                name: Cow::Borrowed(name),
                code: Some(&function.code),
                is_thumb: function.is_thumb,
                generation: 0,
                has_lines: !self.files.is_empty(),
                unwind_entries: Vec::new(),
                calls: None,
            });
        }
        if let Some(last) = members.last_mut() {
            last.calls = Some(self.labels(last.offset));
        }
        members
    }

    /// `members` are the image's own.
    pub fn build<'a>(&self, members: &'a [Member]) -> io::Result<ElfFile<'a>> {
        let lines_of = &|index| self.lines_of(&self.functions[index]);
        let contents = Contents { target: self.target, members, lines_of, neighbours: &[] };
        ElfFile::build(&Kind::SourceView, &contents)
    }

    fn lines_of(&self, function: &SourceFunction) -> Lines {
        let mut files = FxIndexSet::default();
        let mut rows = function.rows.clone();
        for row in &mut rows {
            row.file = row.file.map(|index| files.insert_full(index).0 as u32);
        }
        let files = files.into_iter().map(|index| self.files[index as usize].clone()).collect();
        Lines { files, rows, inlined: Vec::new() }
    }
}
