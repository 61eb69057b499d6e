//! The kinds of ELF file.
//!
//! perf turns a sampled address into a file offset through a mapping, and looks that offset up in
//! the file. There are two layouts for that: [`plain`](super::plain), and
//! [`anchored`](super::anchored) for recordings that perf unwinds.

use std::ops::Range;

use crate::model::FunctionId;

/// `number` is the N of `jitted-PID-N.so` or `jitted-code-N.so`. Packs are named after their contents.
pub enum Kind {
    /// One function, linked at its run-time address.
    Single { number: u64 },
    /// The same as a shared object, for a function that is mapped at several addresses.
    Movable { number: u64 },
    /// Functions one after another, which all have code or all have none. Their offsets start at
    /// [`first_offset`](super::first_offset) and go on at [`next_offset`](super::next_offset).
    Pack,
    /// The same for the source functions of `--by-function`, linked where the file is mapped.
    SourceView,
    /// One function at offset 0, in a file that covers its addresses and no more.
    AnchoredSingle { number: u64 },
    /// Functions that lie as they did at run time, each at its distance from the extent's start.
    AnchoredPack(Box<Extent>),
}

/// The run-time addresses for which libdw consults an anchored pack.
pub struct Extent {
    pub range: Range<u64>,
    /// Functions of other files that lie there, and whose CFI it holds too.
    pub neighbours: Vec<FunctionId>,
}

impl Kind {
    pub fn is_anchored(&self) -> bool {
        matches!(self, Self::AnchoredSingle { .. } | Self::AnchoredPack(_))
    }

    /// The N of `jitted-PID-N.so`, for the kinds whose path does not depend on their contents.
    pub fn code_index(&self) -> Option<u64> {
        match *self {
            Self::Single { number }
            | Self::Movable { number }
            | Self::AnchoredSingle { number } => Some(number),
            _ => None,
        }
    }

    pub fn extent(&self) -> Option<&Extent> {
        match self {
            Self::AnchoredPack(extent) => Some(extent),
            _ => None,
        }
    }
}
