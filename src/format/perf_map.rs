//! `perf-PID.map`: one `START SIZE NAME` line per function.

pub struct Line<'data> {
    pub offset: usize,
    /// Without its line ending, or the spaces before that.
    pub text: &'data [u8],
    pub entry: Option<Entry<'data>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Entry<'data> {
    pub start: u64,
    pub size: u64,
    /// The end of the line's text.
    pub name: &'data [u8],
}

/// Every line that is not blank.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let mut next = if bytes.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
    let ends = memchr::memchr_iter(line_ending(bytes), bytes).chain([bytes.len()]);
    ends.filter_map(move |end| {
        let offset = std::mem::replace(&mut next, end + 1);
        let text = bytes.get(offset..end)?;
        let entry = entry(text.strip_suffix(b"\r").unwrap_or(text));
        let text = text.trim_ascii_end();
        (!text.is_empty()).then_some(Line { offset, text, entry })
    })
}

fn line_ending(bytes: &[u8]) -> u8 {
    if memchr::memchr(b'\n', bytes).is_some() { b'\n' } else { b'\r' }
}

/// Gives the line numbers, counted from 1, of offsets that rise.
pub fn line_counter(bytes: &[u8]) -> impl FnMut(u64) -> u64 {
    let ending = line_ending(bytes);
    let mut counted = 0;
    let mut number = 1;
    move |offset| {
        let end = (offset as usize).clamp(counted, bytes.len());
        number += memchr::memchr_iter(ending, &bytes[counted..end]).count() as u64;
        counted = end;
        number
    }
}

fn entry(text: &[u8]) -> Option<Entry<'_>> {
    // A file that was emptied under its writer starts with a hole of NULs.
    let first = text.iter().position(|&byte| byte != 0 && !byte.is_ascii_whitespace())?;
    let (start, rest) = hex_field(&text[first..])?;
    let (size, name) = hex_field(rest)?;
    Some(Entry { start, size, name: name.trim_ascii_end() })
}

fn hex_field(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.strip_prefix(b"0x").or_else(|| text.strip_prefix(b"0X")).unwrap_or(text);
    let (digits, rest) = text.split_at(text.iter().position(|byte| matches!(byte, b' ' | b'\t'))?);
    let add_digit = |value: u64, &digit: &u8| {
        Some(value.checked_mul(16)? | u64::from(char::from(digit).to_digit(16)?))
    };
    let value = digits.iter().try_fold(0, add_digit).filter(|_| !digits.is_empty())?;
    Some((value, rest.trim_ascii_start()))
}

/// The PID in the file name `perf-PID.map`.
pub fn pid_in_name(name: &[u8]) -> Option<u32> {
    str::from_utf8(name.strip_prefix(b"perf-")?.strip_suffix(b".map")?).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_and_numbers_the_bad_line() {
        let text = b"\xef\xbb\xbf0x1F 0XA a b\r\n\n  00ff\t10\t\xff\nzz 1 bad\n1 2 last";
        let mut number = line_counter(text);
        let found: Vec<_> =
            lines(text).map(|line| (number(line.offset as u64), line.entry)).collect();
        let entry = |start, size, name| Some(Entry { start, size, name });
        let wanted = [
            (1, entry(31, 10, b"a b")),
            (3, entry(255, 16, b"\xff")),
            (4, None),
            (5, entry(1, 2, b"last")),
        ];
        assert_eq!(found, wanted);
    }
}
