//! Names that end in `FILE:LINE` or `FILE:LINE:COLUMN`, as those of many runtimes do.

use crate::util::limits;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NamedPosition<'name> {
    pub file: &'name [u8],
    pub line: u32,
    pub column: Option<u32>,
}

/// `text` without the `:NUMBER` that it ends in, and the number.
pub fn split_number(text: &[u8]) -> Option<(&[u8], u32)> {
    let digits = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (rest, number) = text.split_at(text.len() - digits);
    Some((rest.strip_suffix(b":")?, str::from_utf8(number).ok()?.parse().ok()?))
}

/// `text` without the `:LINE` or `:LINE:COLUMN` that it ends in, the line and the column.
pub fn split_position(text: &[u8]) -> Option<(&[u8], u32, Option<u32>)> {
    let (rest, last) = split_number(text)?;
    Some(match split_number(rest) {
        Some((text, line)) => (text, line, Some(last)),
        None => (rest, last, None),
    })
}

/// The position in a name such as `get size /my app/a.js:3:9`. Both the function and the path can
/// hold spaces, so the path starts at the first word that looks absolute, or else is the last.
pub fn at_end(name: &[u8]) -> Option<NamedPosition<'_>> {
    let (text, line, column) = split_position(name)?;
    let text = &text[text.len().saturating_sub(limits::FILE_NAME_BYTES + 1)..];
    let is_absolute = |path: &&[u8]| {
        let scheme = path.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
        path.starts_with(b"/") || scheme > 0 && path[scheme..].starts_with(b"://")
    };
    let paths = || memchr::memchr_iter(b' ', text).map(|space| &text[space + 1..]);
    let file = paths().find(is_absolute).or_else(|| paths().next_back())?;
    (!file.is_empty()).then_some(NamedPosition { file, line, column })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_path_among_spaces() {
        let at = |file, line, column| Some(NamedPosition { file, line, column });
        assert_eq!(at_end(b"JS:*get size /my app/a.js:3:9"), at(b"/my app/a.js", 3, Some(9)));
        assert_eq!(at_end(b"LazyCompile:*get size node:fs:12"), at(b"node:fs", 12, None));
        assert_eq!(at_end(b"JS:^ file:///a b.mjs:1:1"), at(b"file:///a b.mjs", 1, Some(1)));
        assert_eq!(at_end(b"JS:^evaluated :1:20"), None);
    }
}
