//! Decides which of a runtime's files go into `record`'s folder: those that our switches cause.

use core::ffi::CStr;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use crate::c::{self, Text};
use crate::staging;

/// The files that are written in our folder instead of the runtime's own.
pub const DUMP: u8 = 1;
pub const MAP: u8 = 2;
pub const V8_LOG: u8 = 4;
/// The runtime buffers its dump, and writes it under a lock, so that it can have a `stream`.
pub const BUFFERED: u8 = 8;

static RULES: AtomicU8 = AtomicU8::new(0);

pub fn add_rules(rules: u8) {
    RULES.fetch_or(rules, Relaxed);
}

#[inline]
pub fn has_rules() -> bool {
    RULES.load(Relaxed) != 0
}

pub enum Route {
    /// The file is made in our folder.
    Moved,
    /// The same, through a stream.
    Streamed,
    /// The user asked for it. It is made as it would be, and a stream writes a copy.
    Copied,
}

/// `None` for a file that is left alone.
pub fn route(path: &CStr) -> Option<Route> {
    let name = c::base_name(path.to_bytes());
    let rules = RULES.load(Relaxed);
    if is_own(name, b"jit-", b".dump") {
        return match (rules & DUMP != 0, rules & BUFFERED != 0) {
            (true, true) => Some(Route::Streamed),
            (true, false) => Some(Route::Moved),
            (false, true) => Some(Route::Copied),
            (false, false) => None,
        };
    }
    if rules & MAP != 0 && is_own(name, b"perf-", b".map") {
        return Some(Route::Moved);
    }
    (rules & V8_LOG != 0 && is_own(name, b"isolate-0x", b"-v8.log")).then_some(Route::Streamed)
}

/// Whether `name` has that start and end, and this process's PID between them.
fn is_own(name: &[u8], start: &[u8], end: &[u8]) -> bool {
    let middle = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    let Some(middle) = middle else { return false };
    let Some(pid) = staging::pid() else { return false };
    middle.split(|&byte| byte == b'-').any(|part| part == pid.bytes())
}

/// The file of the same name in our folder.
pub fn our_path(path: &CStr) -> Option<Text> {
    Text::join(&[staging::folder()?.bytes(), b"/", c::base_name(path.to_bytes())])
}
