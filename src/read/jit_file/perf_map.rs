//! Collects the entries of a perf map.
//!
//! A line that is no entry is either broken or the rest of a name that holds a newline. It joins
//! the name above only on evidence, since a wrong join would spoil a good entry.

use super::collector::Collector;
use super::fault_kinds::Fault;
use super::{Format, wrong_file};
use crate::api::Result;
use crate::format::perf_map::{Line, lines};
use crate::format::sniff;
use crate::model::{Function, TimeUnit};
use crate::os::Mapped;
use crate::runtime;
use crate::util::limits;

/// How many lines one name may span.
const LONGEST_RUN: usize = 1000;

pub fn read(file: &Mapped) -> Result<Collector> {
    let mut collector = Collector::new(TimeUnit::None);
    let mut lines = lines(file).peekable();
    let mut run = Vec::new();
    while let Some(line) = lines.next() {
        let Some(entry) = &line.entry else {
            collector.faults.add(Fault::BadLine, line.offset as u64);
            continue;
        };
        while run.len() < LONGEST_RUN
            && let Some(next) =
                lines.next_if(|next| next.entry.is_none() && !is_broken_entry(next.text))
        {
            run.push(next);
        }
        let joined = rest_of_name(entry.name, &run);
        let name_at = end_of(&line) - entry.name.len();
        let name_len = end_of(run[..joined].last().unwrap_or(&line)) - name_at;
        let index = collector.counts.functions;
        let function =
            Function { start: entry.start, index, name_at: name_at as u64, ..Function::default() };
        collector.load(line.offset, function, entry.size, name_len);
        for bad in run.drain(..).skip(joined) {
            collector.faults.add(Fault::BadLine, bad.offset as u64);
        }
    }
    if collector.counts.functions == 0 && collector.faults.has(Fault::BadLine) {
        return Err(wrong_file(file, sniff::UNKNOWN, Format::PerfMap));
    }
    Ok(collector)
}

fn end_of(line: &Line) -> usize {
    line.offset + line.text.len()
}

/// Whether the line starts with something much like an address.
fn is_broken_entry(text: &[u8]) -> bool {
    let word = text.trim_ascii_start().split(u8::is_ascii_whitespace).next().unwrap_or_default();
    let digits = word.iter().filter(|byte| byte.is_ascii_hexdigit()).count();
    word.starts_with(b"0x") || digits >= 4 && digits * 4 >= word.len() * 3
}

/// How many of the `following` lines belong to `name`.
fn rest_of_name(name: &[u8], following: &[Line]) -> usize {
    let Some(first) = following.first() else { return 0 };
    let room = limits::NAME_BYTES.saturating_sub(name.len() + 2);
    let following =
        &following[..following.partition_point(|line| end_of(line) - first.offset <= room)];
    runtime::v8::continuation(name, following.iter().map(|line| line.text))
}
