//! The text of a generated script.

use super::decode::Point;

/// By line and column, as V8 and source maps count them.
pub struct Script {
    units: Vec<u16>,
    line_starts: Vec<usize>,
    /// The text is without it.
    pub has_bom: bool,
}

impl Script {
    pub fn new(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let units: Vec<_> = text.strip_prefix('\u{feff}').unwrap_or(&text).encode_utf16().collect();
        let ends_line = |at: usize| match units[at] {
            0x0d => units.get(at + 1) != Some(&0x0a),
            unit => matches!(unit, 0x0a | 0x2028 | 0x2029),
        };
        let later_lines = (0..units.len()).filter(|&at| ends_line(at)).map(|at| at + 1);
        let line_starts = [0].into_iter().chain(later_lines).collect();
        Self { units, line_starts, has_bom: text.starts_with('\u{feff}') }
    }

    /// The text before `point` and from there on, if it lies in a line or at its end.
    pub fn split_at(&self, point: Point) -> Option<(&[u16], &[u16])> {
        let at = self.line_starts.get(point.line as usize)?.checked_add(point.column as usize)?;
        let next_line = self.line_starts.get(point.line as usize + 1);
        self.units.split_at_checked(at).filter(|_| next_line.is_none_or(|&next| at < next))
    }

    /// The point that `before`, which is a start of the text, ends at.
    pub fn end_of(&self, before: &[u16]) -> Point {
        let line = self.line_starts.partition_point(|&start| start <= before.len()) - 1;
        Point { line: line as u32, column: (before.len() - self.line_starts[line]) as u32 }
    }
}

pub fn is_in_word(unit: u16) -> bool {
    let is_letter = |character: char| character.is_alphanumeric() || "_$".contains(character);
    char::from_u32(unit.into()).is_some_and(is_letter)
}

pub fn is_space(unit: u16) -> bool {
    char::from_u32(unit.into()).is_some_and(char::is_whitespace)
}

/// The URL in a `sourceMappingURL` comment that only other comments follow. Elsewhere such text
/// is in a string, as it is in every compiler.
pub fn map_url(script: &[u8]) -> Option<&str> {
    const KEY: &[u8] = b" sourceMappingURL=";
    let at = memchr::memmem::rfind(script, KEY)?;
    let is_comment = [b"//#", b"//@", b"/*#"].iter().any(|start| script[..at].ends_with(*start));
    let mut lines = str::from_utf8(&script[at + KEY.len()..]).ok()?.lines().map(str::trim);
    let url = lines.next()?;
    let url = url.strip_suffix("*/").unwrap_or(url).trim_end();
    let is_code = !url.starts_with("data:") && url.contains(['"', '\'', '`']);
    let is_last = lines.all(|line| line.is_empty() || line.starts_with("//"));
    (is_comment && is_last && !is_code && !url.is_empty()).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_utf16_units_whatever_ends_the_lines() {
        let script = Script::new("\u{feff}a\r\n\u{1f600}b\u{2028}c".as_bytes());
        let at = |line, column| script.split_at(Point { line, column })?.1.first().copied();
        assert_eq!([at(0, 0), at(1, 2), at(2, 0)], [b'a', b'b', b'c'].map(|it| Some(it.into())));
        assert_eq!([at(0, 3), at(3, 0)], [None; 2]);
    }

    #[test]
    fn only_a_closing_comment_names_the_map() {
        assert_eq!(map_url(b"f();//# sourceMappingURL=a.map\r\n//# debugId=1\r\n"), Some("a.map"));
        assert_eq!(map_url(b"f()\n/*# sourceMappingURL=a b.map */"), Some("a b.map"));
        assert_eq!(map_url(b"s = '//# sourceMappingURL=' + name;"), None);
        assert_eq!(map_url(b"//# sourceMappingURL=a.map\nf()"), None);
    }
}
