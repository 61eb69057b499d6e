//! Takes one compilation apart into the source functions that it holds.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use super::excerpt::{self, Excerpt, Run};
use super::sites::Site;
use crate::model::{FunctionId, Lines, Row, Target};
use crate::resolve::calls::{Call, Calls};
use crate::resolve::symbols::Symbols;

/// A node of the inline tree, as an index into [`Lines::inlined`]. The root is `None`.
pub type Node = Option<u32>;

pub struct Compilation<'a> {
    pub load: FunctionId,
    pub sites: &'a [Site],
    pub lines: Lines,
    name: Cow<'a, [u8]>,
    /// For each inlined call, the first node that is of the same function.
    firsts: Vec<Node>,
    /// The file of the root's own code.
    file: Option<u32>,
    /// The code of each function that was sampled here, by its first node. Empty if the code is
    /// not known.
    pub excerpts: BTreeMap<Node, Excerpt>,
    /// What that code calls, by rising target.
    calls: Vec<Call<'a>>,
}

impl<'a> Compilation<'a> {
    /// `sites` are all of one load, and `code` is its code if excerpts are wanted.
    pub fn new(
        sites: &'a [Site],
        code: Option<&[u8]>,
        symbols: &'a Symbols,
        calls: &'a Calls,
        target: Target,
    ) -> Self {
        let load = sites[0].load;
        let name = symbols.name(load);
        let lines = symbols.lines(load);
        let mut by_name = FxHashMap::default();
        by_name.insert(&name[..], None);
        let firsts = (lines.inlined.iter().zip(0..))
            .map(|(call, index)| *by_name.entry(&call.name[..]).or_insert(Some(index)))
            .collect();
        let file = lines.rows.iter().filter(|row| row.inlined.is_none()).find_map(|row| row.file);
        let mut compilation = Self {
            load,
            sites,
            lines,
            name,
            firsts,
            file,
            excerpts: BTreeMap::new(),
            calls: Vec::new(),
        };
        if let Some(code) = code {
            compilation.excerpts = compilation.cut(code, target);
            compilation.calls = calls.of(load).unwrap_or_default();
        }
        compilation
    }

    pub fn name_of(&self, node: Node) -> &[u8] {
        node.map_or(&self.name, |index| &self.lines.inlined[index as usize].name)
    }

    /// The first node that is of the same function.
    pub fn first_of(&self, node: Node) -> Node {
        self.firsts[node? as usize]
    }

    pub fn parent_of(&self, index: u32) -> Node {
        self.lines.inlined[index as usize].parent.filter(|&parent| parent < index)
    }

    /// The position that a frame of `node` shows. Where none is known, that is its function's file.
    pub fn position(
        &self,
        node: Node,
        file: Option<u32>,
        line: Option<NonZeroU32>,
    ) -> (Option<u32>, Option<NonZeroU32>) {
        match (file, node) {
            (Some(_), _) => (file, line),
            (None, Some(index)) => (self.lines.inlined[index as usize].file, None),
            (None, None) => (self.file, None),
        }
    }

    pub fn call_to(&self, target: i64) -> Option<&Call<'a>> {
        self.calls.get(self.calls.binary_search_by_key(&target, |call| call.target).ok()?)
    }

    pub fn row_at(&self, offset: u32) -> Row {
        let rows = &self.lines.rows;
        let before = &rows[..rows.partition_point(|row| row.offset <= offset)];
        before.last().copied().unwrap_or(excerpt::NO_ROW)
    }

    fn cut(&self, code: &[u8], target: Target) -> BTreeMap<Node, Excerpt> {
        let mut runs: BTreeMap<Node, Vec<Run>> = BTreeMap::new();
        for site in self.sites.iter().filter(|site| site.is_sampled) {
            runs.entry(self.first_of(self.row_at(site.offset).inlined)).or_default();
        }
        let size = code.len() as u32;
        let all_rows = self.rows_from_first_byte();
        let mut stretches = all_rows
            .chunk_by(|a, b| self.first_of(a.inlined) == self.first_of(b.inlined))
            .peekable();
        while let Some(rows) = stretches.next() {
            let end = stretches.peek().map_or(size, |next| next[0].offset);
            if let Some(own) = runs.get_mut(&self.first_of(rows[0].inlined)) {
                own.push(Run { bytes: rows[0].offset..end, rows });
            }
        }
        runs.into_iter().map(|(node, runs)| (node, Excerpt::new(code, &runs, target))).collect()
    }

    fn rows_from_first_byte(&self) -> Cow<'_, [Row]> {
        let rows = &self.lines.rows[..];
        if rows.first().is_some_and(|row| row.offset == 0) {
            return Cow::Borrowed(rows);
        }
        Cow::Owned([&[excerpt::NO_ROW], rows].concat())
    }
}
