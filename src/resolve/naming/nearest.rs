//! The loads and mappings of an address that lie nearest in time to a moment.

use std::ops::Range;

use super::Resolver;
use super::shared::{Entry, Place};
use crate::model::{ImageId, LoadId, Moment, Time};
use crate::read::recording::Mapping;
use crate::util::Probe;

#[derive(Default)]
pub struct Nearest<'run> {
    /// The last of each kind, in the process or in an ancestor before the fork.
    pub load: Option<LoadId>,
    pub mapping: Option<&'run Mapping>,
    pub file: Option<&'run Mapping>,
    /// The next of each kind, in the process itself.
    pub next_load: Option<LoadId>,
    pub next_mapping: Option<&'run Mapping>,
    pub next_file: Option<&'run Mapping>,
    /// In shared memory, the last and the next load by any process.
    pub shared: Option<Place<'run>>,
    pub shared_load: Option<Entry>,
    pub next_shared_load: Option<Entry>,
}

impl<'run> Nearest<'run> {
    pub fn find(resolver: &'run Resolver, image: ImageId, probe: &Probe, moment: Moment) -> Self {
        let mut nearest = Self::default();
        for (id, at) in resolver.processes.lineage(image, moment) {
            let view = resolver.processes.images[id].memory.view(probe, at);
            nearest.mapping = nearest.mapping.or(view.last);
            nearest.file = nearest.file.or(view.last_file);
            if id == image {
                nearest.next_mapping = view.next;
                nearest.next_file = view.next_file;
            }
            let Some(index) = resolver.index(id) else { continue };
            let loads = index.timed.around(probe, |load| resolver.loads[load].time <= at.time);
            if id == image {
                nearest.next_load = loads.after;
            }
            if loads.before.is_some() {
                nearest.load = loads.before;
                break;
            }
        }
        nearest.shared = resolver.shared.place(image, probe, moment);
        if let Some(place) = &nearest.shared {
            (nearest.shared_load, nearest.next_shared_load) = place.around(probe, moment.time);
        }
        nearest
    }

    /// The moments for which the same are nearest.
    pub fn interval(&self, resolver: &Resolver) -> Range<Moment> {
        let last = moments(resolver, self.load, self.shared_load, self.mapping);
        let next = moments(resolver, self.next_load, self.next_shared_load, self.next_mapping);
        last.max().unwrap_or_default()..next.min().unwrap_or(Moment::end_of(Time::END))
    }
}

fn moments(
    resolver: &Resolver,
    load: Option<LoadId>,
    shared: Option<Entry>,
    mapping: Option<&Mapping>,
) -> impl Iterator<Item = Moment> {
    let load = load.map(|id| resolver.loads[id].moment());
    let shared = shared.map(|entry| Moment::start_of(entry.time));
    [load, shared, mapping.map(|mapping| mapping.moment)].into_iter().flatten()
}
