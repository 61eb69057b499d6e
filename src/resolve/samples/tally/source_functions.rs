//! The source functions and the line at an instruction, decoded once for each sampled compilation.

use std::num::NonZeroU32;
use std::sync::{Mutex, OnceLock, PoisonError};

use index_vec::{IndexVec, define_index_type};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::Site;
use crate::model::FunctionId;
use crate::resolve::symbols::{Positions, Span, StableNames, Symbols, path_text};

define_index_type! {
    /// Which function gets which number is chance, so no order may depend on it.
    pub struct SourceId = u32;
}

pub struct SourceFunctions<'run> {
    symbols: &'run Symbols<'run>,
    names: &'run StableNames,
    decoded: IndexVec<FunctionId, OnceLock<Box<Decoded<'run>>>>,
    /// Each one's name and file.
    found: Mutex<IndexMap<String, Option<String>, FxBuildHasher>>,
}

struct Decoded<'run> {
    positions: Positions<'run>,
    compiled: SourceId,
    /// For each node of the inline tree.
    inlined: Vec<OnceLock<SourceId>>,
}

/// What is known of an instruction.
pub struct Place {
    /// The innermost.
    pub function: SourceId,
    pub line: Option<(String, NonZeroU32)>,
    /// Whether only the first line of its function is known, which `line` then is not.
    pub has_first_line: bool,
}

impl<'run> SourceFunctions<'run> {
    pub fn new(symbols: &'run Symbols, names: &'run StableNames) -> Self {
        let decoded = symbols.jit_code.functions.iter().map(|_| OnceLock::new()).collect();
        Self { symbols, names, decoded, found: Mutex::default() }
    }

    pub fn compiled(&self, id: FunctionId) -> SourceId {
        self.decoded(id).compiled
    }

    /// The functions that are inlined at a site, the innermost first.
    pub fn inlined_at(&self, (id, offset): Site) -> impl Iterator<Item = SourceId> {
        let decoded = self.decoded(id);
        let Positions { files, inlined, .. } = &decoded.positions;
        let innermost = decoded.span_at(offset).and_then(|span| span.row.inlined);
        let nodes = std::iter::successors(innermost, |&node| inlined[node as usize].parent);
        nodes.map(move |node| {
            *decoded.inlined[node as usize].get_or_init(|| {
                let call = &inlined[node as usize];
                let file = call.file.map(|file| path_text(&files[file as usize]));
                self.enter(self.names.of_callee(self.symbols, id, &call.callee), file)
            })
        })
    }

    pub fn place(&self, (id, offset): Site) -> Place {
        let decoded = self.decoded(id);
        let function = self.inlined_at((id, offset)).next().unwrap_or(decoded.compiled);
        let mut place = Place { function, line: None, has_first_line: false };
        if let Some(span) = decoded.span_at(offset)
            && let Some((file, line)) = span.row.file.zip(span.row.line)
        {
            if span.is_first_line {
                place.has_first_line = true;
            } else {
                place.line = Some((path_text(&decoded.positions.files[file as usize]), line));
            }
        }
        place
    }

    /// The name and the file of each.
    pub fn into_names(self) -> IndexVec<SourceId, (String, Option<String>)> {
        self.found.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().collect()
    }

    fn decoded(&self, id: FunctionId) -> &Decoded<'run> {
        self.decoded[id].get_or_init(|| {
            let symbols = self.symbols;
            let positions = symbols.positions(id);
            let compiled = self.enter(self.names.of_function(symbols, id), symbols.source_file(id));
            let inlined = positions.inlined.iter().map(|_| OnceLock::new()).collect();
            Box::new(Decoded { positions, compiled, inlined })
        })
    }

    fn enter(&self, name: String, file: Option<String>) -> SourceId {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = found.entry(name);
        let id = SourceId::new(entry.index());
        // Not every compilation tells the file, and the choice must not depend on their order.
        let known = entry.or_default();
        *known = known.take().max(file);
        id
    }
}

impl Decoded<'_> {
    fn span_at(&self, offset: u32) -> Option<&Span> {
        let spans = &self.positions.spans;
        spans[..spans.partition_point(|span| span.row.offset <= offset)].last()
    }
}
