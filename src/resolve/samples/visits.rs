//! When and where an unwinder can meet each function.

use rustc_hash::FxHashMap;

use crate::model::{FunctionId, ImageId, Moment};

/// The samples of one process whose stacks can show one function.
#[derive(Clone, Copy)]
pub struct Visit {
    pub function: FunctionId,
    pub image: ImageId,
    pub first: Moment,
    pub last: Moment,
    pub samples: u64,
}

impl Visit {
    /// This visit, with the samples of `other` too.
    pub fn with(self, other: &Self) -> Self {
        Self {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
            samples: self.samples + other.samples,
            ..self
        }
    }
}

/// Each visit so far, with the last sample that was counted in it.
#[derive(Default)]
pub(super) struct Visits(FxHashMap<(FunctionId, ImageId), (Visit, Moment)>);

impl Visits {
    pub fn note(&mut self, function: FunctionId, image: ImageId, moment: Moment) {
        self.add(Visit { function, image, first: moment, last: moment, samples: 1 }, moment);
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_values().for_each(|(visit, counted)| self.add(visit, counted));
    }

    fn add(&mut self, more: Visit, sample: Moment) {
        let (visit, counted) = self.0.entry((more.function, more.image)).or_insert((more, sample));
        if *counted != sample {
            *visit = visit.with(&more);
            *counted = sample;
        }
    }

    /// By function, and then by image.
    pub fn into_sorted(self) -> Vec<Visit> {
        let mut visits: Vec<_> = self.0.into_values().map(|(visit, _)| visit).collect();
        visits.sort_unstable_by_key(|visit| (visit.function, visit.image));
        visits
    }
}
