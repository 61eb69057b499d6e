//! V8, in Node, Deno and Chromium.

mod identity;
mod switches;

use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::{Quirk, Runtime, UNKNOWN, position};
use crate::util::limits;

pub const RUNTIME: Runtime = Runtime {
    // From `PerfJitLogger::LogWriteHeader`.
    header_mark: Some(0xdead_beef),
    owns_name: Some(|name| is_function(name) || name.starts_with(b"Builtin:")),
    programs: switches::PROGRAMS,
    // `PerfJitLogger::LogWriteDebugInfo` adds the bias, and writes a file's name after freeing it.
    quirks: &[Quirk::BiasedRows, Quirk::OverwrittenFileNames, Quirk::JavaScriptRows],
    grammar: identity::identify,
    is_stub: identity::is_stub,
    ..UNKNOWN
};

/// What rows call a script that has no name, as evaluated code has none.
pub const UNNAMED_SCRIPT: &[u8] = b"<unknown>";

/// Whether a script's name is a whole path, a URL or that of a built-in module.
pub fn is_located(script: &[u8]) -> bool {
    script.starts_with(b"/") || script.contains(&b':')
}

/// When a dump was begun. V8's header has wall-clock time, in microseconds.
pub fn began(dump: &[u8]) -> Option<SystemTime> {
    /// The years 2001 to 2286, which no other unit or clock falls in.
    const PLAUSIBLE: Range<u64> = 1_000_000_000_000_000..10_000_000_000_000_000;
    let time = u64::from_le_bytes(*dump.strip_prefix(b"DTiJ")?.get(20..)?.first_chunk()?);
    PLAUSIBLE.contains(&time).then(|| SystemTime::UNIX_EPOCH + Duration::from_micros(time))
}

fn is_function(name: &[u8]) -> bool {
    after_tag(name).is_some()
}

fn after_tag(name: &[u8]) -> Option<&[u8]> {
    let tags = ["JS:", "Function:", "LazyCompile:", "InterpretedFunction:", "Script:", "Eval:"];
    tags.iter().find_map(|tag| name.strip_prefix(tag.as_bytes()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Interpreter,
    Baseline,
    Maglev,
    TurboFan,
}

impl Tier {
    pub fn is_optimised(self) -> bool {
        matches!(self, Self::Maglev | Self::TurboFan)
    }
}

/// The name of a compilation of JavaScript, such as `JS:o*'parse /app/a.js:3:15`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeName<'name> {
    /// The tag and the marks of `CodeKindToMarker`: `o` for on-stack replacement, the tier, and
    /// `'` for code that is specialised to one closure.
    pub prefix: &'name [u8],
    pub tier: Tier,
    /// The rest, which all compilations of a function share.
    pub label: &'name [u8],
}

impl<'name> CodeName<'name> {
    pub fn parse(name: &'name [u8]) -> Option<Self> {
        let marks = after_tag(name)?;
        let (tier, rest) = match marks {
            [b'~', rest @ ..] => (Tier::Interpreter, rest),
            [b'^', rest @ ..] => (Tier::Baseline, rest),
            [b'+', rest @ ..] | [b'o', b'+', rest @ ..] => (Tier::Maglev, rest),
            [b'*', rest @ ..] | [b'o', b'*', rest @ ..] => (Tier::TurboFan, rest),
            // `ComputeMarker` leaves out the mark of a function that must never be optimised.
            _ => (Tier::Interpreter, marks),
        };
        let label = rest.strip_prefix(b"'").filter(|_| tier.is_optimised()).unwrap_or(rest);
        Some(Self { prefix: &name[..name.len() - label.len()], tier, label })
    }
}

/// `NAME SCRIPT:LINE:COLUMN`, where the position is that of the function's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label<'name> {
    pub name: &'name [u8],
    pub script: &'name [u8],
    pub line: u32,
    /// Node 18 writes none.
    pub column: Option<u32>,
}

impl<'name> Label<'name> {
    pub fn parse(text: &'name [u8]) -> Option<Self> {
        let script = position::at_end(text).map_or(0, |named| named.file.len());
        Self::with_script_of_length(text, script)
    }

    pub fn with_script_of_length(text: &'name [u8], length: usize) -> Option<Self> {
        let (words, line, column) = position::split_position(text)?;
        let (name, script) = words.split_at(words.len().checked_sub(length)?);
        let name = name.strip_suffix(b" ")?;
        let script = if script.is_empty() { UNNAMED_SCRIPT } else { script };
        (line > 0 && length <= limits::FILE_NAME_BYTES).then_some(Self {
            name,
            script,
            line,
            column,
        })
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    type Parts<'name> = (&'name str, Tier, &'name str, &'name str, u32, Option<u32>);

    fn parts(name: &str) -> Option<Parts<'_>> {
        let text = |bytes| str::from_utf8(bytes).unwrap();
        let CodeName { prefix, tier, label } = CodeName::parse(name.as_bytes())?;
        let Label { name, script, line, column } = Label::parse(label)?;
        Some((text(prefix), tier, text(name), text(script), line, column))
    }

    #[test]
    fn names_are_taken_apart() {
        assert_eq!(
            parts("JS:o*'get size /my app/a.js:3:9"),
            Some(("JS:o*'", Tier::TurboFan, "get size", "/my app/a.js", 3, Some(9)))
        );
        assert_eq!(
            parts("Function:^open node:fs:12"),
            Some(("Function:^", Tier::Baseline, "open", "node:fs", 12, None))
        );
        assert_eq!(parts("JS:+ :1:20"), Some(("JS:+", Tier::Maglev, "", "<unknown>", 1, Some(20))));
        assert_eq!(parts("JS:wasm-function[3]-3-liftoff"), None);
        assert_eq!(parts("Builtin:ArrayPush"), None);
    }
}
