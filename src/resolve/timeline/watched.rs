//! A watcher of a map knows only between which two moments each entry appeared.

use rustc_hash::{FxHashMap, FxHashSet};

use super::placements::{Content, Placement};
use crate::model::{FunctionId, LifeId, Time};
use crate::read::recording::Processes;
use crate::read::sources::Sources;
use crate::util::RangeMap;

/// What some process of a family has had at an address.
#[derive(Clone, Copy)]
struct Past {
    latest: Time,
    /// `None` if functions of several appearances were there.
    appearance: Option<u64>,
}

/// The doubts for the time between those moments, wherever another function was there before.
/// `placements` are in time order.
pub fn doubts(
    processes: &Processes,
    sources: &Sources,
    placements: &[Placement],
    appearance: impl Fn(FunctionId) -> u64,
) -> Vec<Placement> {
    let family = |life: LifeId| processes.lives[life].family;
    let watched = sources.sources.iter().filter(|source| !source.history.absent_at.is_empty());
    let families: FxHashSet<LifeId> = watched.map(|source| family(source.life)).collect();
    let mut pasts: FxHashMap<LifeId, RangeMap<Past>> = FxHashMap::default();
    let mut doubts = Vec::new();
    for placement in
        placements.iter().filter(|placement| families.contains(&family(placement.life)))
    {
        let Some(id) = placement.function() else { continue };
        let past = pasts.entry(family(placement.life)).or_insert_with(RangeMap::new);
        let now = Past { latest: placement.time, appearance: Some(appearance(id)) };
        let mut changed = Vec::new();
        past.insert(placement.range(), now, |piece, before| {
            changed.extend((before.appearance != now.appearance).then_some((piece, before.latest)));
        });
        for (piece, latest) in changed {
            past.insert(piece.clone(), Past { appearance: None, ..now }, |_, _| ());
            let Some(earliest) = earliest(processes, sources, id, placement) else { continue };
            // The function before can itself have been seen only after this one may have come.
            let times = [earliest].into_iter().chain((earliest < latest).then_some(latest));
            for time in times.filter(|&time| time < placement.time) {
                doubts.push(Placement::new(
                    placement.life,
                    time,
                    piece.clone(),
                    Content::InDoubt(id),
                ));
            }
        }
    }
    doubts
}

fn earliest(
    processes: &Processes,
    sources: &Sources,
    id: FunctionId,
    placement: &Placement,
) -> Option<Time> {
    let source = sources.source_of(id);
    let absent = source.history.absent_at.get((id - source.functions.start).index())?;
    let born = processes.lives[placement.life].born.map_or(Time::START, |born| born.time);
    Some(source.clock.convert(*absent).max(born.plus(1)))
}
