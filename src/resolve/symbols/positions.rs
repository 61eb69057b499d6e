//! Where a function's code is from, as data. Only [`Positions::into_lines`] makes it fit for perf.

use std::borrow::Cow;
use std::num::NonZeroU32;

use super::{StableNames, escape, file_names};
use crate::model::{CallSite, Inlined, Lines, Row};

/// A function of the source, which may have many compilations and be inlined in others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFunction<'run> {
    /// Empty if it is anonymous.
    pub name: Cow<'run, [u8]>,
    /// A path or a URL.
    pub file: Cow<'run, [u8]>,
    pub line: u32,
    pub column: Option<u32>,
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

#[derive(Default)]
pub struct Positions<'run> {
    /// Paths or URLs.
    pub files: Vec<Cow<'run, [u8]>>,
    /// Each with the index of its file.
    pub inlined: Vec<(SourceFunction<'run>, u32)>,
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
        spans.dedup_by_key(|span| Span { row: Row { offset: 0, ..span.row }, ..*span });
        let first = spans.iter().position(|span| span.row.line.is_some());
        spans.drain(..first.unwrap_or(spans.len()));
        self
    }

    pub fn into_lines(self, stable_names: Option<&StableNames>) -> Lines {
        if self.spans.is_empty() {
            return Lines::default();
        }
        let escaped_path = |file: &Cow<[u8]>| {
            let path = escape::path(file_names::from_url(file, |_| ()), |_| ());
            path.map_or_else(|| b"<unknown>".to_vec(), Cow::into_owned)
        };
        let name_of = |function: &SourceFunction| {
            let stable = stable_names.and_then(|names| names.of_identity(&function.identity()));
            stable.map_or_else(|| function.frame_name(), |name| name.into())
        };
        let inlined = |(function, file): &(SourceFunction, u32)| Inlined {
            name: escape::name(&name_of(function), |_| ()).into_owned(),
            file: Some(*file),
            line: NonZeroU32::new(function.line),
            parent: None,
            call: CallSite::default(),
        };
        Lines {
            files: self.files.iter().map(escaped_path).collect(),
            inlined: self.inlined.iter().map(inlined).collect(),
            rows: self.spans.into_iter().map(|span| span.row).collect(),
        }
    }
}
