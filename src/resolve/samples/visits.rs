//! When and where an unwinder can meet each function.

use rustc_hash::FxHashMap;

use crate::model::{FunctionId, ImageId, Moment};

/// A function that stacks of one process can show, and the first sample that has such a stack.
#[derive(Clone, Copy)]
pub struct Visit {
    pub function: FunctionId,
    pub image: ImageId,
    pub first: Moment,
}

#[derive(Default)]
pub(super) struct Visits(FxHashMap<(FunctionId, ImageId), Moment>);

impl Visits {
    pub fn note(&mut self, function: FunctionId, image: ImageId, moment: Moment) {
        let first = self.0.entry((function, image)).or_insert(moment);
        *first = moment.min(*first);
    }

    pub fn absorb(&mut self, other: Self) {
        for ((function, image), moment) in other.0 {
            self.note(function, image, moment);
        }
    }

    /// By function, and then by image.
    pub fn into_sorted(self) -> Vec<Visit> {
        let all = self.0.into_iter();
        let mut visits: Vec<_> =
            all.map(|((function, image), first)| Visit { function, image, first }).collect();
        visits.sort_unstable_by_key(|visit| (visit.function, visit.image));
        visits
    }
}
