//! What the dumps and logs tell of one script.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use crate::format::javascript::Point;
use crate::read::jit_file::JitFile;
use crate::read::v8_log::{Decoded, V8Log};

#[derive(Default)]
pub struct Ran<'run> {
    /// A path or a URL, as V8 has it.
    pub name: Box<[u8]>,
    /// Relative if it is no file of this machine.
    pub path: PathBuf,
    pub logged: Option<(Arc<V8Log>, u32)>,
    /// Where its compiled functions start.
    pub starts: Vec<Point>,
    /// Those of its baseline code, whose rows are all its own.
    pub tables: Vec<(&'run JitFile, NonZeroU64)>,
    /// A time by which it had been loaded.
    pub loaded_by: Option<SystemTime>,
    /// Whether another script's path has the same file name.
    pub has_namesake: bool,
}

impl Ran<'_> {
    pub fn logged_text(&self) -> Option<&Decoded> {
        let (log, script) = self.logged.as_ref()?;
        log.decoded(*script)
    }

    /// Where it has code.
    pub fn positions(&self) -> impl Iterator<Item = Point> {
        let rows = self.tables.iter().flat_map(|(file, table)| file.jitdump_rows(*table));
        rows.filter_map(|row| point_of(row.line.try_into().ok()?, row.column))
    }
}

/// From V8's line and column, which count from 1.
pub fn point_of(line: u32, column: u32) -> Option<Point> {
    Some(Point { line: line.checked_sub(1)?, column: column.checked_sub(1)? })
}

/// The line and column that V8 gives the start of a text. A loader's wrapper, an embedder's offsets
/// and a byte order mark all move it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shift {
    pub lines: i32,
    pub columns: i32,
}

impl Shift {
    pub fn of(logged: &Decoded) -> Self {
        Self { lines: logged.start.0, columns: logged.start.1 }
    }

    /// Where in the text a point of V8's lies.
    pub fn undo(self, point: Point) -> Option<Point> {
        let line = point.line.checked_add_signed(self.lines.checked_neg()?)?;
        let columns = if line == 0 { self.columns.saturating_neg() } else { 0 };
        Some(Point { line, column: point.column.saturating_add_signed(columns) })
    }

    /// The point that V8 gives one of the text.
    pub fn apply(self, point: Point) -> Point {
        let columns = if point.line == 0 { self.columns } else { 0 };
        let line = point.line.saturating_add_signed(self.lines);
        Point { line, column: point.column.saturating_add_signed(columns) }
    }
}
