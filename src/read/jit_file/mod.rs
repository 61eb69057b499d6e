//! One dump or map, read into the model. No later phase needs to know its format.

mod collector;
mod fault_kinds;
mod faults;
mod jitdump;
mod oprofile;
mod padding;
mod pairing;
mod perf_map;
mod repeats;
mod unwinding;

use std::num::NonZeroU64;
use std::path::Path;

use serde::Serialize;

use self::collector::Collector;
pub use self::fault_kinds::Fault;
pub use self::faults::{FaultReport, Faults};
use self::repeats::WithoutRepeats;
use crate::api::{Counts, Error, ErrorKind, Result};
use crate::format;
use crate::format::jitdump::{
    Body, InlineTree, Load, Padding, Rows, TreeError, record_at, stated_size,
};
use crate::format::sniff::FileKind;
use crate::format::{RawRow, sniff};
use crate::model::{
    Function, History, Pid, Recorded, Target, Unload, UnwindEntry, looks_like_thumb,
};
use crate::os::{Mapped, prefetch};
use crate::runtime::Runtime;
use crate::util::slice;

/// How many functions ahead [`JitFile::prefetch`] is best called.
pub const PREFETCH_DISTANCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Jitdump,
    PerfMap,
    Oprofile,
}

impl Format {
    /// The stable name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Jitdump => "jitdump",
            Self::PerfMap => "perf-map",
            Self::Oprofile => "oprofile",
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Jitdump => FileKind::Jitdump.description(),
            Self::PerfMap => FileKind::PerfMap.description(),
            Self::Oprofile => FileKind::Oprofile.description(),
        }
    }
}

/// The bytes that a JIT file's functions point into, and what is needed to read them.
pub struct JitFile {
    /// As they were written.
    pub bytes: Mapped,
    /// What the offsets refer to instead, if forks wrote parts of the file again.
    without_repeats: Option<WithoutRepeats>,
    pub format: Format,
    pub target: Target,
    /// The process that the header names.
    pub pid: Option<Pid>,
    pub counts: Counts,
    pub has_inline_trees: bool,
    /// Those of its structure. Names and lines are checked when they are decoded.
    pub faults: Faults,
    header_mark: Option<u32>,
    padding: Padding,
    /// By offset, the true size of each line record that states a false one.
    table_sizes: Vec<(u64, usize)>,
    unwind_entries: Vec<unwinding::UnwindRef>,
}

pub struct Parsed {
    pub file: JitFile,
    /// In file order.
    pub functions: Vec<Function>,
    pub history: History,
}

impl Parsed {
    /// `expected` is what the file's name suggests. A dump's magic overrides it.
    pub fn read(bytes: Mapped, expected: Format, recorded: Recorded) -> Result<Self> {
        let (format, mut found) = match sniff::sniff(&bytes) {
            FileKind::Jitdump => (Format::Jitdump, jitdump::read(&bytes)?),
            FileKind::Oprofile => (Format::Oprofile, oprofile::read(&bytes)?),
            FileKind::Empty if expected != Format::PerfMap => {
                (expected, Collector::of_empty_dump(expected))
            }
            FileKind::Empty | FileKind::PerfMap | sniff::UNKNOWN if expected == Format::PerfMap => {
                (expected, perf_map::read(&bytes)?)
            }
            other => return Err(wrong_file(&bytes, other, expected)),
        };
        found.finish();
        let Collector { mut functions, mut history, mut faults, damage, .. } = found;
        let highest = functions.iter().map(|function| function.range().end - 1).max().unwrap_or(0);
        let bfd_name = found.bfd_name.as_deref();
        let target = Target::of_source(found.machine, bfd_name, found.endian, highest, recorded);
        if found.machine.is_some_and(|stated| recorded.rules_out(stated)) {
            faults.add(Fault::HeaderMachine, 12);
        }
        let file = JitFile {
            bytes,
            without_repeats: found.without_repeats,
            format,
            target,
            pid: found.pid,
            counts: found.counts,
            has_inline_trees: found.has_inline_trees,
            faults: Faults::default(),
            header_mark: found.header_mark,
            padding: found.paddings.usual_side(target, &mut faults),
            table_sizes: found.table_sizes,
            unwind_entries: Vec::new(),
        };
        file.find_thumb_code(&mut functions, &mut history);
        pairing::attach_lines(&file, &mut functions, &found.tables, &damage, &mut faults);
        let unwind_entries =
            unwinding::attach(&file, &mut functions, &found.unwinds, &damage, &mut faults);
        share_with_moves(&mut functions);
        Ok(Self { file: JitFile { faults, unwind_entries, ..file }, functions, history })
    }

    /// `binaries` are the names of its process's command and mapped files.
    pub fn runtime(&self, binaries: &[&[u8]]) -> &'static Runtime {
        let names: Vec<_> =
            sample_of(&self.functions).map(|function| self.file.raw_name(function)).collect();
        Runtime::recognise(self.file.header_mark, &names, binaries)
    }
}

/// A few of `functions`: some from each end, and some from all over.
pub fn sample_of(functions: &[Function]) -> impl Iterator<Item = &Function> {
    let ends = functions.iter().take(16).chain(functions.iter().rev().take(32));
    functions.iter().step_by(functions.len() / 128 + 1).chain(ends)
}

impl JitFile {
    pub fn path(&self) -> &Path {
        self.bytes.path()
    }

    #[inline]
    fn records(&self) -> &[u8] {
        self.without_repeats.as_ref().map_or(&self.bytes, |copy| &copy.bytes)
    }

    /// Readies the start of a function's records for reading.
    #[inline]
    pub fn prefetch(&self, function: &Function) {
        const START: usize = 256;
        prefetch(self.records(), self.offset_of(function) as usize, START);
        if let Some(table) = function.lines_at {
            prefetch(self.records(), table.get() as usize, START);
        }
    }

    pub fn raw_name(&self, function: &Function) -> &[u8] {
        slice(self.records(), function.name_at, function.name_len.into()).unwrap_or_default()
    }

    pub fn code(&self, function: &Function) -> Option<&[u8]> {
        let size = u64::from(function.size);
        match self.format {
            _ if !function.has_code => None,
            Format::Jitdump => {
                self.load(function)?.code(self.padding).filter(|code| code.len() as u64 == size)
            }
            _ => slice(self.records(), function.name_at + u64::from(function.name_len) + 1, size),
        }
    }

    /// Visits the rows of the line record at `offset`. False if it holds fewer than it claims.
    pub fn each_row<'a>(&'a self, offset: NonZeroU64, mut visit: impl FnMut(RawRow<'a>)) -> bool {
        let Target { endian, is_64, .. } = self.target;
        let visit =
            |row: RawRow<'a>| visit(RawRow { address: self.code_address(row.address), ..row });
        let whole = match self.format {
            Format::Oprofile => format::oprofile::each_row(
                self.records(),
                offset.get() as usize,
                endian,
                is_64,
                visit,
            ),
            _ => self.jitdump_rows(offset).visit(visit),
        };
        whole.is_some()
    }

    pub fn first_row(&self, offset: NonZeroU64) -> Option<RawRow<'_>> {
        if self.format == Format::Jitdump {
            return self.jitdump_rows(offset).next();
        }
        let mut first = None;
        self.each_row(offset, |row| first = first.take().or(Some(row)));
        first
    }

    /// The rows of the line record at `offset`, with their addresses as written. Another format
    /// has none.
    pub fn jitdump_rows(&self, offset: NonZeroU64) -> Rows<'_> {
        Rows::new(self.line_record(offset), self.target.endian)
    }

    /// The tree that the line record at `offset` ends in, if it does.
    pub fn inline_tree(&self, offset: NonZeroU64) -> Option<Result<InlineTree<'_>, TreeError>> {
        InlineTree::parse(self.line_record(offset), self.target.endian)
    }

    fn line_record(&self, offset: NonZeroU64) -> &[u8] {
        if self.format != Format::Jitdump {
            return &[];
        }
        let offset = offset.get();
        let size = match self.table_sizes.binary_search_by_key(&offset, |&(offset, _)| offset) {
            Ok(found) => Some(self.table_sizes[found].1),
            Err(_) => stated_size(self.records(), offset as usize, self.target.endian),
        };
        size.and_then(|size| slice(self.records(), offset, size as u64)).unwrap_or_default()
    }

    pub fn unwind_entries(&self, function: &Function) -> Vec<UnwindEntry<'_>> {
        let entries = &self.unwind_entries[function.first_unwind_entry as usize..];
        entries
            .iter()
            .take(function.unwind_entries.into())
            .filter_map(|entry| entry.resolve(self))
            .collect()
    }

    /// How many bytes describe a function. Its lines are measured by their record's size field.
    pub fn stored_size(&self, function: &Function) -> u64 {
        let lines = function
            .lines_at
            .and_then(|at| self.target.endian.u32(self.records(), at.get() as usize + 4));
        let code = self.code(function).map_or(0, <[u8]>::len);
        let unwinding: usize =
            self.unwind_entries(function).iter().map(|entry| entry.fde.byte_len()).sum();
        (code + unwinding) as u64 + u64::from(function.name_len) + u64::from(lines.unwrap_or(0))
    }

    /// Whether its line tables may have the faults that came of writing them for `perf inject`.
    pub fn is_made_for_perf_inject(&self) -> bool {
        self.format == Format::Jitdump
    }

    /// Whether `capture` made it from a map.
    pub fn is_captured(&self) -> bool {
        self.header_mark == Some(format::jitdump::CAPTURE_MARK)
    }

    /// Whether it is empty, cut short or damaged.
    pub fn lost_records(&self) -> bool {
        [Fault::Empty, Fault::Cut, Fault::Damage].into_iter().any(|fault| self.faults.has(fault))
    }

    /// The offset of the function's load, or of its name in a map.
    pub fn offset_of(&self, function: &Function) -> u64 {
        let name_offset = match self.format {
            Format::Jitdump => format::jitdump::LOAD_NAME_OFFSET,
            Format::Oprofile => format::oprofile::LOAD_NAME_OFFSET,
            Format::PerfMap => 0,
        };
        function.name_at - name_offset as u64
    }

    /// Where the function was before any move, which is what its line rows refer to.
    pub fn first_start(&self, function: &Function) -> Option<u64> {
        if function.is_load() {
            return Some(function.start);
        }
        Some(self.code_address(self.load(function)?.address))
    }

    fn load(&self, function: &Function) -> Option<Load<'_>> {
        match record_at(self.records(), self.offset_of(function) as usize, self.target.endian)?.body
        {
            Body::Load(load) => Some(load),
            _ => None,
        }
    }

    /// On ARM the low bit of an address selects Thumb, and is no part of the address.
    fn code_address(&self, address: u64) -> u64 {
        if self.target.machine == object::elf::EM_ARM.0 { address & !1 } else { address }
    }

    fn find_thumb_code(&self, functions: &mut [Function], history: &mut History) {
        if self.target.machine != object::elf::EM_ARM.0 {
            return;
        }
        for function in functions {
            let looks_thumb = |code| looks_like_thumb(function.start, code, self.target.endian);
            function.is_thumb = function.start & 1 == 1
                || function.is_load() && self.code(function).is_some_and(looks_thumb);
            function.start &= !1;
        }
        for Unload { range, .. } in &mut history.unloads {
            *range = range.start & !1..range.end - (range.start & 1);
        }
    }
}

/// Gives each moved function what was learnt about its load.
fn share_with_moves(functions: &mut [Function]) {
    for at in 0..functions.len() {
        let Function { start, time, pid, tid, moved_from, .. } = functions[at];
        if let Some(distance) = moved_from {
            functions[at] = Function {
                start,
                time,
                pid,
                tid,
                moved_from,
                ..functions[at - distance.get() as usize]
            };
        }
    }
}

fn wrong_file(file: &Mapped, found: FileKind, expected: Format) -> Error {
    let cause =
        format!("is {}, where {} was expected", found.description(), expected.description());
    Error::new(ErrorKind::WrongFormat, file.path(), &cause, "give the file as its runtime wrote it")
}
