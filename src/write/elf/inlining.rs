//! The addresses of each inlined call, which in DWARF include those of all the calls inside it.

use std::iter::successors;
use std::ops::Range;

use crate::model::{CallSite, Lines};

/// Every reader recurses on the depth, as the writer does. HotSpot, which goes deepest, stops near 100.
const MOST_DEPTH: u32 = 256;
/// A row can start a range at every level. Real ones start two or three on average.
const MOST_RANGES_PER_ROW: usize = 32;

/// The inline tree of one compiled function, as it is written. Calls are given by their index.
#[derive(Default)]
pub struct InlineTree {
    /// One for each of the function's `lines.inlined`.
    pub calls: Vec<InlinedCall>,
    /// The first call with code that lies in the compiled function itself.
    pub first_call: Option<usize>,
    /// Offsets in the compiled function, each with the index of its call's next range.
    ranges: Vec<(Range<u32>, Option<usize>)>,
}

#[derive(Default)]
pub struct InlinedCall {
    /// An earlier call, unless it lies in the compiled function itself.
    pub parent: Option<usize>,
    /// These two lead only to calls that have code.
    pub first_child: Option<usize>,
    pub next_sibling: Option<usize>,
    pub site: CallSite,
    first_range: Option<usize>,
    last_range: Option<usize>,
    /// The first byte that is not of a call inside it.
    first_own_byte: Option<u32>,
    depth: u32,
}

impl InlineTree {
    /// Makes this the tree of a function of `size` bytes.
    ///
    /// A tree beyond the limits loses middle frames, and the lines of the calls that skip them. Every
    /// byte keeps its innermost function.
    pub fn fill(&mut self, lines: &Lines, size: u32) {
        self.nest(lines, MOST_DEPTH);
        if !self.calls.is_empty() && !self.add_ranges(lines, size) {
            self.nest(lines, 1);
            self.add_ranges(lines, size);
        }
        self.first_call = None;
        for index in (0..self.calls.len()).rev() {
            if self.has_code(index) {
                let first = match self.calls[index].parent {
                    Some(parent) => &mut self.calls[parent].first_child,
                    None => &mut self.first_call,
                };
                self.calls[index].next_sibling = first.replace(index);
            }
        }
    }

    pub fn has_code(&self, call: usize) -> bool {
        self.calls[call].first_range.is_some()
    }

    /// They rise.
    pub fn ranges(&self, call: usize) -> impl Iterator<Item = &Range<u32>> {
        let indexes = successors(self.calls[call].first_range, |&index| self.ranges[index].1);
        indexes.map(|index| &self.ranges[index].0)
    }

    /// The offset at which a call that has code is entered.
    pub fn entry(&self, call: usize) -> u32 {
        let first = self.ranges(call).next().map_or(0, |range| range.start);
        self.calls[call].first_own_byte.unwrap_or(first)
    }

    fn nest(&mut self, lines: &Lines, most_depth: u32) {
        self.calls.clear();
        self.ranges.clear();
        for inlined in &lines.inlined {
            let parent = inlined.parent.map(|index| index as usize);
            let (parent, site, depth) = match parent.map(|index| self.calls.get(index)) {
                None => (None, inlined.call, 1),
                Some(Some(caller)) if caller.depth < most_depth => {
                    (parent, inlined.call, caller.depth + 1)
                }
                Some(Some(caller)) => (caller.parent, CallSite::default(), caller.depth),
                Some(None) => (None, CallSite::default(), 1),
            };
            self.calls.push(InlinedCall { parent, site, depth, ..InlinedCall::default() });
        }
    }

    /// Returns whether the ranges are few enough.
    fn add_ranges(&mut self, lines: &Lines, size: u32) -> bool {
        let Self { calls, ranges, .. } = self;
        let most = lines.rows.len() * MOST_RANGES_PER_ROW + calls.len();
        let mut runs = lines.rows.chunk_by(|a, b| a.inlined == b.inlined).peekable();
        while let Some(run) = runs.next() {
            let start = run[0].offset;
            let end = runs.peek().map_or(size, |next| next[0].offset);
            let mut next = run[0].inlined.map(|index| index as usize);
            if let Some(innermost) = next.and_then(|index| calls.get_mut(index)) {
                innermost.first_own_byte.get_or_insert(start);
            }
            while let Some(call) = next.and_then(|index| calls.get_mut(index)) {
                call.add_range(start..end, ranges);
                next = call.parent;
            }
            if ranges.len() > most {
                return false;
            }
        }
        true
    }
}

impl InlinedCall {
    fn add_range(&mut self, range: Range<u32>, all: &mut Vec<(Range<u32>, Option<usize>)>) {
        let new = Some(all.len());
        match self.last_range.map(|index| &mut all[index]) {
            Some((last, _)) if last.end == range.start => {
                last.end = range.end;
                return;
            }
            Some((_, next)) => *next = new,
            None => self.first_range = new,
        }
        self.last_range = new;
        all.push((range, None));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::num::NonZeroU32;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::{Inlined, Row, Target};
    use crate::util::Endian;
    use crate::write::elf::{Contents, ElfFile, Kind, Member, first_offset};

    const ADDRESS: u64 = 0x7f00_0000_1234;
    const OWN_LINE: u32 = 7;

    /// Node N is the function `fN` in `/N.js`, called from line 100 + N. Each row has one byte.
    fn tree(parents: &[Option<u32>], innermost: &[Option<u32>]) -> Lines {
        let file_of = |node: Option<u32>| Some(node.map_or(0, |node| node + 1));
        let inlined = (0..).zip(parents).map(|(node, &parent)| Inlined {
            name: format!("f{node}").into(),
            file: file_of(Some(node)),
            line: NonZeroU32::new(1),
            parent,
            call: CallSite {
                file: file_of(parent),
                line: NonZeroU32::new(100 + node),
                column: NonZeroU32::new(5),
            },
        });
        let rows = (0..).zip(innermost).map(|(offset, &inlined)| Row {
            offset,
            file: file_of(inlined),
            line: NonZeroU32::new(OWN_LINE),
            column: None,
            inlined,
        });
        let files = (0..parents.len()).map(|node| format!("/{node}.js").into());
        Lines {
            files: [b"/outer.js".into()].into_iter().chain(files).collect(),
            rows: rows.collect(),
            inlined: inlined.collect(),
        }
    }

    fn chain(depth: u32) -> Vec<Option<u32>> {
        (0..depth).map(|node| node.checked_sub(1)).collect()
    }

    /// The frames that an independent reader finds at each byte, innermost first.
    fn read_back(lines: &Lines) -> Vec<Vec<String>> {
        let code = vec![0x90; lines.rows.len()];
        let members = [Member {
            offset: first_offset(true),
            address: ADDRESS,
            size: code.len() as u32,
            name: b"outer".into(),
            code: Some(&code),
            is_thumb: false,
            generation: 0,
            has_lines: true,
            unwind_entries: Vec::new(),
            calls: None,
        }];
        let target = Target { machine: 62, is_64: true, endian: Endian::Little };
        let lines_of = &|_| lines.clone();
        let contents = Contents { target, members: &members, lines_of, neighbours: &[] };
        let built = ElfFile::build(&Kind::Single { number: 0 }, &contents).unwrap();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut bytes = Vec::new();
        built.write_to(&mut bytes).unwrap();
        file.write_all(&bytes).unwrap();

        let reader = addr2line::Loader::new(file.path()).unwrap();
        let frames_at = |offset| {
            let mut frames = reader.find_frames(ADDRESS + offset).unwrap();
            let mut found = Vec::new();
            while let Some(frame) = frames.next().unwrap() {
                let position = frame.location.unwrap();
                let name = frame.function.unwrap().raw_name().unwrap().into_owned();
                let line = position.line.unwrap_or(0);
                found.push(format!("{name} {}:{line}", position.file.unwrap()));
            }
            found
        };
        (0..code.len() as u64).map(frames_at).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_byte_has_its_whole_chain_with_the_line_of_each_call(
            picks in prop::collection::vec(0..1000_u32, 1..12),
            rows in prop::collection::vec(0..1000_u32, 1..30),
        ) {
            let among = |pick: u32, nodes: u32| (pick % (nodes + 1)).checked_sub(1);
            let parents: Vec<_> = (0..).zip(&picks).map(|(node, &it)| among(it, node)).collect();
            let mut innermost = vec![None];
            innermost.extend(rows.iter().map(|&pick| among(pick, picks.len() as u32)));
            for (found, mut next) in read_back(&tree(&parents, &innermost)).iter().zip(innermost) {
                let mut expected = Vec::new();
                let mut line = OWN_LINE;
                while let Some(node) = next {
                    expected.push(format!("f{node} /{node}.js:{line}"));
                    (next, line) = (parents[node as usize], 100 + node);
                }
                expected.push(format!("outer /outer.js:{line}"));
                prop_assert_eq!(found, &expected);
            }
        }
    }

    #[test]
    fn an_unknown_call_site_is_line_0_of_the_callers_file() {
        let mut lines = tree(&chain(2), &[None, Some(1)]);
        lines.inlined.iter_mut().for_each(|inlined| inlined.call = CallSite::default());
        assert_eq!(read_back(&lines)[1], ["f1 /1.js:7", "f0 /0.js:0", "outer /outer.js:0"]);
    }

    #[test]
    fn a_chain_too_deep_keeps_both_its_ends_and_invents_no_call() {
        let frames = read_back(&tree(&chain(20_000), &[None, Some(19_999)])).remove(1);
        assert_eq!(frames[..3], ["f19999 /19999.js:7", "f254 /254.js:0", "f253 /253.js:354"]);
        assert_eq!(frames[256..], ["outer /outer.js:100"]);
    }

    #[test]
    fn rows_that_go_in_and_out_of_a_deep_chain_make_few_ranges() {
        let lines = tree(&chain(200), &[None, Some(199)].repeat(500));
        let mut written = InlineTree::default();
        written.fill(&lines, 1000);
        assert_eq!(written.ranges.len(), 500);
        assert_eq!(read_back(&lines)[999], ["f199 /199.js:7", "outer /outer.js:0"]);
    }
}
