//! The text of a script, by lines and columns, and the comments that name it and its source map.

use super::javascript::Point;

/// Columns and offsets count UTF-16 units, as engines and source maps do.
pub struct Text {
    string: String,
    /// In bytes.
    line_starts: Vec<u32>,
    /// The end of each character that is not ASCII.
    wide: Vec<Mark>,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    byte: u32,
    unit: u32,
}

impl Text {
    /// `string` must be shorter than 4 GiB.
    pub fn new(string: String) -> Self {
        let bytes = string.as_bytes();
        let mut line_starts = vec![0];
        for at in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            if bytes[at] == b'\n' || bytes.get(at + 1) != Some(&b'\n') {
                line_starts.push(at as u32 + 1);
            }
        }
        let mut wide = Vec::new();
        let mut last = Mark::default();
        while let Some((at, character)) = next_wide(&string, last.byte as usize) {
            let unit = last.unit + (at as u32 - last.byte) + character.len_utf16() as u32;
            last = Mark { byte: (at + character.len_utf8()) as u32, unit };
            wide.push(last);
            if matches!(character, '\u{2028}' | '\u{2029}') {
                line_starts.push(last.byte);
            }
        }
        line_starts.sort();
        Self { string, line_starts, wide }
    }

    /// The text of a file, without any byte order mark.
    pub fn of_file(mut bytes: Vec<u8>) -> Self {
        if bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(..3);
        }
        Self::new(match String::from_utf8(bytes) {
            Ok(string) => string,
            Err(error) => String::from_utf8_lossy(error.as_bytes()).into_owned(),
        })
    }

    pub fn as_str(&self) -> &str {
        &self.string
    }

    /// Each without its end.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        (0..self.line_starts.len()).map(|line| {
            let end = self.line_starts.get(line + 1).map_or(self.string.len(), |&it| it as usize);
            let text = &self.string[self.line_starts[line] as usize..end];
            text.trim_end_matches(['\n', '\r', '\u{2028}', '\u{2029}'])
        })
    }

    /// The point that lies so many units into the text, or at its end.
    pub fn point_at(&self, offset: u32) -> Option<Point> {
        let byte = self.byte_of(offset)?;
        let line = self.line_starts.partition_point(|&start| start <= byte) - 1;
        let column = offset.checked_sub(self.unit_of(self.line_starts[line]))?;
        Some(Point { line: line as u32, column })
    }

    /// The text before `point` and from there on, if it lies in a line or at its end.
    pub fn split_at(&self, point: Point) -> Option<(&str, &str)> {
        let start = *self.line_starts.get(point.line as usize)?;
        let byte = self.byte_of(self.unit_of(start).checked_add(point.column)?)?;
        if self.line_starts.get(point.line as usize + 1).is_some_and(|&next| byte >= next) {
            return None;
        }
        self.string.split_at_checked(byte as usize)
    }

    fn byte_of(&self, unit: u32) -> Option<u32> {
        let mark = self.last_mark(|mark| mark.unit <= unit);
        let byte = mark.byte.checked_add(unit - mark.unit)?;
        (byte as usize <= self.string.len()).then_some(byte)
    }

    fn unit_of(&self, byte: u32) -> u32 {
        let mark = self.last_mark(|mark| mark.byte <= byte);
        mark.unit + (byte - mark.byte)
    }

    fn last_mark(&self, is_before: impl FnMut(&Mark) -> bool) -> Mark {
        self.wide[..self.wide.partition_point(is_before)].last().copied().unwrap_or_default()
    }

    /// The URL of its source map.
    pub fn map_url(&self) -> Option<&str> {
        closing_comment(&self.string, "sourceMappingURL=")
    }

    /// The name that it gives itself.
    pub fn source_url(&self) -> Option<&str> {
        closing_comment(&self.string, "sourceURL=")
    }
}

fn next_wide(string: &str, from: usize) -> Option<(usize, char)> {
    const BLOCK: usize = 64;
    let rest = &string.as_bytes()[from..];
    let block = BLOCK * rest.chunks(BLOCK).position(|block| !block.is_ascii())?;
    let at = from + block + rest[block..].iter().position(|byte| !byte.is_ascii())?;
    Some((at, string[at..].chars().next()?))
}

fn is_line_end(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{2028}' | '\u{2029}')
}

/// The value of the last comment such as `//# KEY=value`, in the forms that ECMA-426 allows.
/// Before more code, such text is in a string, as it is in every compiler.
fn closing_comment<'text>(script: &'text str, key: &str) -> Option<&'text str> {
    let at = memchr::memmem::rfind(script.as_bytes(), key.as_bytes())?;
    let is_blank = |character: char| character.is_whitespace() && !is_line_end(character);
    let opening = script[..at].trim_end_matches(is_blank).strip_suffix(['#', '@'])?;
    let rest = &script[at + key.len()..];
    let (value, rest) = if opening.ends_with("//") {
        rest.split_once(is_line_end).unwrap_or((rest, ""))
    } else if opening.ends_with("/*") {
        rest.split_once("*/")?
    } else {
        return None;
    };
    let value = value.trim();
    let is_code = !value.starts_with("data:") && value.contains(['"', '\'', '`']);
    (!value.is_empty() && !is_code && has_no_code(rest)).then_some(value)
}

/// Whether `rest` holds only comments, and the brackets that close a loader's wrapper.
fn has_no_code(mut rest: &str) -> bool {
    loop {
        rest = rest.trim_start_matches(|it: char| it.is_whitespace() || "});".contains(it));
        let after_comment = if let Some(comment) = rest.strip_prefix("//") {
            comment.split_once(is_line_end)
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.split_once("*/")
        } else {
            return rest.is_empty();
        };
        rest = after_comment.map_or("", |(_, rest)| rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_utf16_units_whatever_ends_the_lines() {
        let text = Text::of_file("\u{feff}a\r\n\u{1f600}b\u{2028}c\rd".into());
        let places = [('a', 0, 0, 0), ('b', 5, 1, 2), ('c', 7, 2, 0), ('d', 9, 3, 0)];
        for (letter, offset, line, column) in places {
            assert_eq!(text.point_at(offset), Some(Point { line, column }));
            assert!(text.split_at(Point { line, column }).unwrap().1.starts_with(letter));
        }
        for outside in [(0, 3), (1, 1), (4, 0), (3, u32::MAX)] {
            assert_eq!(text.split_at(outside.into()), None);
        }
        assert_eq!(text.point_at(11), None);
    }

    fn map_url(script: &str) -> Option<String> {
        Text::new(script.replace("KEY", "sourceMappingURL=")).map_url().map(str::to_owned)
    }

    #[test]
    fn a_closing_comment_of_any_form_names_the_map() {
        for script in [
            "f();//# KEYa.map\r\n//# debugId=1\r\n",
            "//#KEYa.map",
            "//@\t KEYa.map ",
            "//# KEYa.map\r// end",
            "/*# KEYa.map */ /* a\nlicence */",
            "(function () {\n//# KEYa.map\n});",
        ] {
            assert_eq!(map_url(script).as_deref(), Some("a.map"), "{script}");
        }
    }

    #[test]
    fn no_other_text_does() {
        for script in ["s = '//# KEY' + name;", "//# KEYa.map\nf()", "`\n//# KEYa\n`", "//#\nKEYa"]
        {
            assert_eq!(map_url(script), None, "{script}");
        }
    }
}
