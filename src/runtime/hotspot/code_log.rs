//! HotSpot's log of the methods that it installs and frees, as written with
//! `-Xlog:nmethod+install,codecache=debug:file=/tmp/perf-%p.log:timenanos`.
//!
//! The JVM's perf map lists only what is there at one moment. The log tells since when: it gives
//! each install a name but no address, and each free an address but no size.

use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::DumpTime;

/// No compiled method is larger. C1 stops at `NMethodSizeLimit`, and C2 at `MaxNodeLimit`.
const LARGEST_METHOD: u64 = 1 << 20;

/// Times are on the monotonic clock.
#[derive(Default)]
pub struct CodeLog<'log> {
    /// The last time that a method of each name was installed.
    installs: FxHashMap<&'log [u8], DumpTime>,
    /// By address.
    frees: Vec<(u64, DumpTime)>,
}

impl<'log> CodeLog<'log> {
    /// `None` if it tells of no install with a time. Other lines are skipped, as a log can have
    /// more tags switched on.
    pub fn parse(text: &'log [u8]) -> Option<Self> {
        let mut log = Self::default();
        for (time, message) in text.split(|&byte| byte == b'\n').filter_map(timed_message) {
            if message.starts_with(b"Installing ") {
                log.installs.extend(method_in(message).map(|name| (name, time)));
            } else if let Some(address) = freed_address(message) {
                log.frees.push((address, time));
            }
        }
        log.frees.sort_unstable();
        (!log.installs.is_empty()).then_some(log)
    }

    /// For each entry of the map, the last time that another method may have been freed at its
    /// addresses. `entries` are their ranges and names, by address.
    pub fn last_frees<'map>(
        &self,
        entries: impl Iterator<Item = (Range<u64>, &'map [u8])>,
    ) -> impl Iterator<Item = Option<DumpTime>> {
        let mut frees = self.frees.iter().peekable();
        let mut reaching = BinaryHeap::new();
        entries.map(move |(range, name)| {
            while let Some(&(address, time)) = frees.next_if(|(address, _)| *address < range.end) {
                reaching.push((time, address));
            }
            let installed = method_in(name).and_then(|name| self.installs.get(name));
            // A freed method ended before any entry that was already there beside it.
            while let Some(&(time, address)) = reaching.peek()
                && (installed.is_some_and(|&installed| installed < time)
                    || range.start.saturating_sub(address) > LARGEST_METHOD)
            {
                reaching.pop();
            }
            reaching.peek().map(|&(time, _)| time)
        })
    }
}

/// `[1273668081734ns] MESSAGE`, with any other decorations after the time.
fn timed_message(line: &[u8]) -> Option<(DumpTime, &[u8])> {
    let (decorations, message) = line.split_at(memchr::memmem::find(line, b"] ")?);
    // `uptimenanos` has the same form, and would come second.
    let time = str::from_utf8(decorations)
        .ok()?
        .split(['[', ']'])
        .find_map(|decoration| decoration.trim().strip_suffix("ns")?.parse().ok())?;
    Some((DumpTime(time), &message[2..]))
}

/// `CLASS.METHOD`, which stands before the parameters in both the log and the map.
fn method_in(text: &[u8]) -> Option<&[u8]> {
    text[..memchr::memrchr(b'(', text)?].rsplit(|&byte| byte == b' ').next()
}

/// `nmethod::purge` logs `Flushing nmethod ID/ADDRESS, …`, and older versions `*flushing …`.
fn freed_address(message: &[u8]) -> Option<u64> {
    let rest = message.strip_prefix(b"Flushing ").or(message.strip_prefix(b"*flushing "))?;
    let rest = &rest[memchr::memmem::find(rest, b"/0x")? + 3..];
    let digits = rest.split(|byte| !byte.is_ascii_hexdigit()).next()?;
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
