//! Decides between functions that share a line and column, by the rows around it.
//!
//! Code tends to stay in one function and to go forward in its bytecode. This is the
//! forward-backward algorithm over that model.

use super::index::{Entry, JsFunctionId};

/// A row that more functions than this can claim is given to none.
const MOST_RIVALS: usize = 4;
/// How likely a row's function must be.
const CONFIDENCE: f32 = 0.8;

/// How many positions further on in a function the next row usually is, at most.
const SHORT_STEP: u32 = 4;
/// The weights of a jump within a function and of a change of function, where a short step has 1.
const JUMP: f32 = 0.2;
const CHANGE: f32 = 0.08;

type Weights = [f32; MOST_RIVALS];

/// Picks one of the entries of each step, if one is much the likeliest.
pub fn choose(steps: &[&[Entry]]) -> Vec<Option<JsFunctionId>> {
    if steps.iter().all(|rivals| rivals.len() <= 1) {
        return steps.iter().map(|rivals| Some(rivals.first()?.function)).collect();
    }
    let from_before = sweep(steps.iter().copied(), weight);
    let from_after = sweep(steps.iter().rev().copied(), |later, earlier| weight(earlier, later));
    let both = from_before.iter().zip(from_after.iter().rev());
    let pick = |(rivals, (before, after)): (&&[Entry], (&Weights, &Weights))| {
        let weights = || before.iter().zip(after).map(|(before, after)| before * after);
        let total: f32 = weights().sum();
        let likeliest = weights().position(|weight| weight > CONFIDENCE * total)?;
        Some(rivals[likeliest].function)
    };
    steps.iter().zip(both).map(pick).collect()
}

fn weight(earlier: &Entry, later: &Entry) -> f32 {
    match later.rank.checked_sub(earlier.rank) {
        _ if earlier.function != later.function => CHANGE,
        Some(1..=SHORT_STEP) => 1.0,
        _ => JUMP,
    }
}

/// How likely each entry of each step is, given the steps so far.
fn sweep<'a>(
    steps: impl Iterator<Item = &'a [Entry]>,
    weight: impl Fn(&Entry, &Entry) -> f32,
) -> Vec<Weights> {
    let mut last_rivals: &[Entry] = &[];
    let mut last_weights = Weights::default();
    let step = |rivals: &'a [Entry]| {
        let rivals = if rivals.len() > MOST_RIVALS { &[] } else { rivals };
        let mut weights = Weights::default();
        for (rival, slot) in rivals.iter().zip(&mut weights) {
            let ways = last_rivals.iter().zip(last_weights);
            let reached = ways.map(|(last, likelihood)| likelihood * weight(last, rival));
            *slot = if last_rivals.is_empty() { 1.0 } else { reached.sum() };
        }
        let total: f32 = weights.iter().sum();
        weights[..rivals.len()].iter_mut().for_each(|weight| *weight /= total);
        last_rivals = rivals;
        last_weights = weights;
        weights
    };
    steps.map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::super::index::Position;
    use super::*;

    /// Each step lists its functions, with the rank that its position has in each.
    fn chosen(steps: &[&[(usize, u32)]]) -> Vec<Option<usize>> {
        let entry = |&(function, rank): &(usize, u32)| Entry {
            position: Position::default(),
            function: function.into(),
            rank,
        };
        let steps: Vec<Vec<_>> =
            steps.iter().map(|step| step.iter().map(entry).collect()).collect();
        let steps: Vec<_> = steps.iter().map(Vec::as_slice).collect();
        choose(&steps).into_iter().map(|function| Some(function?.index())).collect()
    }

    #[test]
    fn a_row_between_two_of_one_function_is_that_functions() {
        assert_eq!(chosen(&[&[(1, 1)], &[(0, 7), (1, 2)], &[(1, 3)]]), [Some(1); 3]);
    }

    #[test]
    fn a_row_that_continues_one_function_and_leads_into_another_is_neithers() {
        assert_eq!(chosen(&[&[(0, 6)], &[(0, 7), (1, 2)], &[(1, 3)]]), [Some(0), None, Some(1)]);
    }

    #[test]
    fn rows_of_no_function_are_no_evidence() {
        assert_eq!(chosen(&[&[], &[(0, 7), (1, 2)], &[], &[(1, 3)]]), [None, None, None, Some(1)]);
    }
}
