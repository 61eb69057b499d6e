//! The resolver's answers.

use std::ops::Range;

use crate::model::{FunctionId, LoadId, MappedFileId, Moment};
use crate::read::recording::Mapping;

/// Why the function at an address that several functions held is not certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ambiguity {
    /// The time is estimated. The name is given.
    EstimatedClock,
    /// Map entries overlap. The later one's name is given.
    MapOverlap,
    /// The times are whole seconds. No name is given.
    CoarseTime,
    /// There are no times. No name is given.
    NoTimes,
    /// A map's entry appeared between two looks at it. No name is given.
    SeenLate,
    /// The recording does not show which code the process got from which. No name is given.
    Inheritance,
    /// The dump lost the load of a later function, which its map lists. No name is given.
    LostLoad,
    /// A map lists only the code that came there later. No name is given.
    Freed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Attribution {
    Named(FunctionId, Option<Ambiguity>),
    /// It may be this function, or another.
    Ambiguous(FunctionId, Ambiguity),
    /// JIT memory that no JIT file describes.
    Unreported,
    /// A file that an earlier injection mapped.
    Injected(MappedFileId),
    #[default]
    NotJit,
}

impl Attribution {
    pub fn function(self) -> Option<FunctionId> {
        if let Self::Named(function, _) = self { Some(function) } else { None }
    }
}

/// Which rule of `docs/matching.md` decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    SharedMemory,
    LastLoad(LoadId),
    EarlierInjection,
    Inherited,
    LaterLoad,
    Untimed,
    None,
}

pub struct Resolution<'run> {
    pub address: u64,
    pub attribution: Attribution,
    /// What to add to the address, with wrapping, to get the function's own.
    pub shift: u64,
    pub rule: Rule,
    /// The last that the recording shows at the address.
    pub mapping: Option<&'run Mapping>,
    /// The addresses and the moments for which all this is the same.
    pub valid_range: Range<u64>,
    pub valid_interval: Range<Moment>,
}
