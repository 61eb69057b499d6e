//! Infers the positions of functions that were optimised without ever getting baseline code.
//!
//! V8 compiles baseline code in batches (`BaselineBatchCompiler`), so the last few functions to
//! become hot have none. Their own optimised rows are those that no other function accounts for.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::catalogue::{Catalogue, Clue, JsFunctionId};
use super::index::{Entry, Position};

/// Rows that follow a function's start with no gap of more lines than this are its body.
const LONGEST_GAP: u32 = 8;

/// The rows of each such function's optimised code that no listed function accounts for.
pub type Unexplained = BTreeMap<JsFunctionId, Vec<Clue>>;

/// How many functions may have a clue, by how far it lies from their starts.
#[derive(Default)]
struct Claims {
    near: u32,
    far: u32,
}

struct Claim {
    clue: Clue,
    is_near: bool,
}

/// The positions of each function, in the order of the functions.
pub fn infer(catalogue: &Catalogue, unexplained: &Unexplained) -> Vec<Entry> {
    let by_function: Vec<_> =
        unexplained.iter().map(|(&id, clues)| (id, claims_of(catalogue, id, clues))).collect();
    let mut by_clue = FxHashMap::<Clue, Claims>::default();
    for claim in by_function.iter().flat_map(|(_, claims)| claims) {
        let claims = by_clue.entry(claim.clue).or_default();
        *(if claim.is_near { &mut claims.near } else { &mut claims.far }) += 1;
    }
    let wins = |claim: &&Claim| match by_clue[&claim.clue] {
        Claims { near: 1, .. } => claim.is_near,
        Claims { near, far } => near == 0 && far == 1,
    };
    let mut entries = Vec::new();
    for &(function, ref claims) in &by_function {
        let start = catalogue.functions[function].start;
        // Without any baseline code, the rows of unknown functions are the rule. Only a function
        // that shows no sign of inlining can then be believed, unless rows state their files.
        let shows_inlining = claims.iter().any(|claim| !claim.is_near || !wins(&claim))
            || unexplained[&function].iter().any(|clue| clue.position < start);
        let is_credible = |claim: &&Claim| {
            !catalogue.listed.is_empty() || !shows_inlining || claim.clue.script.is_some()
        };
        let won = claims.iter().filter(wins).filter(is_credible).map(|claim| claim.clue.position);
        let positions = [start].into_iter().chain(won);
        entries.extend(positions.zip(0..).map(|(position, rank)| Entry {
            position,
            function,
            rank,
        }));
    }
    entries
}

/// The clues that lie after the function's start, in the order of the source.
fn claims_of(catalogue: &Catalogue, id: JsFunctionId, clues: &[Clue]) -> Vec<Claim> {
    let function = &catalogue.functions[id];
    let is_possible = |clue: &&Clue| {
        clue.position > function.start && clue.script.is_none_or(|it| it == function.script)
    };
    let sorted: BTreeSet<(Position, _)> =
        clues.iter().filter(is_possible).map(|clue| (clue.position, clue.script)).collect();
    let mut end_of_body = function.start.line;
    let claim = |(position, script): (Position, _)| {
        let is_near = position.line - end_of_body <= LONGEST_GAP;
        if is_near {
            end_of_body = position.line;
        }
        Claim { clue: Clue { position, script }, is_near }
    };
    sorted.into_iter().map(claim).collect()
}
