//! Makes the names of functions and files fit for perf's line-based output.

use std::borrow::Cow;

use crate::read::jit_file::Fault;
use crate::runtime;
use crate::util::push_escaped;

/// Whether `text` is all printable ASCII.
pub fn is_plain(text: &[u8]) -> bool {
    all_bytes(text, |byte| matches!(byte, b' '..=b'~'))
}

pub fn is_plain_path(text: &[u8]) -> bool {
    all_bytes(text, |byte| matches!(byte, b' '..=b'~') & (byte != b':'))
}

/// Whole blocks without an early exit are vectorised, even in a short name.
#[inline]
fn all_bytes(text: &[u8], holds: impl Fn(u8) -> bool) -> bool {
    let in_block = |block: &[u8; 16]| block.iter().fold(true, |all, &byte| all & holds(byte));
    match text.last_chunk() {
        Some(last) => text.as_chunks().0.iter().all(in_block) && in_block(last),
        None => text.iter().all(|&byte| holds(byte)),
    }
}

/// Turns Java's modified UTF-8 into UTF-8 and escapes control characters. Other bytes stay.
pub fn name(raw: &[u8], mut report: impl FnMut(Fault)) -> Cow<'_, [u8]> {
    if is_plain(raw) {
        return Cow::Borrowed(raw);
    }
    let mut escaped = Vec::with_capacity(raw.len());
    let mut rest = raw;
    while let Some(&first) = rest.first() {
        let (character, len) = match *rest {
            [0xc0, 0x80, ..] => (Some('\0'), 2),
            [
                0xed,
                high @ 0xa0..=0xaf,
                middle @ 0x80..=0xbf,
                0xed,
                low @ 0xb0..=0xbf,
                last @ 0x80..=0xbf,
                ..,
            ] => {
                let ten_bits =
                    |four: u8, six: u8| u32::from(four & 0x0f) << 6 | u32::from(six & 0x3f);
                (char::from_u32(0x10000 + (ten_bits(high, middle) << 10 | ten_bits(low, last))), 6)
            }
            [0xc2, control @ 0x80..=0x9f, ..] => (Some(char::from(control)), 2),
            _ => (first.is_ascii_control().then_some(char::from(first)), 1),
        };
        if let Some(character) = character {
            report(if matches!(first, 0xc0 | 0xed) {
                Fault::ModifiedUtf8
            } else {
                Fault::ControlCharacter
            });
            let mut text = String::new();
            push_escaped(&mut text, character.encode_utf8(&mut [0; 4]));
            escaped.extend_from_slice(text.as_bytes());
        } else {
            escaped.push(first);
        }
        rest = &rest[len..];
    }
    Cow::Owned(escaped)
}

/// Keeps perf's `java_demangle_sym` from garbling a name that only looks like a Java method's.
///
/// It takes any name with `L`, `;` and one pair of brackets, in that order, and reads the letters
/// in the brackets as types. It stops, and the name stays, if there is no semicolon.
pub fn from_java_demangler(name: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    let Some(semicolon) = memchr::memchr(b';', &name) else { return name };
    let class = &name[..semicolon];
    let member = &name[semicolon + 1..];
    let is_taken = class.contains(&b'L')
        && memchr::memchr2(b'(', b'[', class).is_none()
        && memchr::memchr_iter(b'(', member).count() == 1
        && member.contains(&b')');
    if !is_taken || str::from_utf8(&name).is_ok_and(runtime::hotspot::has_descriptor) {
        return name;
    }
    Cow::Owned(match class.strip_prefix(b"L").filter(|class| !class.contains(&b' ')) {
        Some(class) => {
            let dotted = class.iter().map(|&byte| if byte == b'/' { b'.' } else { byte });
            let dot = member.first().is_some_and(u8::is_ascii_alphabetic).then_some(b'.');
            dotted.chain(dot).chain(member.iter().copied()).collect()
        }
        None => [class, br"\x3b", member].concat(),
    })
}

/// A file name for a line table, unless it is empty. perf's `filename_split` cuts it at a colon.
pub fn path(raw: Cow<[u8]>, mut report: impl FnMut(Fault)) -> Option<Cow<[u8]>> {
    if is_plain_path(&raw) {
        return (!raw.is_empty()).then_some(raw);
    }
    let mut path = name(&raw, &mut report).into_owned();
    for colon in path.iter_mut().filter(|byte| **byte == b':') {
        report(Fault::ColonInFile);
        *colon = b'_';
    }
    Some(Cow::Owned(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mends_only_what_it_must() {
        let mended = |raw| name(raw, |_| ()).into_owned();
        assert_eq!(mended(b"a\xed\xa0\xbd\xed\xb8\x80\xc0\x80"), "a\u{1f600}\\x00".as_bytes());
        assert_eq!(mended(b"\n\x7f\xc2\x9b\\"), b"\\n\\x7f\\x9b\\");
        assert_eq!(mended(b"\xff\xed\xa0\xbd\xc3\xa9"), b"\xff\xed\xa0\xbd\xc3\xa9");
    }

    #[test]
    fn decodes_urls_before_it_replaces_colons() {
        let path = |raw| {
            path(super::super::file_names::from_url(raw, |_| ()), |_| ()).map(Cow::into_owned)
        };
        assert_eq!(path(b"file://localhost/a%20b%3a%0A%zz%4?v=1").unwrap(), b"/a b_\\n%zz%4");
        assert_eq!(path(b"node:fs").unwrap(), b"node_fs");
        assert_eq!(path(b"file://"), None);
    }
}
