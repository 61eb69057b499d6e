//! Where in the source a function's code is from.

use std::num::NonZeroU32;

#[derive(Default, Debug, PartialEq, Eq)]
pub struct Lines {
    /// Not empty, and free of NULs, colons and control characters.
    pub files: Vec<Vec<u8>>,
    /// Empty if no byte has a line. Otherwise strictly rising, and all inside the function.
    pub rows: Vec<Row>,
}

/// The position of the code from `offset` up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: u32,
    /// An index into the files. Without one there is no line either.
    pub file: Option<u32>,
    pub line: Option<NonZeroU32>,
    pub column: Option<NonZeroU32>,
}
