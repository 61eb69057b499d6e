//! The positions in the inline trees that our JVM agent writes. Any other JIT may write them too.

use std::borrow::Cow;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::OnceLock;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::Coverage;
use super::decoder::Decoder;
use super::positions::{Callee, InlinedCall, Positions, Span};
use super::table::{Summary, Tables};
use crate::format::jitdump::{InlineTree, Siblings, TreeError};
use crate::model::{CallSite, Function, Row};
use crate::read::jit_file::{Fault, JitFile};

pub struct InlineTrees<'run> {
    file: &'run JitFile,
    /// The offsets of the line records.
    tables: Vec<NonZeroU64>,
    /// By name. `None` where classes of one name disagree.
    siblings: OnceLock<FxHashMap<&'run [u8], Option<Siblings>>>,
}

impl<'run> InlineTrees<'run> {
    pub fn new(file: &'run JitFile, functions: &[Function]) -> Self {
        let tables = functions.iter().filter_map(|function| function.lines_at).collect();
        Self { file, tables, siblings: OnceLock::new() }
    }

    fn find_siblings(&self) -> FxHashMap<&'run [u8], Option<Siblings>> {
        let mut siblings = FxHashMap::default();
        let trees = self.tables.iter().filter_map(|&table| self.file.inline_tree(table)?.ok());
        for method in trees.flat_map(|tree| tree.methods) {
            let known = siblings.entry(method.name).or_insert(Some(method.siblings));
            if *known != Some(method.siblings) {
                *known = None;
            }
        }
        siblings
    }
}

impl Decoder for InlineTrees<'_> {
    fn positions<'a>(&'a self, _: &'a Tables, function: &Function) -> Option<Positions<'a>> {
        let tree = self.file.inline_tree(function.lines_at?)?.ok()?;
        if tree.is_safepoints_only {
            return Some(Positions::default());
        }
        Some(positions_of(&tree).tidy(function.size))
    }

    fn check(
        &self,
        _: &Tables,
        function: &Function,
        table: Option<(NonZeroU64, &Summary)>,
        report: &mut dyn FnMut(Fault),
    ) -> Option<Coverage> {
        let tree =
            self.file.inline_tree(table?.0)?.map_err(|error| report(fault_of(error))).ok()?;
        if tree.is_safepoints_only {
            report(Fault::SafepointsOnly);
            return Some(Coverage::None);
        }
        if tree.rows().any(|row| row.offset >= function.size) {
            report(Fault::RowOutside);
        }
        let has_file = |method: u32| !tree.methods[method as usize].file.is_empty();
        let methods = methods_of_frames(&tree);
        let has_line = tree.rows().any(|row| {
            row.offset < function.size && row.line > 0 && has_file(methods[row.frame as usize])
        });
        Some(if has_line { Coverage::Line } else { Coverage::None })
    }

    fn siblings(&self, name: &[u8]) -> Option<Siblings> {
        *self.siblings.get_or_init(|| self.find_siblings()).get(name)?
    }
}

fn fault_of(error: TreeError) -> Fault {
    match error {
        TreeError::Version => Fault::TreeVersion,
        TreeError::Malformed => Fault::TreeUnreadable,
        TreeError::OverLimit => Fault::TreeOverLimit,
    }
}

fn methods_of_frames(tree: &InlineTree) -> Vec<u32> {
    [0].into_iter().chain(tree.calls().map(|call| call.method)).collect()
}

fn positions_of<'run>(tree: &InlineTree<'run>) -> Positions<'run> {
    let mut files = IndexSet::new();
    let mut file_of_method = Vec::with_capacity(tree.methods.len());
    for method in &tree.methods {
        file_of_method
            .push((!method.file.is_empty()).then(|| files.insert_full(method.file).0 as u32));
    }
    let mut file_of_frame = vec![file_of_method[0]];
    let mut inlined = Vec::with_capacity(tree.calls().len());
    for call in tree.calls() {
        let method = &tree.methods[call.method as usize];
        let file = file_of_method[call.method as usize];
        let caller_file = file_of_frame[call.parent as usize];
        file_of_frame.push(file);
        inlined.push(InlinedCall {
            callee: Callee::Symbol { name: method.name.into(), line: line_in(file, method.line) },
            file,
            parent: call.parent.checked_sub(1),
            call: CallSite {
                file: caller_file,
                line: line_in(caller_file, call.line),
                column: None,
            },
        });
    }
    let spans = tree.rows().map(|row| {
        let line = line_in(file_of_frame[row.frame as usize], row.line);
        let file = line.and(file_of_frame[row.frame as usize]);
        let inlined = row.frame.checked_sub(1);
        Span {
            row: Row { offset: row.offset, file, line, column: None, inlined },
            is_first_line: false,
        }
    });
    Positions {
        spans: spans.collect(),
        inlined,
        files: files.into_iter().map(Cow::Borrowed).collect(),
    }
}

/// A line means nothing without its file.
fn line_in(file: Option<u32>, line: u32) -> Option<NonZeroU32> {
    file.and(NonZeroU32::new(line))
}
