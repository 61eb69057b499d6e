//! Finds the function that each row of optimised code is from.
//!
//! Many functions can have a row's line and column, so a table is explained as a whole: by its own
//! function and the few others that account best for the remaining rows. Scores are natural
//! logarithms of odds.

use std::collections::BinaryHeap;
use std::num::NonZeroU64;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::catalogue::{Catalogue, Clue, JsFunctionId};
use super::index::Entry;
use super::neighbours;

/// How much likelier a row is to be from a function that has its position than from an unknown one.
#[derive(Clone, Copy)]
pub struct Trust(f32);

impl Trust {
    pub const TRUE_POSITIONS: Self = Self(7.0);
    /// A false position can be some function's by chance.
    pub const SOME_FALSE_POSITIONS: Self = Self(4.0);
    /// So can one of the table's own function, while those are not known.
    pub const UNKNOWN_OWN_POSITIONS: Self = Self(4.0);
    /// Without baseline code, most inlined functions are unknown.
    pub const FEW_KNOWN_FUNCTIONS: Self = Self(1.5);
}

/// What a function gains by having been hot enough to be optimised on its own by then.
const HOT_BONUS: f32 = 1.5;
/// What it loses by not even having had baseline code yet.
const COLD_PENALTY: f32 = 2.0;
/// What it gains by being in the package of the compiled function, and again in its script. This
/// tells apart two copies of one package.
const NEARNESS_BONUS: f32 = 2.0;
/// A function is named only if all other explanations together have lower odds than these.
const HIGHEST_DOUBT: f32 = 0.15;
/// Bounds the memory for one table. Real ones stay far below.
const HOLDERS_PER_TABLE: usize = 1 << 20;

/// The function of each of `clues`, where it is beyond doubt. They are the rows, in order, of the
/// table at that offset in the dump.
pub fn attribute(
    catalogue: &Catalogue,
    own: JsFunctionId,
    table_at: NonZeroU64,
    clues: &[Clue],
    trust: Trust,
) -> Vec<Option<JsFunctionId>> {
    let mut table = Table::new(catalogue, own, clues, trust);
    if table.spots.iter().all(|spot| spot.explanations > 0) {
        return vec![Some(own); clues.len()];
    }
    table.nominate(catalogue, own, table_at);
    table.choose();
    table.drop_needless();
    let doubted = table.doubted();

    let is_chosen = |entry: &&Entry| {
        entry.function == own || table.candidate(entry).is_some_and(|it| it.is_chosen)
    };
    let mut chosen = Vec::new();
    let mut ranges = Vec::with_capacity(table.spots.len());
    for spot in &table.spots {
        let start = chosen.len();
        chosen.extend(table.holders[spot.holders.clone()].iter().filter(is_chosen));
        ranges.push(start..chosen.len());
    }
    let steps: Vec<_> = table.steps.iter().map(|&spot| &chosen[ranges[spot].clone()]).collect();
    let owners = neighbours::choose(&steps);
    let runs = clues.chunk_by(PartialEq::eq).zip(owners);
    let certain = |owner: Option<JsFunctionId>| owner.filter(|owner| !doubted.contains(owner));
    runs.flat_map(|(run, owner)| std::iter::repeat_n(certain(owner), run.len())).collect()
}

/// Whether any row is not at one of the positions of `own`.
pub fn has_foreign_rows(
    catalogue: &Catalogue,
    own: JsFunctionId,
    mut clues: impl Iterator<Item = Clue>,
) -> bool {
    let mut last = None;
    clues.any(|clue| {
        last.replace(clue) != Some(clue)
            && !catalogue.holders(clue, own).any(|entry| entry.function == own)
    })
}

/// One distinct clue of a table.
struct Spot {
    holders: Range<usize>,
    /// How many of its holders are the table's own function or have been chosen.
    explanations: u32,
}

/// A function that may have been inlined.
struct Candidate {
    function: JsFunctionId,
    spots: Vec<usize>,
    /// How unlikely it is to show just these of its positions.
    cost: f32,
    is_chosen: bool,
}

struct Table {
    trust: Trust,
    spots: Vec<Spot>,
    holders: Vec<Entry>,
    /// The spot of each run of equal rows.
    steps: Vec<usize>,
    candidates: Vec<Candidate>,
    candidate_of: FxHashMap<JsFunctionId, usize>,
}

impl Table {
    fn new(catalogue: &Catalogue, own: JsFunctionId, clues: &[Clue], trust: Trust) -> Self {
        catalogue.listed.prefetch(clues.iter().map(|clue| clue.position));
        let mut spots = Vec::with_capacity(clues.len());
        let mut holders: Vec<Entry> = Vec::with_capacity(2 * clues.len());
        let mut spot_of = FxHashMap::with_capacity_and_hasher(clues.len(), Default::default());
        let mut add_spot = |clue| {
            let start = holders.len();
            holders.extend(catalogue.holders(clue, own));
            if holders.len() > HOLDERS_PER_TABLE {
                let own_entry = holders.drain(start..).find(|entry| entry.function == own);
                holders.extend(own_entry);
            }
            let is_own = holders[start..].iter().any(|entry| entry.function == own);
            spots.push(Spot { holders: start..holders.len(), explanations: is_own.into() });
            spots.len() - 1
        };
        let runs = clues.chunk_by(PartialEq::eq);
        let steps =
            runs.map(|run| *spot_of.entry(run[0]).or_insert_with(|| add_spot(run[0]))).collect();
        let candidate_of = FxHashMap::default();
        Self { trust, spots, holders, steps, candidates: Vec::new(), candidate_of }
    }

    fn candidate(&self, entry: &Entry) -> Option<&Candidate> {
        Some(&self.candidates[*self.candidate_of.get(&entry.function)?])
    }

    /// Every function that has a position which the table's own function lacks is a candidate.
    fn nominate(&mut self, catalogue: &Catalogue, own: JsFunctionId, table_at: NonZeroU64) {
        let unexplained = self.spots.iter().filter(|spot| spot.explanations == 0);
        for &Entry { function, .. } in unexplained.flat_map(|it| &self.holders[it.holders.clone()])
        {
            self.candidate_of.entry(function).or_insert_with(|| {
                let spots = Vec::new();
                self.candidates.push(Candidate { function, spots, cost: 0.0, is_chosen: false });
                self.candidates.len() - 1
            });
        }
        for (number, spot) in self.spots.iter().enumerate() {
            for entry in &self.holders[spot.holders.clone()] {
                if let Some(&candidate) = self.candidate_of.get(&entry.function) {
                    self.candidates[candidate].spots.push(number);
                }
            }
        }
        let own_script = catalogue.functions[own].script;
        let own_package = catalogue.packages[own_script];
        for candidate in &mut self.candidates {
            let function = &catalogue.functions[candidate.function];
            let warmth = match (function.first_optimised, function.first_baseline) {
                (Some(optimised), _) if optimised < table_at => HOT_BONUS,
                (_, Some(baseline)) if baseline > table_at => -COLD_PENALTY,
                _ => 0.0,
            };
            let nearness = match function.script {
                _ if catalogue.listed.is_empty() => 0.0,
                script if script == own_script => 2.0 * NEARNESS_BONUS,
                script if catalogue.packages[script] == own_package => NEARNESS_BONUS,
                _ => 0.0,
            };
            let cost = cost_of_subset(candidate.spots.len(), function.positions);
            candidate.cost = cost - warmth - nearness;
        }
    }

    /// What a candidate adds to those that are chosen.
    fn score(&self, candidate: &Candidate) -> f32 {
        match self.spots_that_need(candidate).count() {
            // Bonuses can outweigh its cost, but they are no reason to choose it.
            0 => 0.0,
            count => self.trust.0 * count as f32 - candidate.cost,
        }
    }

    fn spots_that_need(&self, candidate: &Candidate) -> impl Iterator<Item = &Spot> {
        let spots = candidate.spots.iter().map(|&spot| &self.spots[spot]);
        spots.filter(|spot| spot.explanations == u32::from(candidate.is_chosen))
    }

    /// Takes the best candidate while any adds something. Scores only fall, so one that is still
    /// the best when it has been scored again needs no comparison with the others.
    fn choose(&mut self) {
        let rounded = |score: f32| (score * 1024.0) as i64;
        let scores = self.candidates.iter().map(|candidate| rounded(self.score(candidate)));
        let mut queue: BinaryHeap<_> = scores.zip(0..).filter(|&(score, _)| score > 0).collect();
        while let Some((queued, number)) = queue.pop() {
            let score = rounded(self.score(&self.candidates[number]));
            if score == queued {
                self.candidates[number].is_chosen = true;
                for &spot in &self.candidates[number].spots {
                    self.spots[spot].explanations += 1;
                }
            } else if score > 0 {
                queue.push((score, number));
            }
        }
    }

    /// Later choices can account for the rows of an earlier one.
    fn drop_needless(&mut self) {
        for number in 0..self.candidates.len() {
            if self.candidates[number].is_chosen && self.score(&self.candidates[number]) <= 0.0 {
                self.candidates[number].is_chosen = false;
                for &spot in &self.candidates[number].spots {
                    self.spots[spot].explanations -= 1;
                }
            }
        }
    }

    /// The chosen functions for which another, or an unknown one, would do nearly as well.
    fn doubted(&self) -> FxHashSet<JsFunctionId> {
        let mut shared_spots = FxHashMap::<JsFunctionId, u32>::default();
        let is_doubted = |chosen: &&Candidate| {
            shared_spots.clear();
            for spot in self.spots_that_need(chosen) {
                let holders = self.holders[spot.holders.clone()].iter();
                for rival in holders.filter(|entry| entry.function != chosen.function) {
                    *shared_spots.entry(rival.function).or_default() += 1;
                }
            }
            let score = self.score(chosen);
            let odds = shared_spots.iter().map(|(rival, &count)| {
                let cost = self.candidates[self.candidate_of[rival]].cost;
                (self.trust.0 * count as f32 - cost - score).exp()
            });
            (-score).exp() + odds.sum::<f32>() > HIGHEST_DOUBT
        };
        let chosen = self.candidates.iter().filter(|candidate| candidate.is_chosen);
        chosen.filter(is_doubted).map(|candidate| candidate.function).collect()
    }
}

/// The cost of picking `shown` of `all` positions, if every count is as likely as any other.
fn cost_of_subset(shown: usize, all: u32) -> f32 {
    let all = shown.max(all as usize);
    let fewer = shown.min(all - shown);
    let subsets: f32 = (0..fewer).map(|n| ((all - n) as f32 / (n + 1) as f32).ln()).sum();
    subsets + (all as f32 + 1.0).ln()
}
