//! Finds the function that each row of optimised code is from.
//!
//! Many functions can have a row's line and column, so a table is explained as a whole: by its own
//! function and the few others that account best for the remaining rows. Scores are natural
//! logarithms of odds.

use std::collections::BinaryHeap;
use std::num::NonZeroU64;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::catalogue::{Catalogue, RowPosition};
use super::index::{Entry, JsFunctionId};

/// How much likelier a row is to be from a function that has its position than from an unknown one.
#[derive(Clone, Copy)]
pub struct LogOdds(f32);

impl LogOdds {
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
const HIGHEST_RIVAL_ODDS: f32 = 0.15;
/// Bounds the memory for one table. Real ones stay far below.
const ENTRIES_PER_TABLE: usize = 1 << 20;

/// The function of each row, where it is unambiguous. The rows are, in order, those of the table
/// at that offset in the dump.
pub fn attribute(
    catalogue: &Catalogue,
    own: JsFunctionId,
    table_at: NonZeroU64,
    row_positions: &[RowPosition],
    evidence: LogOdds,
) -> Vec<Option<JsFunctionId>> {
    let mut table = Table::new(catalogue, own, row_positions, evidence);
    if table.rows.iter().all(|row| row.explanations > 0) {
        return vec![Some(own); row_positions.len()];
    }
    table.nominate(catalogue, own, table_at);
    table.choose();
    let ambiguous = table.ambiguous();
    let mut owners = Vec::with_capacity(row_positions.len());
    for (run, &row) in row_positions.chunk_by(PartialEq::eq).zip(&table.steps) {
        let owner = table.only_owner(row, own).filter(|owner| !ambiguous.contains(owner));
        owners.extend(std::iter::repeat_n(owner, run.len()));
    }
    owners
}

/// Whether any row is not at one of the positions of `own`.
pub fn has_foreign_rows(
    catalogue: &Catalogue,
    own: JsFunctionId,
    mut row_positions: impl Iterator<Item = RowPosition>,
) -> bool {
    let mut last = None;
    row_positions.any(|row_position| {
        last.replace(row_position) != Some(row_position)
            && !catalogue.candidates(row_position, own).any(|entry| entry.function == own)
    })
}

/// One distinct row position of a table.
struct DistinctRow {
    entries: Range<usize>,
    /// How many of the functions that have it are the table's own function or have been chosen.
    explanations: u32,
}

/// A function that may have been inlined.
struct Candidate {
    function: JsFunctionId,
    rows: Vec<usize>,
    /// How unlikely it is to show just these of its positions.
    cost: f32,
    is_chosen: bool,
}

struct Table {
    evidence: LogOdds,
    rows: Vec<DistinctRow>,
    entries: Vec<Entry>,
    /// The row of each run of equal rows.
    steps: Vec<usize>,
    candidates: Vec<Candidate>,
    candidate_of: FxHashMap<JsFunctionId, usize>,
}

impl Table {
    fn new(
        catalogue: &Catalogue,
        own: JsFunctionId,
        row_positions: &[RowPosition],
        evidence: LogOdds,
    ) -> Self {
        catalogue.listed.prefetch(row_positions.iter().map(|row_position| row_position.position));
        let mut rows = Vec::with_capacity(row_positions.len());
        let mut entries: Vec<Entry> = Vec::with_capacity(2 * row_positions.len());
        let mut row_of =
            FxHashMap::with_capacity_and_hasher(row_positions.len(), Default::default());
        let mut add_row = |row_position| {
            let start = entries.len();
            entries.extend(catalogue.candidates(row_position, own));
            if entries.len() > ENTRIES_PER_TABLE {
                let own_entry = entries.drain(start..).find(|entry| entry.function == own);
                entries.extend(own_entry);
            }
            let is_own = entries[start..].iter().any(|entry| entry.function == own);
            rows.push(DistinctRow { entries: start..entries.len(), explanations: is_own.into() });
            rows.len() - 1
        };
        let runs = row_positions.chunk_by(PartialEq::eq);
        let steps =
            runs.map(|run| *row_of.entry(run[0]).or_insert_with(|| add_row(run[0]))).collect();
        let candidate_of = FxHashMap::default();
        Self { evidence, rows, entries, steps, candidates: Vec::new(), candidate_of }
    }

    fn is_chosen(&self, function: JsFunctionId) -> bool {
        self.candidate_of.get(&function).is_some_and(|&number| self.candidates[number].is_chosen)
    }

    /// The one function that has the position of `row`, among `own` and those that were chosen.
    fn only_owner(&self, row: usize, own: JsFunctionId) -> Option<JsFunctionId> {
        let all = self.entries[self.rows[row].entries.clone()].iter().map(|entry| entry.function);
        let mut owners = all.filter(|&function| function == own || self.is_chosen(function));
        match (owners.next(), owners.next()) {
            (only, None) => only,
            _ => None,
        }
    }

    /// Every function that has a position which the table's own function lacks is a candidate.
    fn nominate(&mut self, catalogue: &Catalogue, own: JsFunctionId, table_at: NonZeroU64) {
        let unexplained = self.rows.iter().filter(|row| row.explanations == 0);
        for &Entry { function, .. } in unexplained.flat_map(|it| &self.entries[it.entries.clone()])
        {
            self.candidate_of.entry(function).or_insert_with(|| {
                let rows = Vec::new();
                self.candidates.push(Candidate { function, rows, cost: 0.0, is_chosen: false });
                self.candidates.len() - 1
            });
        }
        for (number, row) in self.rows.iter().enumerate() {
            for entry in &self.entries[row.entries.clone()] {
                if let Some(&candidate) = self.candidate_of.get(&entry.function) {
                    self.candidates[candidate].rows.push(number);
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
            let is_in_package = catalogue.packages[function.script] == own_package;
            let nearness = if catalogue.listed.is_empty() || !is_in_package {
                0.0
            } else if function.script == own_script {
                2.0 * NEARNESS_BONUS
            } else {
                NEARNESS_BONUS
            };
            let cost = cost_of_subset(candidate.rows.len(), function.positions);
            candidate.cost = cost - warmth - nearness;
        }
    }

    /// What a candidate adds to those that are chosen.
    fn score(&self, candidate: &Candidate) -> f32 {
        match self.rows_that_need(candidate).count() {
            // Bonuses can outweigh its cost, but they are no reason to choose it.
            0 => 0.0,
            count => self.evidence.0 * count as f32 - candidate.cost,
        }
    }

    fn rows_that_need(&self, candidate: &Candidate) -> impl Iterator<Item = &DistinctRow> {
        let rows = candidate.rows.iter().map(|&row| &self.rows[row]);
        rows.filter(|row| row.explanations == u32::from(candidate.is_chosen))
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
                for &row in &self.candidates[number].rows {
                    self.rows[row].explanations += 1;
                }
            } else if score > 0 {
                queue.push((score, number));
            }
        }
    }

    /// The chosen functions for which another, or an unknown one, would do nearly as well.
    fn ambiguous(&self) -> FxHashSet<JsFunctionId> {
        let mut shared_rows = FxHashMap::<JsFunctionId, u32>::default();
        let is_ambiguous = |chosen: &&Candidate| {
            shared_rows.clear();
            for row in self.rows_that_need(chosen) {
                let entries = self.entries[row.entries.clone()].iter();
                for rival in entries.filter(|entry| entry.function != chosen.function) {
                    *shared_rows.entry(rival.function).or_default() += 1;
                }
            }
            let score = self.score(chosen);
            let odds = shared_rows.iter().map(|(rival, &count)| {
                let cost = self.candidates[self.candidate_of[rival]].cost;
                (self.evidence.0 * count as f32 - cost - score).exp()
            });
            (-score).exp() + odds.sum::<f32>() > HIGHEST_RIVAL_ODDS
        };
        let chosen = self.candidates.iter().filter(|candidate| candidate.is_chosen);
        chosen.filter(is_ambiguous).map(|candidate| candidate.function).collect()
    }
}

/// The cost of picking `shown` of `all` positions, if every count is as likely as any other.
fn cost_of_subset(shown: usize, all: u32) -> f32 {
    let all = shown.max(all as usize);
    let fewer = shown.min(all - shown);
    let subsets: f32 = (0..fewer).map(|n| ((all - n) as f32 / (n + 1) as f32).ln()).sum();
    subsets + (all as f32 + 1.0).ln()
}
