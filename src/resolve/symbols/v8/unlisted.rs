//! Infers the positions of functions that were optimised without ever getting baseline code.
//!
//! V8 compiles baseline code in batches (`BaselineBatchCompiler`), so the last few functions to
//! become hot have none. In a small program that is often all of them. Each claims the rows of its
//! optimised code that closely follow its start, and gives up those of the functions that it inlines.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::catalogue::{Catalogue, RowPosition, ScriptId};
use super::index::{Entry, JsFunctionId, Position};

/// Rows that follow a function's start with no gap of more lines than this are its body.
const LONGEST_GAP: u32 = 8;
/// A position that more functions claim is given to none, which bounds the time.
const MOST_CLAIMS: usize = 16;
/// Where a script's top level starts. That is never inlined.
const TOP_LEVEL: Position = Position { line: 1, column: 1 };

/// The rows of each such function's optimised code that no listed function accounts for.
#[derive(Default)]
pub struct Unexplained(BTreeMap<JsFunctionId, BTreeMap<Position, Sighting>>);

/// What a function's rows at one position tell.
#[derive(Clone, Copy, Default)]
struct Sighting {
    in_own_script: bool,
    in_other_script: bool,
    /// Whether any is from a table that has no false positions.
    is_true: bool,
}

impl Unexplained {
    pub fn add(
        &mut self,
        id: JsFunctionId,
        own_script: ScriptId,
        row_positions: &[RowPosition],
        are_true: bool,
    ) {
        let sightings = self.0.entry(id).or_default();
        for row_position in row_positions {
            let sighting = sightings.entry(row_position.position).or_default();
            sighting.in_own_script |= row_position.script == Some(own_script);
            sighting.in_other_script |= row_position.script.is_some_and(|it| it != own_script);
            sighting.is_true |= are_true;
        }
    }

    /// The positions of each function, in the order of the functions.
    pub fn infer(&self, catalogue: &Catalogue) -> Vec<Entry> {
        let claims = Claims::new(catalogue, self);
        let mut entries = Vec::new();
        for (&function, sightings) in &self.0 {
            let start = catalogue.functions[function].start;
            let won = sightings.iter().filter(|&(&at, &it)| claims.wins(function, at, it));
            let mut body = body(start, won);
            // Without any baseline code, the rows of unknown functions are the rule. Only a function
            // that shows no sign of inlining can then be believed, unless rows state their files.
            let is_stray = |at: &Position| *at != start && body.binary_search(at).is_err();
            if catalogue.listed.is_empty() && sightings.keys().any(is_stray) {
                body.retain(|at| sightings[at].in_own_script);
            }
            let positions = [start].into_iter().chain(body);
            entries.extend(positions.map(|position| Entry { position, function }));
        }
        entries
    }

    /// The positions that only tables with false positions have.
    pub fn unconfirmed(&self) -> FxHashSet<Position> {
        let sightings = || self.0.values().flatten();
        let mut positions: FxHashSet<_> = sightings().map(|(&at, _)| at).collect();
        for (at, _) in sightings().filter(|(_, sighting)| sighting.is_true) {
            positions.remove(at);
        }
        positions
    }
}

/// Those of the rising `sightings` that can be in the body of the function at `start`.
fn body<'a>(
    start: Position,
    sightings: impl Iterator<Item = (&'a Position, &'a Sighting)>,
) -> Vec<Position> {
    let mut last_line = start.line;
    let is_in_body = |&(&at, sighting): &(&Position, &Sighting)| {
        let is_stated = sighting.in_own_script && sighting.is_true;
        let is_possible = at > start && (is_stated || !sighting.in_other_script);
        let is_in_body = is_possible && (is_stated || at.line - last_line <= LONGEST_GAP);
        if is_in_body {
            last_line = at.line;
        }
        is_in_body
    };
    sightings.filter(is_in_body).map(|(&at, _)| at).collect()
}

struct Claims<'a> {
    catalogue: &'a Catalogue<'a>,
    by_position: FxHashMap<Position, Vec<JsFunctionId>>,
    /// The first of each pair has a row that cannot be its own, and that the second claims.
    inlinings: FxHashSet<(JsFunctionId, JsFunctionId)>,
}

impl<'a> Claims<'a> {
    fn new(catalogue: &'a Catalogue, unexplained: &Unexplained) -> Self {
        let mut by_position = FxHashMap::<_, Vec<_>>::default();
        for (&id, sightings) in &unexplained.0 {
            for at in body(catalogue.functions[id].start, sightings.iter()) {
                by_position.entry(at).or_default().push(id);
            }
        }
        by_position.retain(|_, claimants| claimants.len() <= MOST_CLAIMS);
        let mut inlinings = FxHashSet::default();
        for (&id, sightings) in &unexplained.0 {
            let claimed = sightings.keys().filter_map(|at| by_position.get(at));
            let by_others = claimed.filter(|claimants| !claimants.contains(&id)).flatten();
            inlinings.extend(by_others.map(|&other| (id, other)));
        }
        Self { catalogue, by_position, inlinings }
    }

    fn share_script(&self, one: JsFunctionId, other: JsFunctionId) -> bool {
        self.catalogue.functions[one].script == self.catalogue.functions[other].script
    }

    fn wins(&self, id: JsFunctionId, at: Position, sighting: Sighting) -> bool {
        let beats = |&rival: &JsFunctionId| {
            rival == id
                || sighting.in_own_script && !self.share_script(id, rival)
                || self.is_inlined_in(id, rival)
        };
        self.by_position.get(&at).is_some_and(|all| all.contains(&id) && all.iter().all(beats))
    }

    /// For two functions that claim one position.
    fn is_inlined_in(&self, inner: JsFunctionId, outer: JsFunctionId) -> bool {
        let [start, outer_start] = [inner, outer].map(|id| self.catalogue.functions[id].start);
        if self.share_script(inner, outer) || start == TOP_LEVEL || outer_start == TOP_LEVEL {
            return start > outer_start;
        }
        match [(outer, inner), (inner, outer)].map(|pair| self.inlinings.contains(&pair)) {
            // Had the later one inlined the earlier, it would have rows from before its own start.
            [false, false] => start.line.saturating_sub(outer_start.line) > 1,
            [is_inlined, inlines] => is_inlined && !inlines,
        }
    }
}
