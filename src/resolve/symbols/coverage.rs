//! Tells how well the position of a sampled address is known.

use std::ops::Range;
use std::sync::OnceLock;

use index_vec::IndexVec;

use super::Symbols;
use crate::model::FunctionId;

#[derive(Clone, Copy)]
pub enum Coverage {
    Line,
    /// Only where its function starts.
    #[expect(dead_code, reason = "no runtime's rows are read so yet")]
    FirstLine,
    None,
}

pub struct LineCoverage<'run> {
    symbols: &'run Symbols<'run>,
    /// The offsets in each sampled function that have no line.
    gaps: IndexVec<FunctionId, OnceLock<Box<[Range<u32>]>>>,
}

impl<'run> LineCoverage<'run> {
    pub fn new(symbols: &'run Symbols) -> Self {
        Self { symbols, gaps: symbols.sources.functions.iter().map(|_| OnceLock::new()).collect() }
    }

    pub fn coverage(&self, id: FunctionId, address: u64) -> Coverage {
        let function = &self.symbols.sources.functions[id];
        let find_gaps = || {
            let rows = self.symbols.lines(id).rows;
            let ends = rows.iter().map(|row| row.offset).chain([function.size]);
            let starts =
                [(0, None)].into_iter().chain(rows.iter().map(|row| (row.offset, row.line)));
            let gaps =
                starts.zip(ends).filter(|&((start, line), end)| line.is_none() && start < end);
            gaps.map(|((start, _), end)| start..end).collect()
        };
        let gaps = self.gaps[id].get_or_init(find_gaps);
        let offset = (address - function.start) as u32;
        let next_gap = gaps.get(gaps.partition_point(|gap| gap.end <= offset));
        if next_gap.is_some_and(|gap| gap.contains(&offset)) {
            Coverage::None
        } else {
            Coverage::Line
        }
    }
}
