//! Which of V8's quirks a dump has.

use std::cmp::Ordering;

use super::catalogue::RowPosition;
use super::{Compilation, JavaScript, position_of};
use crate::read::jit_file::Fault;
use crate::resolve::symbols::file_names::NamedPaths;
use crate::runtime::v8::Tier;

/// So many tables with several files are evidence enough of whether those lag.
const TABLES_TO_ASK: usize = 64;

#[derive(Default)]
pub struct Dialect {
    /// Whether the rows of baseline code have offsets into the bytecode for addresses.
    pub has_bytecode_offsets: bool,
    pub maglev_follows_inlining: bool,
    pub files: Files,
}

/// Whose file a row of optimised code names.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Files {
    /// The compiled function's. A dump in which nothing was inlined across files looks the same.
    #[default]
    Outer,
    Own,
    OfRowBefore,
    /// The evidence does not tell these two apart.
    OwnOrOfRowBefore,
}

impl Dialect {
    pub(super) fn of(
        javascript: &JavaScript,
        compilations: &[Compilation],
        scripts: &NamedPaths,
    ) -> Self {
        // Machine code is at least four times the size of its bytecode, and a true last row is
        // near its end.
        let baseline = compilations.iter().filter(|it| it.code.tier == Tier::Baseline);
        let lean = |it: &Compilation| 2 * it.extent.clamp(0, it.size.into()) - i64::from(it.size);
        let has_bytecode_offsets = baseline.map(lean).sum::<i64>() < 0;

        let mixed =
            compilations.iter().filter(|it| it.code.tier.is_optimised() && it.has_several_files);
        let mixed: Vec<_> = mixed.collect();
        let votes_for_lag = || -> i64 {
            mixed.iter().take(TABLES_TO_ASK).map(|it| votes_for_lag(javascript, it, scripts)).sum()
        };
        let files = match votes_for_lag().cmp(&0) {
            _ if mixed.is_empty() => Files::Outer,
            Ordering::Less => Files::Own,
            Ordering::Greater => Files::OfRowBefore,
            // A table's size is reckoned from the true files, so only the lag makes it false.
            Ordering::Equal if javascript.file.faults.has(Fault::TableSize) => Files::OfRowBefore,
            Ordering::Equal => Files::OwnOrOfRowBefore,
        };
        let maglev_follows_inlining = mixed.iter().any(|it| it.code.tier == Tier::Maglev);
        Self { has_bytecode_offsets, maglev_follows_inlining, files }
    }
}

/// Looks at each row before a change of file: is its position in the old file or in the new one?
fn votes_for_lag(javascript: &JavaScript, compilation: &Compilation, scripts: &NamedPaths) -> i64 {
    let rows = javascript.rows(compilation.table);
    let written = javascript.written_scripts(&rows, scripts);
    let vote = |(row, pair): (_, &[_])| {
        let position = position_of(row).filter(|_| pair[0] != pair[1])?;
        let is_in = |script: Option<_>| {
            let mut candidates = javascript
                .catalogue
                .candidates(RowPosition { position, script }, compilation.code.function);
            i64::from(script.is_some() && candidates.next().is_some())
        };
        Some(is_in(pair[1]) - is_in(pair[0]))
    };
    rows.iter().zip(written.windows(2)).filter_map(vote).sum()
}
