//! A watcher of a map knows only between which two moments each entry appeared.

use rangemap::RangeMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Ambiguity;
use super::loads::{Content, Load};
use crate::model::{FunctionId, ImageId, Time};
use crate::read::recording::Processes;
use crate::resolve::ownership::JitCode;
use crate::util::intersection;

/// What some process of a fork tree has had at an address.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Past {
    latest: Time,
    /// `None` if functions of several appearances were there.
    appearance: Option<u64>,
}

/// The ambiguous loads for the time between those moments, wherever another function was there
/// before. If a fork may have written the entry, the other can be there still.
/// `loads` are in time order.
pub fn ambiguities(
    processes: &Processes,
    jit_code: &JitCode,
    loads: &[Load],
    appearance: impl Fn(FunctionId) -> u64,
) -> Vec<Load> {
    let fork_tree = |image: ImageId| processes.images[image].fork_tree;
    let watched = jit_code.matched_files.iter().filter(|matched| matched.is_captured());
    let fork_trees: FxHashSet<ImageId> = watched.map(|matched| fork_tree(matched.image)).collect();
    let mut pasts: FxHashMap<ImageId, RangeMap<u64, Past>> = FxHashMap::default();
    let mut ambiguities = Vec::new();
    for load in loads.iter().filter(|load| fork_trees.contains(&fork_tree(load.image))) {
        let Some(id) = load.function() else { continue };
        let past = pasts.entry(fork_tree(load.image)).or_default();
        let now = Past { latest: load.time, appearance: Some(appearance(id)) };
        let mut changed = Vec::new();
        for (held, before) in past.overlapping(load.range()) {
            if before.appearance != now.appearance {
                changed.push((intersection(held, &load.range()), before.latest));
            }
        }
        past.insert(load.range(), now);
        for (piece, latest) in changed {
            past.insert(piece.clone(), Past { appearance: None, ..now });
            let Some(earliest) = earliest(processes, jit_code, id, load) else { continue };
            // The function before can itself have been seen only after this one may have come.
            let times = [earliest].into_iter().chain((earliest < latest).then_some(latest));
            for time in times.filter(|&time| time < load.time) {
                let content = Content::Ambiguous(id, Ambiguity::SeenLate);
                ambiguities.push(Load::new(load.image, time, piece.clone(), content));
            }
            if jit_code.unattributed.contains(&id) {
                let content = Content::Ambiguous(id, Ambiguity::Inheritance);
                ambiguities.push(Load::new(load.image, load.time, piece, content));
            }
        }
    }
    ambiguities
}

fn earliest(
    processes: &Processes,
    jit_code: &JitCode,
    id: FunctionId,
    load: &Load,
) -> Option<Time> {
    let matched = jit_code.matched_file_of(id);
    let absent = matched.history.absent_at.get((id - matched.functions.start).index())?;
    let born = processes.images[load.image].born.map_or(Time::START, |born| born.time);
    Some(matched.clock.convert(*absent).max(born.plus(1)))
}
