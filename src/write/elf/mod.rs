//! Makes the ELF files that perf reads names, code, lines and CFI from.
//!
//! [`kind`] lists the kinds of file and their two layouts. Whatever its kind, a file has:
//!
//! - A build id ([`file`]).
//! - A sized symbol for each function ([`symbols`]), and [`labels`] for what the sampled ones call.
//! - The code in `.text`. Functions whose bytes are unknown, such as a perf map's, lie in `.nocode`,
//!   which takes no room. They have names and can have lines, but cannot be disassembled.
//! - DWARF 4, if any function has lines ([`units`]).
//! - The class, byte order and flags of the dump's machine, never the host's ([`machine`]).

mod anchored;
mod builder;
mod encoding;
mod file;
mod functions;
mod inlining;
mod kind;
mod labels;
mod lines;
mod machine;
mod plain;
mod symbols;
mod units;
mod unwinding;

use std::borrow::Cow;
use std::io;

pub use anchored::{MOST_ANCHORED_MEMBERS, MOST_ANCHORED_SPAN};
pub use file::ElfFile;
pub use kind::{Extent, Kind};
pub use plain::{first_offset, next_offset};
pub use unwinding::Cfi;

use crate::model::{Lines, Target, UnwindEntry};
use crate::resolve::calls::Call;

/// What goes into a file.
pub struct Contents<'a, 'lines> {
    pub target: Target,
    pub members: &'a [Member<'a>],
    pub lines_of: &'lines LinesOf<'lines>,
    /// The CFI of an anchored pack's neighbours.
    pub neighbours: &'lines [Cfi<'lines>],
}

/// One function in a file.
pub struct Member<'a> {
    /// The file offset that a mapping of its first byte states. Members rise and do not overlap.
    pub offset: u64,
    /// Where it lay at run time.
    pub address: u64,
    pub size: u32,
    pub name: Cow<'a, [u8]>,
    pub code: Option<&'a [u8]>,
    pub is_thumb: bool,
    /// Differs between the functions that held one address, and is 0 for the first. It is written
    /// as a column, since hotspot's `PerfUnwind::Location` tells them apart by nothing else.
    pub generation: u16,
    pub has_lines: bool,
    pub unwind_entries: Vec<UnwindEntry<'a>>,
    /// By rising target, none of which lies in the member. `None` if no sample shows it.
    pub calls: Option<Vec<Call<'a>>>,
}

/// Decodes the lines of the member at an index. They are large, and held for one unit at a time.
pub type LinesOf<'a> = dyn Fn(usize) -> Lines + Sync + 'a;

impl Member<'_> {
    fn end(&self) -> u64 {
        self.offset.saturating_add(self.size.into())
    }
}

/// The part of a file that libunwind reads through the process's mappings, so it needs one too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EhFrameMapping {
    pub address: u64,
    pub offset: u64,
    pub len: u64,
}

/// Where a layout has put the members.
struct Arrangement {
    file_type: object::elf::FileType,
    /// A member's address in the file is its offset plus this.
    base: u64,
    /// The same for a second copy of the lines.
    second_base: Option<u64>,
    first_section: u32,
    /// The members that start a further section, unless all do.
    section_starts: Vec<u32>,
    /// Whether the members lie as they did at run time, each in a section of its own.
    is_spread: bool,
    eh_frame_mapping: Option<EhFrameMapping>,
}

impl Arrangement {
    fn section_of(&self, member: usize) -> u32 {
        if self.is_spread {
            return self.first_section + member as u32;
        }
        let later = self.section_starts.partition_point(|&start| start as usize <= member);
        self.first_section + later as u32
    }
}

/// Refuses members that would make a file with wrong names in it.
fn require(holds: bool, otherwise: &str) -> io::Result<()> {
    if holds {
        return Ok(());
    }
    let refusal = format!("cannot put these functions in one ELF file: {otherwise}");
    Err(io::Error::new(io::ErrorKind::InvalidInput, refusal))
}
