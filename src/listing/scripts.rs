//! Restores the file names that V8 spoils.
//!
//! V8 frees a name before it writes it, so the allocator's links replace its first 16 bytes. The
//! length and the tail survive, and function names end in `PATH:LINE:COLUMN`.

use std::collections::HashMap;

use super::fault_kinds::Fault;
use super::names;
use crate::format::jitdump::OVERWRITTEN_BYTES;
use crate::limits;

/// Where a function's name says that it starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Script<'data> {
    pub path: &'data [u8],
    pub line: i32,
}

/// Every path in a dump's function names, by what would survive of it. `None` where several
/// would look the same.
#[derive(Default)]
pub struct Scripts(HashMap<usize, HashMap<Vec<u8>, Option<Vec<u8>>>>);

impl Scripts {
    pub fn named_in<'data>(names: impl Iterator<Item = &'data [u8]>) -> Self {
        let (mut scripts, mut last) = (Self::default(), &b""[..]);
        for Script { path, .. } in names.filter_map(script_of) {
            if std::mem::replace(&mut last, path) == path {
                continue;
            }
            let by_tail = scripts.0.entry(path.len()).or_default();
            match by_tail.get_mut(tail(path)) {
                Some(known) => drop(known.take_if(|known| known != path)),
                None => drop(by_tail.insert(tail(path).to_vec(), Some(path.to_vec()))),
            }
        }
        scripts
    }

    fn only_match(&self, file: &[u8]) -> Option<&[u8]> {
        self.0.get(&file.len())?.get(tail(file))?.as_deref()
    }

    /// The true name of a file that [`is_odd`], or as much of it as is certain. `own` is the path
    /// in the function's name, if the row can be from that.
    pub fn restore<'a>(
        &'a self,
        file: &'a [u8],
        own: Option<&'a [u8]>,
        is_v8: bool,
        mut report: impl FnMut(Fault),
    ) -> Option<&'a [u8]> {
        // V8 writes a name that it need not convert as it is held, which is in Latin-1.
        let converted: String = file.iter().map(|&byte| char::from(byte)).collect();
        let mut named = own.into_iter().chain(self.only_match(converted.as_bytes()));
        if let Some(path) = named.find(|path| *path == converted.as_bytes() && *path != file) {
            report(Fault::Latin1File);
            return Some(path);
        }
        if !starts_oddly(file) {
            return Some(file);
        }
        let own = own.filter(|own| own.len() == file.len() && tail(own) == tail(file));
        if let Some(path) = own.or_else(|| self.only_match(file)) {
            if path != file {
                let is_certain = self.only_match(file).is_some();
                report(if is_certain { Fault::OverwrittenFile } else { Fault::FileAssumed });
            }
            return Some(path);
        }
        // Other runtimes have a right to odd names, but no name holds a NUL.
        if !is_v8 && !file.contains(&0) {
            return Some(file);
        }
        let rest = memchr::memchr(b'/', tail(file)).map(|slash| &tail(file)[slash + 1..]);
        let rest = rest.filter(|rest| !rest.is_empty());
        report(if rest.is_some() { Fault::FolderLost } else { Fault::FileLost });
        rest
    }
}

fn tail(name: &[u8]) -> &[u8] {
    name.get(OVERWRITTEN_BYTES..).unwrap_or_default()
}

/// Whether `file` may need restoring.
pub fn is_odd(file: &[u8]) -> bool {
    !names::is_plain(file) && (starts_oddly(file) || str::from_utf8(file).is_err())
}

/// Whether the part of `file` that V8 overwrites is anything but text.
fn starts_oddly(file: &[u8]) -> bool {
    let head = &file[..file.len().min(OVERWRITTEN_BYTES)];
    let is_cut_character =
        |error: std::str::Utf8Error| error.error_len().is_none() && head.len() < file.len();
    head.iter().any(u8::is_ascii_control)
        || str::from_utf8(head).is_err_and(|error| !is_cut_character(error))
}

/// `name` up to its `:LINE` or `:LINE:COLUMN`, and the line.
pub fn without_place(name: &[u8]) -> Option<(&[u8], i32)> {
    fn split_number(text: &[u8]) -> Option<(&[u8], i32)> {
        let digits = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        let (rest, number) = text.split_at(text.len() - digits);
        Some((rest.strip_suffix(b":")?, str::from_utf8(number).ok()?.parse().ok()?))
    }
    let last = split_number(name)?;
    split_number(last.0).or(Some(last))
}

/// The script in a name such as `JS:*get size /my app/a.js:3:9`. Both the function and the path
/// can hold spaces, so the path starts at the first word that looks absolute, or else is the last.
pub fn script_of(name: &[u8]) -> Option<Script<'_>> {
    let (text, line) = without_place(name)?;
    let text = &text[text.len().saturating_sub(limits::FILE_NAME_BYTES + 1)..];
    let is_absolute = |path: &&[u8]| {
        let scheme = path.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
        path.starts_with(b"/") || scheme > 0 && path[scheme..].starts_with(b"://")
    };
    let paths = || memchr::memchr_iter(b' ', text).map(|space| &text[space + 1..]);
    let path = paths().find(is_absolute).or_else(|| paths().next_back())?;
    (!path.is_empty()).then_some(Script { path, line })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_path_among_spaces() {
        let script = |path, line| Some(Script { path, line });
        assert_eq!(script_of(b"JS:*get size /my app/a.js:3:9"), script(b"/my app/a.js", 3));
        assert_eq!(script_of(b"LazyCompile:*get size node:fs:12"), script(b"node:fs", 12));
        assert_eq!(script_of(b"JS:^ file:///a b.mjs:1:1"), script(b"file:///a b.mjs", 1));
        assert_eq!(script_of(b"JS:^evaluated :1:20"), None);
        assert_eq!(script_of(b"Builtin:ArrayPush"), None);
    }

    #[test]
    fn a_character_across_the_sixteenth_byte_is_text() {
        assert!(!starts_oddly("/home/someone/a\u{e9}.js".as_bytes()));
        assert!(starts_oddly(b"/home/\xe9.js"));
    }
}
