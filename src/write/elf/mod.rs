//! Makes the ELF files that perf reads names, code, lines and unwinding rules from.
//!
//! `docs/elf.md` explains the two layouts and what in perf calls for each.

mod anchored;
mod builder;
mod image;
mod lines;
mod machine;
mod plain;
mod symbols;
mod units;

use std::borrow::Cow;

pub use image::Image;
pub use plain::{first_offset, next_offset};

use crate::model::{Lines, UnwindEntry};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// An ordinary shared object, in which an address is a file offset.
    ///
    /// Its members all have code or all have none. Their offsets start at [`first_offset`] and go
    /// on at [`next_offset`].
    Plain,
    /// For recordings that perf unwinds: a file that covers its functions' addresses and no others.
    ///
    /// A member's offset is its distance from the first at run time. All end within 1 GiB, and
    /// there are at most 8192.
    Anchored,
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
    pub lines: Lines,
    pub unwind_entries: Vec<UnwindEntry<'a>>,
}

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
    /// A member's address in the file is its offset plus this.
    base: u64,
    first_section: u32,
    /// Whether the members lie as they did at run time, each in a section of its own.
    is_spread: bool,
    /// Zeros follow the section headers up to this size.
    least_size: u64,
    window: Option<Window>,
}
