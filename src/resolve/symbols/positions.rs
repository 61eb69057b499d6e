//! Where a function's code is from, as data. Only [`Positions::into_lines`] makes it fit for perf.

use std::borrow::Cow;
use std::num::NonZeroU32;

use super::{escape, file_names};
use crate::model::{CallSite, Inlined, Lines, Row};
use crate::runtime::{self, Identity};
use crate::util::printable;

/// A function of the source, which may have many compilations and be inlined in others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFunction<'run> {
    /// Empty if it is anonymous.
    pub name: Cow<'run, [u8]>,
    /// A path or a URL.
    pub file: Cow<'run, [u8]>,
    pub line: u32,
    pub column: Option<u32>,
    pub text: TextId,
}

/// Which text a position is in, since scripts may share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TextId {
    /// Nothing but the file's name tells.
    ByName,
    /// A script of one of V8's logs.
    Logged { log: u32, script: u32 },
    /// The file of one of the run's scripts, or a source of its map.
    Original { script: u32, source: Option<u32> },
}

impl SourceFunction<'_> {
    /// `NAME FILE:LINE:COLUMN` after `prefix`, unescaped.
    pub fn label(&self, prefix: &[u8]) -> Vec<u8> {
        let position = match self.column {
            Some(column) => format!(":{}:{column}", self.line),
            None => format!(":{}", self.line),
        };
        [prefix, &self.name, b" ", &self.file, position.as_bytes()].concat()
    }

    /// Its name as an inlined frame.
    fn frame_name(&self) -> Vec<u8> {
        self.label(if self.name.is_empty() { b"<anonymous>" } else { b"" })
    }
}

/// A function that was inlined.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Callee<'run> {
    /// It is known by its place in a script, to which a source map may apply.
    Source(SourceFunction<'run>),
    /// It is known by the name that a compilation of its own would have.
    Symbol { name: Cow<'run, [u8]>, line: Option<NonZeroU32> },
}

impl Callee<'_> {
    pub fn identity(&self) -> Identity {
        match self {
            Self::Source(function) => function.identity(),
            Self::Symbol { name, .. } => runtime::UNKNOWN.identify(&printable(name)),
        }
    }

    /// Where it starts.
    fn line(&self) -> Option<NonZeroU32> {
        match self {
            Self::Source(function) => NonZeroU32::new(function.line),
            Self::Symbol { line, .. } => *line,
        }
    }

    pub fn frame_name(&self) -> Vec<u8> {
        let name = match self {
            Self::Source(function) => Cow::Owned(function.frame_name()),
            Self::Symbol { name, .. } => Cow::Borrowed(&**name),
        };
        escape::name(&name, |_| ()).into_owned()
    }
}

/// A node of the inline tree: one call whose function was inlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCall<'run> {
    pub callee: Callee<'run>,
    /// The callee's file, as an index into the files.
    pub file: Option<u32>,
    /// The inlined call that it lies in, as an index of an earlier one, unless that is the root.
    pub parent: Option<u32>,
    pub call: CallSite,
}

#[derive(Default)]
pub struct Positions<'run> {
    /// Paths or URLs.
    pub files: Vec<Cow<'run, [u8]>>,
    /// The tree of inlined calls, each after its parent. Its root is the compiled function.
    pub inlined: Vec<InlinedCall<'run>>,
    pub spans: Vec<Span>,
}

/// A row, and how well it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub row: Row,
    /// Whether it is the start of the function, for want of the true position.
    pub is_first_line: bool,
}

impl Span {
    pub fn unknown(offset: u32) -> Self {
        let row = Row { offset, file: None, line: None, column: None, inlined: None };
        Self { row, is_first_line: false }
    }

    /// The start of a function whose file is the first.
    pub fn first_line(offset: u32, function: &SourceFunction) -> Self {
        let line = NonZeroU32::new(function.line);
        let column = function.column.and_then(NonZeroU32::new);
        Self {
            row: Row { offset, file: Some(0), line, column, inlined: None },
            is_first_line: true,
        }
    }
}

impl<'run> Positions<'run> {
    /// All of the code has the position of its function.
    pub fn first_line(function: SourceFunction<'run>) -> Self {
        let spans = vec![Span::first_line(0, &function)];
        Self { files: vec![function.file], inlined: Vec::new(), spans }
    }

    /// Optimised code is mostly not from its function's first line, which would look like a finding.
    pub fn only_file(function: SourceFunction<'run>) -> Self {
        let mut span = Span::unknown(0);
        span.row.file = Some(0);
        Self { files: vec![function.file], inlined: Vec::new(), spans: vec![span] }
    }

    /// Leaves the spans rising and inside `size` bytes, each with another position than the last.
    /// Of those at one offset, the last counts.
    pub fn tidy(mut self, size: u32) -> Self {
        let spans = &mut self.spans;
        if !spans.is_sorted_by_key(|span| span.row.offset) {
            spans.sort_by_key(|span| span.row.offset);
        }
        spans.truncate(spans.partition_point(|span| span.row.offset < size));
        spans.dedup_by(|later, kept| {
            let is_replaced = later.row.offset == kept.row.offset;
            if is_replaced {
                *kept = *later;
            }
            is_replaced
        });
        let first = spans.iter().position(|span| span.row.line.is_some());
        spans.drain(..first.unwrap_or(spans.len()));
        self.merge_alike()
    }

    /// Joins each span with those after it that have its position.
    pub fn merge_alike(mut self) -> Self {
        self.spans.dedup_by_key(|span| Span { row: Row { offset: 0, ..span.row }, ..*span });
        self
    }

    pub fn into_lines(self, name_of: impl Fn(&Callee) -> Vec<u8>) -> Lines {
        if self.spans.is_empty() {
            return Lines::default();
        }
        let inlined = self.inlined.iter().map(|node| Inlined {
            name: name_of(&node.callee),
            file: node.file,
            line: node.callee.line(),
            parent: node.parent,
            call: node.call,
        });
        Lines {
            files: self.files.iter().map(|file| escaped_path(file)).collect(),
            inlined: inlined.collect(),
            rows: self.spans.into_iter().map(|span| span.row).collect(),
        }
    }
}

fn escaped_path(file: &[u8]) -> Vec<u8> {
    let path = escape::path(file_names::from_url(file, |_| ()), |_| ());
    path.map_or_else(|| b"<unknown>".to_vec(), Cow::into_owned)
}
