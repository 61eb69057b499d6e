//! Mappings that are written where they are needed, rather than when code was loaded.

use std::ops::Range;

use rayon::prelude::*;

use crate::model::{FunctionId, ImageId, MappedFileId, Moment, Pid};
use crate::read::recording::MovedText;

pub struct Fixup {
    /// The first record that needs it.
    pub before: Moment,
    pub image: ImageId,
    /// A thread that is alive then.
    pub tid: Pid,
    pub range: Range<u64>,
    pub contents: Contents,
}

impl Fixup {
    pub(super) fn restoring(text: &MovedText) -> Self {
        let MovedText { image, pid, moment, file, offset, .. } = *text;
        let before = Moment { sequence: moment.sequence + 1, ..moment };
        Self {
            before,
            image,
            tid: pid,
            range: text.range.clone(),
            contents: Contents::Text { file, offset },
        }
    }
}

/// Keeps the earliest fix-up for each image, range, and last record that changed the range. There
/// can be millions, so repeats are sorted out now and then, which is faster than a hash table.
#[derive(Default)]
pub struct Fixups {
    /// Each with the moment of that record.
    list: Vec<(Moment, Fixup)>,
    /// How many there were when repeats were last dropped.
    distinct: usize,
}

impl Fixups {
    pub fn add(&mut self, changed: Moment, fixup: Fixup) {
        self.list.push((changed, fixup));
        if self.list.len() > 2 * self.distinct + 4096 {
            self.list.sort_unstable_by_key(|entry| (key(entry), entry.1.before));
            self.list.dedup_by_key(|entry| key(entry));
            self.distinct = self.list.len();
        }
    }

    pub fn merge(mut self, mut other: Self) -> Self {
        if other.list.len() > self.list.len() {
            std::mem::swap(&mut self, &mut other);
        }
        self.list.append(&mut other.list);
        self
    }

    pub fn into_distinct(mut self) -> Vec<Fixup> {
        self.list.par_sort_unstable_by_key(|entry| (key(entry), entry.1.before));
        self.list.dedup_by_key(|entry| key(entry));
        self.list.into_iter().map(|(_, fixup)| fixup).collect()
    }
}

fn key((changed, fixup): &(Moment, Fixup)) -> (ImageId, u64, Moment) {
    (fixup.image, fixup.range.start, *changed)
}

#[derive(Clone, Copy)]
pub enum Contents {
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
    Anonymous,
    /// The same, just before a fork. The `.eh_frame` mappings of the process go with it.
    BeforeFork,
}

impl Contents {
    pub fn of(function: Option<FunctionId>, shift: u64) -> Self {
        function.map_or(Self::Anonymous, |function| Self::Code { function, shift })
    }

    pub fn function(self) -> Option<FunctionId> {
        if let Self::Code { function, .. } = self { Some(function) } else { None }
    }
}
