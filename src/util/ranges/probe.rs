//! An address to look up, which learns for how many of its neighbours the answers are the same.

use std::cell::Cell;
use std::ops::Range;

/// Every index that is asked about it narrows its valid range. So whatever is decided from the
/// answers alone holds for that whole range, and no caller has to keep track of it.
pub struct Probe {
    address: u64,
    start: Cell<u64>,
    end: Cell<u64>,
}

impl Probe {
    #[inline]
    pub fn at(address: u64) -> Self {
        Self { address, start: Cell::new(0), end: Cell::new(u64::MAX) }
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.address
    }

    #[inline]
    pub fn valid_range(&self) -> Range<u64> {
        self.start.get()..self.end.get()
    }

    /// Asks an index that knows this address as `offset`.
    pub fn as_offset<T>(&self, offset: u64, ask: impl FnOnce(&Self) -> T) -> T {
        let moved = Self::at(offset);
        let answer = ask(&moved);
        let below = offset - moved.start.get();
        let above = moved.end.get().saturating_sub(offset).max(1);
        self.narrow(self.address.saturating_sub(below)..self.address.saturating_add(above));
        answer
    }

    #[inline]
    pub(super) fn narrow(&self, range: Range<u64>) {
        self.start.set(self.start.get().max(range.start));
        self.end.set(self.end.get().min(range.end));
    }
}
