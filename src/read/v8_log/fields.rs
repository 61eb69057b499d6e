//! The fields of the log's lines.

use crate::util::limits;

/// Splits `text` at its first `N - 1` commas.
pub fn split<const N: usize>(text: &[u8]) -> Option<[&[u8]; N]> {
    let mut fields = [text; N];
    for at in 1..N {
        let comma = memchr::memchr(b',', fields[at - 1])?;
        fields[at] = &fields[at - 1][comma + 1..];
        fields[at - 1] = &fields[at - 1][..comma];
    }
    Some(fields)
}

/// What lies before and after the last `separator`.
pub fn split_last(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = memchr::memrchr(separator, text)?;
    Some((&text[..at], &text[at + 1..]))
}

pub fn decimal<T: std::str::FromStr>(field: &[u8]) -> Option<T> {
    str::from_utf8(field).ok()?.parse().ok()
}

pub fn address(field: &[u8]) -> Option<u64> {
    hexadecimal(field.strip_prefix(b"0x")?)
}

fn hexadecimal(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Undoes `LogFile::MessageBuilder::AppendString`, which escapes UTF-16 units one by one.
pub fn unescape(field: &[u8]) -> Option<String> {
    let mut rest = str::from_utf8(field).ok()?;
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        text.push_str(&rest[..at]);
        let (unit, after) = escaped_unit(&rest[at..])?;
        rest = after;
        if let Some(character) = char::from_u32(unit.into()) {
            text.push(character);
        } else if let Some((low, after)) = escaped_unit(rest)
            && let Some(Ok(character)) = char::decode_utf16([unit, low]).next()
        {
            text.push(character);
            rest = after;
        } else {
            text.push(char::REPLACEMENT_CHARACTER);
        }
    }
    Some(text + rest)
}

fn escaped_unit(text: &str) -> Option<(u16, &str)> {
    let length = match text.as_bytes() {
        [b'\\', b'n', ..] => return Some((b'\n'.into(), &text[2..])),
        [b'\\', b'\\', ..] => return Some((b'\\'.into(), &text[2..])),
        [b'\\', b'x', ..] => 2,
        [b'\\', b'u', ..] => 4,
        _ => return None,
    };
    let (digits, rest) = text[2..].split_at_checked(length)?;
    Some((u16::from_str_radix(digits, 16).ok()?, rest))
}

/// `NAME SCRIPT:LINE:COLUMN`. Only the script is escaped.
pub struct Label<'log> {
    pub name: &'log [u8],
    /// Both count from 1. An embedder's offsets can make them negative.
    pub line: i32,
    pub column: i32,
}

impl<'log> Label<'log> {
    /// `script` is the name that `script-source` has.
    pub fn parse(text: &'log [u8], script: &[u8]) -> Option<Self> {
        let (text, column) = split_last(text, b':')?;
        let (text, line) = split_last(text, b':')?;
        let name = text.strip_suffix(script).unwrap_or(text).strip_suffix(b" ")?;
        if name.len() > limits::FILE_NAME_BYTES {
            return None;
        }
        Some(Self { name, line: decimal(line)?, column: decimal(column)? })
    }
}

/// An offset into the script of the compiled function, or of one that was inlined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub offset: Option<u32>,
    /// An index into the inlined calls.
    pub call: Option<u32>,
}

/// A list such as `C0O14C39O29I0`, where `mark` starts each item and precedes its number.
pub fn positions(field: &[u8], mark: u8) -> Option<Vec<(Option<u32>, Position)>> {
    let mut all = Vec::new();
    for item in field.split(|&byte| byte == mark).skip(1) {
        let (number, position) = split_last(item, b'O')?;
        let (offset, call) = split_last(position, b'I').unwrap_or((position, b""));
        let offset = u32::try_from(decimal::<i32>(offset)?).ok();
        all.push((optional(number)?, Position { offset, call: optional(call)? }));
        if all.len() as u64 > limits::ROWS_PER_FUNCTION {
            return None;
        }
    }
    Some(all)
}

fn optional(field: &[u8]) -> Option<Option<u32>> {
    if field.is_empty() { Some(None) } else { decimal(field).map(Some) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_keeps_its_count_of_units() {
        let text = unescape(br"a\x2C\n\\n\xe9\ud83d\ude00\ud83d\n\ude00").unwrap();
        assert_eq!(text, "a,\n\\n\u{e9}\u{1f600}\u{fffd}\n\u{fffd}");
        assert_eq!([unescape(br"\x2"), unescape(br"\q"), unescape(b"\\")], [None, None, None]);
    }

    #[test]
    fn a_call_may_lack_its_function_and_its_offset() {
        let recursive = (None, Position { offset: Some(7), call: None });
        let unplaced = (Some(2), Position { offset: None, call: Some(0) });
        assert_eq!(positions(b"FO7F2O-1I0", b'F'), Some(vec![recursive, unplaced]));
        assert_eq!(positions(b"F2", b'F'), None);
    }
}
