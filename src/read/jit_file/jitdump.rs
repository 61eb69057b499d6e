//! Collects the records of a jitdump.

use std::collections::HashSet;
use std::num::NonZeroU32;

use super::collector::Collector;
use super::fault_kinds::Fault;
use super::repeats::WithoutRepeats;
use crate::api::{Error, ErrorKind, Result};
use crate::format::Item;
use crate::format::jitdump::{
    Body, CAPTURE_MARK, COUNTER_TIMES, HEADER_SIZE, Header, LOAD_NAME_OFFSET, Reader, Record,
    has_tree, stated_size,
};
use crate::model::{DumpTime, Function, Pid, TimeUnit};
use crate::os::{Mapped, prefetch_after};

pub fn read(file: &Mapped) -> Result<Collector> {
    let Some(header) = Header::parse(file) else {
        let advice = "let the runtime run for longer, and end it normally";
        let error = Error::new(ErrorKind::Damaged, file.path(), "ends inside its header", advice);
        return Err(error.at(file.len() as u64));
    };
    let mut collector = collect(file, &header);
    if collector.faults.has(Fault::Damage)
        && let Some(copy) = WithoutRepeats::of(file)
    {
        collector = collect(&copy.bytes, &header);
        for (offset, len) in copy.repeats() {
            collector.faults.add_lost_bytes(Fault::Repeat, offset, len);
        }
        collector.without_repeats = Some(copy);
    }
    if collector.functions.is_empty() {
        refuse_if_unreadable(file, &header, &collector)?;
    }
    note_repeated_indexes(&mut collector);
    Ok(collector)
}

fn collect(file: &[u8], header: &Header) -> Collector {
    let reader = Reader::new(file, header);
    let mut collector = begin(header, reader.offset());
    let mut is_closed = false;
    for item in reader {
        match item {
            Item::Record(record) => {
                prefetch_after(file, record.offset, record.size);
                is_closed = matches!(record.body, Body::Close);
                if stated_size(file, record.offset, header.endian) != Some(record.size) {
                    collector.faults.add(Fault::TableSize, record.offset as u64);
                    collector.table_sizes.push((record.offset as u64, record.size));
                }
                if matches!(record.body, Body::Lines { .. }) {
                    collector.has_inline_trees |= has_tree(&file[record.offset..][..record.size]);
                }
                add(&mut collector, &record);
            }
            Item::Damage { offset, len } => collector.damaged(offset, len),
            // A writer that sized its file in advance, and finished.
            Item::Cut { offset, .. }
                if is_closed && file[offset..].iter().all(|&byte| byte == 0) => {}
            Item::Cut { offset, len } => collector.cut(offset, len),
        }
    }
    collector
}

fn begin(header: &Header, first_record: usize) -> Collector {
    // Among bits that were never initialised, the counter bit means nothing either.
    let is_counted = header.flags == COUNTER_TIMES;
    let mut collector =
        Collector::new(if is_counted { TimeUnit::CounterTick } else { TimeUnit::Nanosecond });
    collector.endian = Some(header.endian);
    collector.machine = Some(header.machine);
    collector.pid = Some(Pid(header.pid));
    collector.header_time = DumpTime(header.time);
    collector.header_mark = Some(header.padding);
    if header.version > 1 {
        collector.faults.add(Fault::HeaderVersion, 4);
    }
    if header.size as usize != first_record {
        collector.faults.add(Fault::HeaderSize, 8);
    }
    if header.flags > COUNTER_TIMES {
        collector.faults.add(Fault::HeaderFlags, 32);
    }
    collector
}

fn add(collector: &mut Collector, record: &Record) {
    let offset = record.offset;
    let time = DumpTime(record.time);
    match record.body {
        Body::Load(ref load) => {
            let function = Function {
                start: load.address,
                index: load.index,
                time,
                pid: Some(Pid(load.pid)),
                tid: NonZeroU32::new(load.tid),
                name_at: (offset + LOAD_NAME_OFFSET) as u64,
                has_code: load.padding().is_some(),
                ..Function::default()
            };
            if collector.load(offset, function, load.size, load.name.len()) {
                collector.paddings.add(load, offset as u64, &mut collector.faults);
            }
        }
        Body::Move(ref moved) => collector.relocate(offset, time, moved),
        Body::Lines { address, rows } if collector.header_mark == Some(CAPTURE_MARK) => {
            let absent_at = &mut collector.history.absent_at;
            absent_at.resize(collector.functions.len(), DumpTime(u64::MAX));
            absent_at.push(time);
            if rows > 0 {
                collector.table(offset, address, rows);
            }
        }
        Body::Lines { address, rows } => collector.table(offset, address, rows),
        Body::Unwind { data, header_size, .. } => {
            collector.counts.unwind_tables += 1;
            if data.len() as u64 != header_size {
                collector.unwinds.push(offset as u64);
            }
        }
        Body::Close => {}
        Body::Unknown(_) => return collector.faults.add(Fault::UnknownRecord, offset as u64),
    }
    collector.history.last_time = collector.history.last_time.max(time);
}

/// A dump whose first record is only unfinished is young, and no error.
fn refuse_if_unreadable(file: &Mapped, header: &Header, collector: &Collector) -> Result<()> {
    const REPLACEMENT_CHARACTER: &[u8] = b"\xef\xbf\xbd";
    let Some(offset) =
        [Fault::Damage, Fault::Cut].into_iter().find_map(|fault| collector.faults.first(fault))
    else {
        return Ok(());
    };
    let start = &file[..file.len().min(2 * HEADER_SIZE)];
    let field = |at| header.endian.u32(file, offset as usize + at);
    let (cause, advice) = if memchr::memmem::find(start, REPLACEMENT_CHARACTER).is_some() {
        ("was damaged by a conversion to text", "copy the original again, as a binary file")
    } else if field(0).is_some_and(|kind| kind > 0xff) || field(4).is_some_and(|size| size < 16) {
        ("holds no readable function", "record again")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Damaged, file.path(), cause, advice).at(offset))
}

fn note_repeated_indexes(collector: &mut Collector) {
    let loads = || collector.functions.iter().filter(|function| function.is_load());
    if loads().is_sorted_by(|one, next| one.index < next.index) {
        return;
    }
    let mut seen = HashSet::new();
    for load in loads().filter(|load| !seen.insert(load.index)) {
        collector.faults.add(Fault::RepeatedIndex, load.name_at - LOAD_NAME_OFFSET as u64);
    }
}
