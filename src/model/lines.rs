//! Where in the source a function's code is from.

use std::num::NonZeroU32;

#[derive(Clone, Default, Debug, PartialEq, Eq)]
pub struct Lines {
    /// Not empty, and free of NULs, colons and control characters.
    pub files: Vec<Vec<u8>>,
    /// Empty if no byte has a line. Otherwise strictly rising, and all inside the function.
    pub rows: Vec<Row>,
    /// The functions that are known to be inlined in this one.
    pub inlined: Vec<Inlined>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inlined {
    /// Not empty, and free of control characters.
    pub name: Vec<u8>,
    /// Where the function starts. `file` is an index into the files.
    pub file: Option<u32>,
    pub line: Option<NonZeroU32>,
}

/// The position of the code from `offset` up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: u32,
    /// An index into the files. Without one there is no line either.
    pub file: Option<u32>,
    pub line: Option<NonZeroU32>,
    pub column: Option<NonZeroU32>,
    /// The innermost function, as an index into the inlined ones, unless it is the compiled one.
    pub inlined: Option<u32>,
}
