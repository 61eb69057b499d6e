//! The instructions that one source function has in one compilation.
//!
//! Each stretch of other functions' code between them shrinks to a `nop`, which is also where jumps
//! into that stretch lead. No distance grows by that, so every jump still reaches its target.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction};

use crate::format::instructions::{Branch, InstructionSet};
use crate::model::{Row, Target};

pub const NO_ROW: Row = Row { offset: 0, file: None, line: None, column: None, inlined: None };
pub const PLACEHOLDER_BYTES: usize = 4;
const X86_NOP: u8 = 0x90;
const AARCH64_NOP: &[u8; 4] = &[0x1f, 0x20, 0x03, 0xd5];

/// Bytes of a compilation that all have the same innermost function.
pub struct Run<'a> {
    pub bytes: Range<u32>,
    pub rows: &'a [Row],
}

#[derive(Default)]
pub struct Excerpt {
    pub code: Vec<u8>,
    /// With offsets in `code`.
    pub rows: Vec<Row>,
    /// The branches out of the compilation. Each has its place in `code`, and its old target.
    pub exits: Vec<Branch>,
    /// The bytes of each run in the compilation, and where they start in `code`.
    runs: Vec<(Range<u32>, u32)>,
}

impl Excerpt {
    /// `runs` rise, and are within the compilation's `code`.
    pub fn new(code: &[u8], runs: &[Run], target: Target) -> Self {
        let set = InstructionSet::of(target.machine, target.is_64);
        let mut excerpt = Self::default();
        for run in runs {
            if run.bytes.start > 0 {
                excerpt.code.extend_from_slice(shortest_nop(set));
            }
            let start = excerpt.code.len() as u32;
            excerpt.code.extend_from_slice(&code[run.bytes.start as usize..run.bytes.end as usize]);
            for row in run.rows {
                excerpt.rows.push(Row { offset: row.offset - run.bytes.start + start, ..*row });
            }
            excerpt.runs.push((run.bytes.clone(), start));
        }
        excerpt.code.extend_from_slice(shortest_nop(set));
        if let Some(set) = set {
            excerpt.relink(code, set);
        }
        if set == Some(InstructionSet::X86_64) {
            excerpt.pad_x86_64();
        }
        excerpt
    }

    /// Where a byte of the compilation is now, or else the `nop` that stands for it.
    pub fn offset_of(&self, old: u32) -> u32 {
        let started = &self.runs[..self.runs.partition_point(|(bytes, _)| bytes.start <= old)];
        started.last().map_or(0, |(bytes, start)| start + old.min(bytes.end) - bytes.start)
    }

    fn relink(&mut self, code: &[u8], set: InstructionSet) {
        for (bytes, start) in self.runs.clone() {
            set.each_branch(&code[bytes.start as usize..bytes.end as usize], |mut branch| {
                branch.at += start as usize;
                branch.target += i64::from(bytes.start);
                if (0..code.len() as i64).contains(&branch.target) {
                    let target = self.offset_of(branch.target as u32);
                    lead_to(&mut self.code, &branch, target.into());
                } else {
                    self.exits.push(branch);
                }
            });
        }
    }

    /// A compilation can end in data, which a disassembler reads as instructions. The last of those
    /// must not reach into the code that comes next.
    fn pad_x86_64(&mut self) {
        const LONGEST_INSTRUCTION: usize = 15;
        let start = self.runs.last().map_or(0, |(_, start)| *start as usize);
        let len = self.code.len();
        self.code.resize(len + LONGEST_INSTRUCTION, X86_NOP);
        let mut decoder = Decoder::new(64, &self.code[start..], DecoderOptions::NO_INVALID_CHECK);
        let mut instruction = Instruction::default();
        while start + decoder.position() < len {
            decoder.decode_out(&mut instruction);
        }
        let end = start + decoder.position();
        self.code.truncate(end);
    }
}

/// Makes a branch in `code` lead to the offset `target`. One that cannot reach it leads to itself,
/// as its old distance would name an unrelated function.
pub fn lead_to(code: &mut [u8], branch: &Branch, target: i64) {
    let bytes = &mut code[branch.at..];
    if !branch.relink(bytes, target - branch.at as i64) {
        branch.relink(bytes, 0);
    }
}

fn shortest_nop(set: Option<InstructionSet>) -> &'static [u8] {
    match set {
        Some(InstructionSet::X86_64) => &[X86_NOP],
        Some(InstructionSet::Aarch64) => AARCH64_NOP,
        Some(InstructionSet::Riscv64) => &[0x01, 0x00],
        None => &[0; 4],
    }
}

/// The `nop` that stands for a line without code of its own.
pub fn placeholder(target: Target) -> &'static [u8; PLACEHOLDER_BYTES] {
    match InstructionSet::of(target.machine, target.is_64) {
        Some(InstructionSet::X86_64) => &[0x0f, 0x1f, 0x40, 0x00],
        Some(InstructionSet::Aarch64) => AARCH64_NOP,
        Some(InstructionSet::Riscv64) => &[0x13, 0x00, 0x00, 0x00],
        None => &[0; 4],
    }
}
