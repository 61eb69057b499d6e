//! How well the position of some code is known.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Line,
    /// Only where its function starts.
    FirstLine,
    /// Only its file.
    File,
    None,
}
