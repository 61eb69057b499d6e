//! `--records`: each record of a dump or map as its runtime wrote it, before any repair.

use std::io;
use std::io::Write;
use std::num::NonZeroU32;

use serde::{Serialize, Serializer};

use crate::api::Result;
use crate::format::{Item, RawRow, jitdump, oprofile, perf_map};
use crate::read::jit_file::{Format, JitFile};
use crate::util::{limits, printable};

pub struct Records<'a>(pub &'a JitFile);

/// Addresses are hex strings, as many JSON readers round large numbers.
#[derive(Default, Serialize)]
struct Listed {
    offset: usize,
    kind: &'static str,
    /// In the file's own unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<u64>,
    /// The number of an unknown kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    header_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mapped_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rows: Vec<Row>,
    /// The inlined calls of its tree, which are the frames from 1 on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    calls: Vec<Call>,
}

#[derive(Serialize)]
struct Call {
    name: String,
    parent: u32,
    line: u32,
    /// Where the stretches of its own code start.
    addresses: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    address: String,
    line: i32,
    /// The format calls it the discriminator. Left out where it is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<NonZeroU32>,
    /// Left out where it is that of the row before.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
}

fn hex(address: u64) -> Option<String> {
    Some(format!("{address:#x}"))
}

fn of_kind(kind: &'static str) -> Listed {
    Listed { kind, ..Listed::default() }
}

fn load(address: u64, size: u64, name: &[u8]) -> Listed {
    Listed {
        address: hex(address),
        size: Some(size),
        name: Some(printable(name)),
        ..of_kind("load")
    }
}

fn lines<'a>(
    address: u64,
    count: u64,
    each_row: impl FnOnce(&mut dyn FnMut(RawRow<'a>)) -> Option<()>,
) -> Listed {
    let mut rows = Vec::new();
    let mut last_file = None;
    if count <= limits::ROWS_PER_FUNCTION {
        each_row(&mut |RawRow { address, line, column, file }| {
            let is_repeat = last_file
                .replace(file)
                .is_some_and(|last| std::ptr::eq(last, file) || last == file);
            let file = (!is_repeat).then(|| printable(file));
            let column = NonZeroU32::new(column);
            rows.push(Row { address: format!("{address:#x}"), line, column, file });
        });
    }
    Listed { address: hex(address), rows, ..of_kind("lines") }
}

fn calls(tree: &jitdump::InlineTree, start: u64) -> Vec<Call> {
    let listed = tree.calls().map(|call| Call {
        name: printable(tree.methods[call.method as usize].name),
        parent: call.parent,
        line: call.line,
        addresses: Vec::new(),
    });
    let mut calls: Vec<_> = listed.collect();
    for row in tree.rows().filter(|row| row.frame > 0) {
        calls[row.frame as usize - 1].addresses.extend(hex(start.wrapping_add(row.offset.into())));
    }
    calls
}

fn of_item<Record>(item: Item<Record>, of_record: impl Fn(Record) -> Listed) -> Listed {
    match item {
        Item::Record(record) => of_record(record),
        Item::Damage { offset, len } => {
            Listed { offset, size: Some(len as u64), ..of_kind("damage") }
        }
        Item::Cut { offset, len } => Listed { offset, size: Some(len as u64), ..of_kind("cut") },
    }
}

impl<'a> Records<'a> {
    fn entries(&self) -> Box<dyn Iterator<Item = Listed> + 'a> {
        let bytes: &'a [u8] = &self.0.bytes;
        match self.0.format {
            Format::Jitdump => Box::new(jitdump_entries(bytes).into_iter().flatten()),
            Format::Oprofile => {
                Box::new(oprofile_entries(bytes, self.0.target.is_64).into_iter().flatten())
            }
            Format::PerfMap => Box::new(perf_map::lines(bytes).map(|line| {
                let entry = match line.entry {
                    Some(entry) => load(entry.start, entry.size, entry.name),
                    None => Listed { name: Some(printable(line.text)), ..of_kind("text") },
                };
                Listed { offset: line.offset, ..entry }
            })),
        }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "\n{:>10} {:>17}  record", "offset", "time")?;
        for entry in self.entries() {
            let time = entry.time.map_or_else(|| "-".to_owned(), |time| time.to_string());
            write!(out, "{:>10} {time:>17}  {}", entry.offset, entry.kind)?;
            for (label, address) in [("", entry.address), ("to ", entry.to)] {
                address.map_or(Ok(()), |address| write!(out, " {label}{address}"))?;
            }
            let numbers = [
                ("size", entry.size),
                ("index", entry.index),
                ("id", entry.id.map(u64::from)),
                ("header", entry.header_size),
                ("mapped", entry.mapped_size),
            ];
            for (label, number) in numbers {
                number.map_or(Ok(()), |number| write!(out, " {label} {number}"))?;
            }
            writeln!(out, "{}", entry.name.map(|name| format!("  {name}")).unwrap_or_default())?;
            for Row { address, line, column, file } in entry.rows {
                let column = column.map(|column| format!(" column {column}")).unwrap_or_default();
                let file = file.map(|file| format!(" of {file}")).unwrap_or_default();
                writeln!(out, "{:32}{address} line {line}{column}{file}", "")?;
            }
            for (Call { name, parent, line, addresses }, frame) in entry.calls.into_iter().zip(1..)
            {
                write!(out, "{:32}frame {frame}: {name} from line {line} of frame {parent}", "")?;
                addresses.iter().try_for_each(|address| write!(out, " {address}"))?;
                writeln!(out)?;
            }
        }
        Ok(())
    }
}

impl Serialize for Records<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.entries())
    }
}

fn jitdump_entries(bytes: &[u8]) -> Option<impl Iterator<Item = Listed>> {
    use jitdump::{Body, Record};
    let header = jitdump::Header::parse(bytes)?;
    let of_record = move |Record { offset, size, time, body }| {
        let entry = match body {
            Body::Load(it) => {
                Listed { index: Some(it.index), ..load(it.address, it.size, it.name) }
            }
            Body::Move(jitdump::Move { from, to, size, index, .. }) => Listed {
                address: hex(from),
                to: hex(to),
                size: Some(size),
                index: Some(index),
                ..of_kind("move")
            },
            Body::Lines { address, rows } => {
                let record = &bytes[offset..offset + size];
                let written = jitdump::Rows::new(record, header.endian);
                let tree = jitdump::InlineTree::parse(record, header.endian).and_then(Result::ok);
                let calls = tree.map(|tree| calls(&tree, address)).unwrap_or_default();
                Listed { calls, ..lines(address, rows, |visit| written.visit(visit)) }
            }
            Body::Unwind { data, header_size, mapped_size } => Listed {
                size: Some(data.len() as u64),
                header_size: Some(header_size),
                mapped_size: Some(mapped_size),
                ..of_kind("unwind")
            },
            Body::Close => of_kind("close"),
            Body::Unknown(id) => Listed { id: Some(id), ..of_kind("unknown") },
        };
        Listed { offset, time: Some(time), ..entry }
    };
    Some(jitdump::Reader::new(bytes, &header).map(move |item| of_item(item, of_record)))
}

fn oprofile_entries(bytes: &[u8], is_64: bool) -> Option<impl Iterator<Item = Listed>> {
    use oprofile::{Body, Record};
    let header = oprofile::Header::parse(bytes)?;
    let endian = header.endian;
    let of_record = move |Record { offset, seconds, body, .. }| {
        let entry = match body {
            Body::Load { address, size, name, .. } => load(address, size.into(), name),
            Body::Unload { address } => Listed { address: hex(address), ..of_kind("unload") },
            Body::Lines { address, rows } => lines(address, rows.into(), |visit| {
                oprofile::each_row(bytes, offset, endian, is_64, visit)
            }),
            Body::Close => of_kind("close"),
            Body::Unknown(id) => Listed { id: Some(id), ..of_kind("unknown") },
        };
        Listed { offset, time: Some(seconds), ..entry }
    };
    Some(oprofile::Reader::new(bytes, &header).map(move |item| of_item(item, of_record)))
}
