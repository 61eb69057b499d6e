//! The place for a runtime whose files tell more, or something else, than plain line rows.

use std::num::NonZeroU64;

use super::Coverage;
use super::positions::{Positions, SourceFunction};
use super::table::{Summary, Tables};
use crate::format::jitdump::Siblings;
use crate::model::Function;
use crate::read::jit_file::Fault;

/// Knows what one dump or map says of its functions' positions. Where a method gives `None`, the
/// function's line table is read as it is written.
pub trait Decoder: Send + Sync {
    /// Where its code is from, with the tree of what was inlined. The spans must be tidy.
    fn positions<'a>(&'a self, tables: &'a Tables, function: &Function) -> Option<Positions<'a>>;

    /// The best that any byte of a load has in [`Self::positions`], and what had to be repaired.
    /// This is asked of every load, so it should decode little.
    fn check(
        &self,
        tables: &Tables,
        function: &Function,
        table: Option<(NonZeroU64, &Summary)>,
        report: &mut dyn FnMut(Fault),
    ) -> Option<Coverage>;

    /// What it was compiled from, if its name tells that in full.
    fn source_function(&self, _function: &Function) -> Option<SourceFunction<'_>> {
        None
    }

    /// What the class tells of a method, by the name that the dump gives it.
    fn siblings(&self, _name: &[u8]) -> Option<Siblings> {
        None
    }
}

/// For the runtimes whose rows mean what the specification says.
pub struct AsWritten;

impl Decoder for AsWritten {
    fn positions<'a>(&'a self, _: &'a Tables, _: &Function) -> Option<Positions<'a>> {
        None
    }

    fn check(
        &self,
        _: &Tables,
        _: &Function,
        _: Option<(NonZeroU64, &Summary)>,
        _: &mut dyn FnMut(Fault),
    ) -> Option<Coverage> {
        None
    }
}
