//! Restores the file names that a runtime spoils.
//!
//! In a name that is freed before it is written, the allocator's links replace the first 16 bytes.
//! The length and the tail survive, and function names often end in the whole path.

use std::borrow::Cow;
use std::collections::HashMap;

use super::escape;
use crate::format::jitdump::OVERWRITTEN_BYTES;
use crate::read::jit_file::Fault;
use crate::runtime::NamedPosition;
use crate::util::limits;

/// Every path in a dump's function names, by what would survive of it. `None` where several
/// would look the same.
#[derive(Default)]
pub struct NamedPaths(HashMap<usize, HashMap<Vec<u8>, Option<Vec<u8>>>>);

impl NamedPaths {
    pub fn named_in<'name>(positions: impl Iterator<Item = NamedPosition<'name>>) -> Self {
        let mut scripts = Self::default();
        let mut last = None;
        for NamedPosition { file: path, .. } in positions {
            if last.replace(path) != Some(path) {
                let by_tail = scripts.0.entry(path.len()).or_default();
                let known =
                    by_tail.entry(tail(path).to_vec()).or_insert_with(|| Some(path.to_vec()));
                known.take_if(|known| known != path);
            }
        }
        scripts
    }

    fn only_match(&self, file: &[u8]) -> Option<&[u8]> {
        self.0.get(&file.len())?.get(tail(file))?.as_deref()
    }

    /// The true name of a file that [`is_odd`], if that is certain.
    pub fn only_possible<'a>(&'a self, file: &'a [u8]) -> Option<&'a [u8]> {
        let mut is_certain = true;
        let restored =
            self.restore(file, None, true, |fault| is_certain &= fault != Fault::FolderLost);
        restored.filter(|_| is_certain)
    }

    /// The true name of a file that [`is_odd`], or as much of it as is certain. `own` is the path
    /// in the function's name, if the row can be from that.
    pub fn restore<'a>(
        &'a self,
        file: &'a [u8],
        own: Option<&'a [u8]>,
        is_expected: bool,
        mut report: impl FnMut(Fault),
    ) -> Option<&'a [u8]> {
        // A runtime may write a string as it holds it, in Latin-1.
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
        if !is_expected && !file.contains(&0) {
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
    !escape::is_plain(file) && (starts_oddly(file) || str::from_utf8(file).is_err())
}

/// Whether `file` can be taken as it is.
pub fn is_sound(file: &[u8]) -> bool {
    !file.is_empty() && file.len() <= limits::FILE_NAME_BYTES && !is_odd(file)
}

/// Whether two names that are not equal are of different files, and not just overwritten.
pub fn differ(one: &[u8], other: &[u8]) -> bool {
    !is_odd(one) && !is_odd(other) || tail(one) != tail(other)
}

/// Whether the part of `file` that can be overwritten is anything but text.
fn starts_oddly(file: &[u8]) -> bool {
    let head = &file[..file.len().min(OVERWRITTEN_BYTES)];
    let is_cut_character =
        |error: std::str::Utf8Error| error.error_len().is_none() && head.len() < file.len();
    head.iter().any(u8::is_ascii_control)
        || str::from_utf8(head).is_err_and(|error| !is_cut_character(error))
}

/// The path in a `file://` URL, or else `file` itself.
pub fn from_url(file: &[u8], mut report: impl FnMut(Fault)) -> Cow<'_, [u8]> {
    let Some(rest) = file.strip_prefix(b"file://") else { return Cow::Borrowed(file) };
    report(Fault::FileUrl);
    let rest =
        rest.strip_prefix(b"localhost").filter(|path| path.starts_with(b"/")).unwrap_or(rest);
    let end = memchr::memchr2(b'?', b'#', rest).unwrap_or(rest.len());
    percent_encoding::percent_decode(&rest[..end]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_across_the_sixteenth_byte_is_text() {
        assert!(!starts_oddly("/home/someone/a\u{e9}.js".as_bytes()));
        assert!(starts_oddly(b"/home/\xe9.js"));
    }
}
