//! Makes the ELF files that perf reads names, code, lines and unwinding rules from.
//!
//! `docs/elf.md` explains the layouts and what in perf calls for each.

mod anchored;
mod builder;
mod fragment;
mod functions;
mod image;
mod lines;
mod machine;
mod plain;
mod symbols;
mod units;
mod unwinding;

use std::borrow::Cow;
use std::ops::Range;

pub use anchored::{MOST_ANCHORED_MEMBERS, MOST_ANCHORED_SPAN};
pub use image::Image;
pub use plain::{first_offset, next_offset};
pub use unwinding::Rules;

use crate::model::{Lines, UnwindEntry};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// An executable with its functions one after another. If there is just one, it is linked at
    /// its run-time address. Otherwise an address is a file offset.
    ///
    /// Its members all have code or all have none. Their offsets start at [`first_offset`] and go
    /// on at [`next_offset`].
    Plain,
    /// The same, where neighbours with one name share one symbol. If the first member has code,
    /// others may still have none, and zeros lie in their place.
    ByFunction,
    /// The same as a shared object, for one function that is mapped at several addresses.
    Movable,
    /// For recordings that perf unwinds: an executable that covers its [`Extent`] and no more.
    ///
    /// A member's offset is its distance from the extent's start.
    Anchored,
}

/// The run-time addresses for which libdw consults an anchored file.
pub struct Extent<'a> {
    pub range: Range<u64>,
    /// The rules of other files' functions that lie there.
    pub neighbours: Vec<Rules<'a>>,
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
pub struct Window {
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
    /// Whether the members lie as they did at run time, each in a section of its own.
    is_spread: bool,
    window: Option<Window>,
}
