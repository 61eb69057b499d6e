//! Mappings that are written where they are needed, rather than when code was loaded.

use std::ops::Range;

use rayon::prelude::*;

use crate::model::{FunctionId, ImageId, MappedFileId, Moment, Pid};
use crate::read::recording::MovedText;

pub struct Patch {
    /// The first record that needs it.
    pub before: Moment,
    pub image: ImageId,
    /// A thread that is alive then.
    pub tid: Pid,
    pub range: Range<u64>,
    pub filling: Filling,
}

impl Patch {
    pub(super) fn restoring(text: &MovedText) -> Self {
        let MovedText { image, pid, moment, file, offset, .. } = *text;
        let before = Moment { sequence: moment.sequence + 1, ..moment };
        Self {
            before,
            image,
            tid: pid,
            range: text.range.clone(),
            filling: Filling::Text { file, offset },
        }
    }
}

/// Keeps the earliest patch for each image, cell, and last record that changed the cell. There can
/// be millions, so repeats are sorted out now and then, which is faster than a hash table.
#[derive(Default)]
pub(super) struct Patches {
    /// Each with the moment of that record.
    list: Vec<(Moment, Patch)>,
    /// How many there were when repeats were last dropped.
    distinct: usize,
}

impl Patches {
    pub fn add(&mut self, changed: Moment, patch: Patch) {
        self.list.push((changed, patch));
        if self.list.len() > 2 * self.distinct + 4096 {
            self.list.sort_unstable_by_key(|entry| (key(entry), entry.1.before));
            self.list.dedup_by_key(|entry| key(entry));
            self.distinct = self.list.len();
        }
    }

    pub fn absorb(&mut self, mut other: Self) {
        if other.list.len() > self.list.len() {
            std::mem::swap(self, &mut other);
        }
        self.list.append(&mut other.list);
    }

    pub fn into_distinct(mut self) -> Vec<Patch> {
        self.list.par_sort_unstable_by_key(|entry| (key(entry), entry.1.before));
        self.list.dedup_by_key(|entry| key(entry));
        self.list.into_iter().map(|(_, patch)| patch).collect()
    }
}

fn key((changed, patch): &(Moment, Patch)) -> (ImageId, u64, Moment) {
    (patch.image, patch.range.start, *changed)
}

#[derive(Clone, Copy)]
pub enum Filling {
    /// Part or all of a function. Adding `shift`, with wrapping, turns an address into the
    /// function's own. The two differ where processes map shared memory at different places.
    Code {
        function: FunctionId,
        shift: u64,
    },
    /// Part of a binary that its process copied into anonymous memory.
    Text {
        file: MappedFileId,
        offset: u64,
    },
    Blank,
}

impl Filling {
    pub fn of(function: Option<FunctionId>) -> Self {
        function.map_or(Self::Blank, |function| Self::Code { function, shift: 0 })
    }

    pub fn function(self) -> Option<FunctionId> {
        if let Self::Code { function, .. } = self { Some(function) } else { None }
    }
}
