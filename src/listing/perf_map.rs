//! Collects the entries of a perf map.
//!
//! A line that is no entry is either broken or the rest of a name that holds a newline. It joins
//! the name above only on evidence, since a wrong join would spoil a good entry.

use super::draft::Draft;
use super::fault_kinds::Fault;
use super::{Kind, scripts, wrong_file};
use crate::code::Function;
use crate::error::Result;
use crate::format::perf_map::{Line, lines};
use crate::format::sniff;
use crate::host::Mapped;
use crate::limits;

/// How many lines one name may span.
const LONGEST_RUN: usize = 1000;

pub fn read(file: &Mapped) -> Result<Draft> {
    let mut draft = Draft::default();
    let mut lines = lines(file).peekable();
    let mut run = Vec::new();
    while let Some(line) = lines.next() {
        let Some(entry) = &line.entry else {
            draft.faults.add(Fault::BadLine, line.offset as u64);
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
        let index = draft.counts.functions;
        let function =
            Function { start: entry.start, index, name_at: name_at as u64, ..Function::default() };
        draft.load(line.offset, function, entry.size, name_len);
        for bad in run.drain(..).skip(joined) {
            draft.faults.add(Fault::BadLine, bad.offset as u64);
        }
    }
    if draft.counts.functions == 0 && draft.faults.has(Fault::BadLine) {
        return Err(wrong_file(file, sniff::UNKNOWN, Kind::PerfMap));
    }
    Ok(draft)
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
///
/// V8 starts a name with a tag, and ends a function's with its place. So a tagged name without a
/// place goes on up to a line that has one. A regular expression's name is its free-form source.
fn rest_of_name(name: &[u8], following: &[Line]) -> usize {
    let Some(first) = following.first() else { return 0 };
    let room = limits::NAME_BYTES.saturating_sub(name.len() + 2);
    let following =
        &following[..following.partition_point(|line| end_of(line) - first.offset <= room)];
    let tag_len = name.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    let has_place = |text| scripts::without_place(text).is_some();
    match name.split_at(tag_len) {
        (b"RegExp", [b':' | b'.', ..]) => following.len(),
        (
            b"JS" | b"Function" | b"LazyCompile" | b"InterpretedFunction" | b"Script" | b"Eval",
            [b':', ..],
        ) if !has_place(name) => {
            following.iter().position(|line| has_place(line.text)).map_or(0, |last| last + 1)
        }
        _ => 0,
    }
}
