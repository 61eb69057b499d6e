//! One dump or map, read into the neutral model of code, with its runtime's faults mended.

mod audit;
mod bias;
mod draft;
mod fault_kinds;
mod faults;
mod frames;
mod jitdump;
mod lines;
mod names;
mod oprofile;
mod pairing;
mod perf_map;
mod scripts;

use std::borrow::Cow;
use std::ops::Range;

use serde::Serialize;

use self::draft::Draft;
use self::fault_kinds::Fault;
pub use self::faults::{Faults, Finding};
use crate::bytes::{Endian, slice};
use crate::code::{Frame, Function, Lines};
use crate::error::{Error, ErrorKind, Result};
use crate::format::jitdump::{Body, LOAD_NAME_OFFSET, Load, record_at};
use crate::format::sniff::{self, FileKind};
use crate::host::Mapped;
use crate::report::Counts;
use crate::target::{Recorded, Target, looks_like_thumb};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Jitdump,
    PerfMap,
    Oprofile,
}

impl Kind {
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

pub struct Unload {
    pub range: Range<u64>,
    pub time: u64,
    /// How many functions come before it.
    pub after: u32,
}

pub struct Listing {
    pub file: Mapped,
    pub kind: Kind,
    pub target: Target,
    /// The process that the header names.
    pub pid: Option<u32>,
    pub header_time: u64,
    pub has_counter_times: bool,
    /// In file order. The caller may take these away, so no method relies on them.
    pub functions: Vec<Function>,
    pub unloads: Vec<Unload>,
    /// The highest time of any record.
    pub last_time: u64,
    /// The first function that follows lost records.
    pub first_after_damage: Option<u32>,
    pub counts: Counts,
    pub faults: Faults,
    endian: Endian,
    is_v8: bool,
    /// How much too high the addresses of its line rows are.
    bias: u64,
    scripts: scripts::Scripts,
    frames: Vec<frames::FrameRef>,
}

impl Listing {
    /// `expected` is what the file's name suggests. A dump's magic overrides it.
    pub fn read(file: Mapped, expected: Kind, recorded: Recorded) -> Result<Self> {
        let (kind, mut draft) = match sniff::sniff(&file) {
            FileKind::Jitdump => (Kind::Jitdump, jitdump::read(&file)?),
            FileKind::Oprofile => (Kind::Oprofile, oprofile::read(&file)?),
            FileKind::Empty if expected != Kind::PerfMap => (expected, Draft::of_empty_dump()),
            FileKind::Empty | FileKind::PerfMap | sniff::UNKNOWN if expected == Kind::PerfMap => {
                (expected, perf_map::read(&file)?)
            }
            found => return Err(wrong_file(&file, found, expected)),
        };
        let highest = draft.functions.iter().map(|function| function.range().end - 1).max();
        let (machine, bfd_name) = (draft.machine, draft.bfd_name.as_deref());
        let target =
            Target::of_source(machine, bfd_name, draft.endian, highest.unwrap_or(0), recorded);
        let mut functions = std::mem::take(&mut draft.functions);
        functions.shrink_to_fit();
        let mut listing = Self {
            file,
            kind,
            target,
            pid: draft.pid,
            header_time: draft.header_time,
            has_counter_times: draft.has_counter_times,
            functions: Vec::new(),
            unloads: draft.unloads,
            last_time: draft.last_time,
            first_after_damage: draft
                .first_after_damage
                .filter(|&first| (first as usize) < functions.len()),
            counts: draft.counts,
            faults: Faults::default(),
            endian: draft.endian.unwrap_or(recorded.endian),
            is_v8: draft.is_v8,
            bias: 0,
            scripts: scripts::Scripts::default(),
            frames: Vec::new(),
        };
        let mut faults = draft.faults;
        listing.find_thumb_code(&mut functions);
        pairing::attach_lines(&listing, &mut functions, &draft.tables, &draft.damage, &mut faults);
        listing.frames =
            frames::attach(&listing, &mut functions, &draft.unwinds, &draft.damage, &mut faults);
        audit::audit(&mut listing, &mut functions, &mut faults);
        share_with_moves(&mut functions);
        Ok(Self { functions, faults, ..listing })
    }

    /// Never empty, and free of control characters.
    pub fn name(&self, function: &Function) -> Cow<'_, [u8]> {
        match self.raw_name(function) {
            b"" => Cow::Borrowed(b"<unnamed>"),
            raw => names::mend(raw, |_| ()),
        }
    }

    pub fn code(&self, function: &Function) -> Option<&[u8]> {
        let size = u64::from(function.size);
        match self.kind {
            _ if !function.has_code => None,
            Kind::Jitdump => self.load(function)?.code().filter(|code| code.len() as u64 == size),
            _ => slice(&self.file, function.name_at + u64::from(function.name_len) + 1, size),
        }
    }

    pub fn lines(&self, function: &Function) -> Lines {
        if function.has_lines { lines::build(self, function) } else { Lines::default() }
    }

    pub fn frames(&self, function: &Function) -> Vec<Frame<'_>> {
        let first = function.first_frame as usize;
        let entries = self.frames.get(first..first + usize::from(function.frame_count));
        entries.unwrap_or_default().iter().filter_map(|entry| entry.resolve(self)).collect()
    }

    /// Whether it is empty, cut short or damaged.
    pub fn lost_records(&self) -> bool {
        [Fault::Empty, Fault::Cut, Fault::Damage].into_iter().any(|fault| self.faults.has(fault))
    }

    fn raw_name(&self, function: &Function) -> &[u8] {
        slice(&self.file, function.name_at, function.name_len.into()).unwrap_or_default()
    }

    /// The offset of the function's load, or of its name in a map.
    fn offset_of(&self, function: &Function) -> u64 {
        let name_offset = match self.kind {
            Kind::Jitdump => LOAD_NAME_OFFSET,
            Kind::Oprofile => crate::format::oprofile::LOAD_NAME_OFFSET,
            Kind::PerfMap => 0,
        };
        function.name_at - name_offset as u64
    }

    fn load(&self, function: &Function) -> Option<Load<'_>> {
        match record_at(&self.file, self.offset_of(function) as usize, self.endian)?.body {
            Body::Load(load) => Some(load),
            _ => None,
        }
    }

    /// Where the function was before any move, which is what its line rows refer to.
    fn first_start(&self, function: &Function) -> Option<u64> {
        match function.moved_from {
            0 => Some(function.start),
            _ => Some(self.code_address(self.load(function)?.address)),
        }
    }

    /// On ARM the low bit of an address selects Thumb, and is no part of the address.
    fn code_address(&self, address: u64) -> u64 {
        if self.target.machine == object::elf::EM_ARM.0 { address & !1 } else { address }
    }

    fn find_thumb_code(&mut self, functions: &mut [Function]) {
        if self.target.machine != object::elf::EM_ARM.0 {
            return;
        }
        for function in functions {
            let looks_thumb = |code| looks_like_thumb(function.start, code, self.target.endian);
            function.is_thumb = function.start & 1 == 1
                || function.moved_from == 0 && self.code(function).is_some_and(looks_thumb);
            function.start &= !1;
        }
        for Unload { range, .. } in &mut self.unloads {
            *range = range.start & !1..range.end - (range.start & 1);
        }
    }
}

/// Gives each moved function what was learnt about its load.
fn share_with_moves(functions: &mut [Function]) {
    for at in 0..functions.len() {
        let Function { start, time, moved_from, .. } = functions[at];
        if moved_from != 0 {
            functions[at] =
                Function { start, time, moved_from, ..functions[at - moved_from as usize] };
        }
    }
}

fn wrong_file(file: &Mapped, found: FileKind, expected: Kind) -> Error {
    let cause =
        format!("is {}, where {} was expected", found.description(), expected.description());
    Error::new(ErrorKind::WrongFormat, file.path(), cause, "give the file as its runtime wrote it")
}
