//! V8, in Node, Deno and Chromium.

mod switches;

use super::{Quirk, Runtime, UNKNOWN, position};

pub const RUNTIME: Runtime = Runtime {
    // From `PerfJitLogger::LogWriteHeader`.
    header_mark: Some(0xdead_beef),
    owns_name: Some(|name| is_function(name) || name.starts_with(b"Builtin:")),
    programs: switches::PROGRAMS,
    // `PerfJitLogger::LogWriteDebugInfo` adds the bias, and writes a file's name after freeing it.
    quirks: &[Quirk::BiasedRows, Quirk::OverwrittenFileNames],
    ..UNKNOWN
};

fn is_function(name: &[u8]) -> bool {
    let tags = ["JS:", "Function:", "LazyCompile:", "InterpretedFunction:", "Script:", "Eval:"];
    tags.iter().any(|tag| name.starts_with(tag.as_bytes()))
}

/// How many of the lines that follow a map's entry belong to its `name`, since V8 leaves newlines
/// in names. A function's goes on up to its position. A regular expression's is its source.
pub fn continuation<'map>(
    name: &[u8],
    mut following: impl ExactSizeIterator<Item = &'map [u8]>,
) -> usize {
    let has_position = |text| position::split_number(text).is_some();
    if name.starts_with(b"RegExp:") || name.starts_with(b"RegExp.") {
        following.len()
    } else if is_function(name) && position::split_number(name).is_none() {
        following.position(has_position).map_or(0, |last| last + 1)
    } else {
        0
    }
}
