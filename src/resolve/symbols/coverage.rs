//! Tells how well the position of a sampled address is known.

use std::sync::OnceLock;

use index_vec::IndexVec;

use super::Symbols;
use super::positions::Span;
use crate::model::FunctionId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Line,
    /// Only where its function starts.
    FirstLine,
    None,
}

/// The offsets in a function at which the coverage changes.
type Changes = Box<[(u32, Coverage)]>;

pub struct LineCoverage<'run> {
    symbols: &'run Symbols<'run>,
    /// Filled for the sampled functions.
    changes: IndexVec<FunctionId, OnceLock<Changes>>,
}

impl<'run> LineCoverage<'run> {
    pub fn new(symbols: &'run Symbols) -> Self {
        let changes = symbols.jit_code.functions.iter().map(|_| OnceLock::new()).collect();
        Self { symbols, changes }
    }

    pub fn coverage(&self, id: FunctionId, address: u64) -> Coverage {
        let best = self.symbols.coverage(id);
        if best != Coverage::Line {
            return best;
        }
        let changes = self.changes[id].get_or_init(|| self.find_changes(id));
        let offset = (address - self.symbols.jit_code.functions[id].start) as u32;
        let so_far = &changes[..changes.partition_point(|&(start, _)| start <= offset)];
        so_far.last().map_or(Coverage::None, |&(_, coverage)| coverage)
    }

    fn find_changes(&self, id: FunctionId) -> Changes {
        let of_span = |span: &Span| match span.row.line {
            None => Coverage::None,
            Some(_) if span.is_first_line => Coverage::FirstLine,
            Some(_) => Coverage::Line,
        };
        let function = &self.symbols.jit_code.functions[id];
        let spans = self.symbols.of_file(id).positions(function).spans;
        let runs = spans.chunk_by(|one, next| of_span(one) == of_span(next));
        runs.map(|run| (run[0].row.offset, of_span(&run[0]))).collect()
    }
}
