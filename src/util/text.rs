//! Keeps bytes from untrusted input harmless when they are shown as text.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// `bytes` with control characters and invalid UTF-8 escaped.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        push_escaped(&mut text, chunk.valid());
        for byte in chunk.invalid() {
            text += &format!("\\x{byte:02x}");
        }
    }
    text
}

pub fn push_escaped(text: &mut String, raw: &str) {
    if raw.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.push_str(raw);
    }
    for character in raw.chars() {
        match character {
            '\n' => text.push_str("\\n"),
            '\r' => text.push_str("\\r"),
            '\t' => text.push_str("\\t"),
            control if control.is_control() => *text += &format!("\\x{:02x}", control as u32),
            _ => text.push(character),
        }
    }
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

pub fn shown(path: &Path) -> String {
    printable(path.as_os_str().as_bytes())
}

/// "1 sample", "2 samples".
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// Writes a path to JSON even when it is not UTF-8.
pub fn serialize_path<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    match path.to_str() {
        Some(text) => to.serialize_str(text),
        None => to.serialize_str(&shown(path)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_controls_and_invalid_bytes_only() {
        assert_eq!(printable(b"a\x1b[2J\n\xff\xc2\x9b\xc3\xa9"), "a\\x1b[2J\\n\\xff\\x9b\u{e9}");
    }
}
