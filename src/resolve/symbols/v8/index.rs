//! Which functions have a given line and column.

use std::hash::BuildHasher;

use index_vec::define_index_type;
use rustc_hash::FxBuildHasher;

use crate::os::prefetch;

define_index_type! { pub struct JsFunctionId = u32; }

/// A line and column, in no particular file. Both count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub position: Position,
    pub function: JsFunctionId,
}

/// A position that more functions have than this tells nothing, and would only cost time.
const LARGEST_USEFUL_BUCKET: usize = 1024;

/// A hash table in two flat arrays, since it is built once from some hundred thousand entries.
#[derive(Default)]
pub struct PositionIndex {
    /// Where each bucket starts in `entries`, and where the last one ends.
    starts: Vec<usize>,
    /// Within a bucket, in the order of their functions.
    entries: Vec<Entry>,
}

impl PositionIndex {
    /// Taken one after another, the `parts` must be in the order of their functions.
    pub fn new(parts: &[Vec<Entry>]) -> Self {
        let all = || parts.iter().flatten();
        let Some(&filler) = all().next() else { return Self::default() };
        let count: usize = parts.iter().map(Vec::len).sum();
        let buckets = (count / 2).next_power_of_two();
        let mut starts = vec![0; buckets + 1];
        for entry in all() {
            starts[bucket_of(entry.position, buckets)] += 1;
        }
        let mut end = 0;
        for start in &mut starts {
            end += *start;
            *start = end;
        }
        let mut entries = vec![filler; count];
        for entry in all().rev() {
            let start = &mut starts[bucket_of(entry.position, buckets)];
            *start -= 1;
            entries[*start] = *entry;
        }
        Self { starts, entries }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries at `position`, one to a function. If it is too common, only that of `own`.
    pub fn at(&self, position: Position, own: JsFunctionId) -> impl Iterator<Item = Entry> {
        let mut bucket = self.bucket(position);
        if bucket.len() > LARGEST_USEFUL_BUCKET {
            bucket = &bucket[bucket.partition_point(|entry| entry.function < own)..];
            bucket = &bucket[..bucket.partition_point(|entry| entry.function == own)];
            bucket = &bucket[..bucket.len().min(LARGEST_USEFUL_BUCKET)];
        }
        let mut last = None;
        bucket.iter().copied().filter(move |entry| {
            entry.position == position && last.replace(entry.function) != Some(entry.function)
        })
    }

    /// A lookup misses the CPU's caches twice, and many can wait for that at once.
    pub fn prefetch(&self, positions: impl Iterator<Item = Position> + Clone) {
        if !self.is_empty() {
            let buckets = positions.map(|position| bucket_of(position, self.starts.len() - 1));
            buckets.clone().for_each(|bucket| prefetch(&self.starts, bucket, 1));
            buckets.for_each(|bucket| prefetch(&self.entries, self.starts[bucket], 5));
        }
    }

    fn bucket(&self, position: Position) -> &[Entry] {
        if self.is_empty() {
            return &[];
        }
        let bucket = bucket_of(position, self.starts.len() - 1);
        &self.entries[self.starts[bucket]..self.starts[bucket + 1]]
    }
}

/// `buckets` is a power of two.
fn bucket_of(position: Position, buckets: usize) -> usize {
    FxBuildHasher.hash_one(position) as usize & (buckets - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(function: usize, line: u32) -> Entry {
        Entry { position: Position { line, column: 3 }, function: function.into() }
    }

    fn functions_at(index: &PositionIndex, line: u32, own: usize) -> Vec<usize> {
        let entries = index.at(Position { line, column: 3 }, own.into());
        entries.map(|entry| entry.function.index()).collect()
    }

    #[test]
    fn gives_each_function_once() {
        let parts = [vec![entry(0, 1), entry(0, 2), entry(0, 1)], vec![entry(1, 2), entry(2, 1)]];
        let index = PositionIndex::new(&parts);
        assert_eq!(functions_at(&index, 1, 0), [0, 2]);
        assert_eq!(functions_at(&index, 2, 2), [0, 1]);
        assert_eq!(functions_at(&index, 3, 0), [0; 0]);
    }

    #[test]
    fn a_position_that_all_have_is_found_only_for_the_one_that_asks() {
        let index = PositionIndex::new(&[(0..5000).map(|function| entry(function, 1)).collect()]);
        assert_eq!(functions_at(&index, 1, 4321), [4321]);
    }
}
