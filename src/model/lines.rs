//! Where in the source a function's code is from.

use std::num::NonZeroU32;

#[derive(Clone, Default, Debug, PartialEq, Eq)]
pub struct Lines {
    /// Not empty, and free of NULs, colons and control characters.
    pub files: Vec<Vec<u8>>,
    /// Empty if no byte has a line. Otherwise strictly rising, and all inside the function.
    pub rows: Vec<Row>,
    /// The tree of inlined calls, each after its parent. Its root is the compiled function.
    pub inlined: Vec<Inlined>,
}

/// One call whose function was inlined. A function has a node for each such call of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inlined {
    /// Not empty, and free of control characters.
    pub name: Vec<u8>,
    /// Where the function starts. `file` is an index into the files.
    pub file: Option<u32>,
    pub line: Option<NonZeroU32>,
    /// The inlined call that it lies in, as an index of an earlier one, unless that is the root.
    pub parent: Option<u32>,
    pub call: CallSite,
}

/// Where a parent calls an inlined function, as far as the runtime tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallSite {
    /// An index into the files. Without one there is no line either.
    pub file: Option<u32>,
    pub line: Option<NonZeroU32>,
    pub column: Option<NonZeroU32>,
}

/// The position of the code from `offset` up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: u32,
    /// An index into the files. Without one there is no line either.
    pub file: Option<u32>,
    pub line: Option<NonZeroU32>,
    pub column: Option<NonZeroU32>,
    /// The innermost inlined call, as an index into the tree, unless the code is the root's own.
    pub inlined: Option<u32>,
}
