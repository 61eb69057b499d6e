//! Collects the records of an OProfile agent dump.

use std::collections::HashSet;

use super::collector::Collector;
use super::fault_kinds::Fault;
use crate::api::{Error, ErrorKind, Result};
use crate::format::Item;
use crate::format::oprofile::{Body, Header, LOAD_NAME_OFFSET, Reader, Record};
use crate::model::{DumpTime, Function, TimeUnit};
use crate::os::Mapped;
use crate::runtime::hotspot;

pub fn read(file: &Mapped) -> Result<Collector> {
    let Some(header) = Header::parse(file) else {
        let cause = "has a header that is cut short or states a false size";
        return Err(Error::new(ErrorKind::Damaged, file.path(), cause, "record again").at(8));
    };
    let mut collector = Collector::new(TimeUnit::Second);
    collector.endian = Some(header.endian);
    collector.bfd_name = Some(header.target.to_vec());
    collector.header_time = DumpTime::of_seconds(header.seconds);
    if header.version != 1 {
        collector.faults.add(Fault::HeaderVersion, 4);
    }
    let mut java_methods = HashSet::new();
    for item in Reader::new(file, &header) {
        match item {
            Item::Record(record) => add(&mut collector, &record, &mut java_methods),
            Item::Damage { offset, len } => collector.damaged(offset, len),
            Item::Cut { offset, len } => collector.cut(offset, len),
        }
    }
    Ok(collector)
}

/// `java_methods` has the addresses at which the last load was of one.
fn add(collector: &mut Collector, record: &Record, java_methods: &mut HashSet<u64>) {
    let offset = record.offset;
    let time = DumpTime::of_seconds(record.seconds);
    match record.body {
        Body::Load { address, size, name, has_code } => {
            let index = collector.counts.functions;
            let name_at = (offset + LOAD_NAME_OFFSET) as u64;
            let function =
                Function { start: address, index, time, name_at, has_code, ..Function::default() };
            collector.load(offset, function, size.into(), name.len());
            if str::from_utf8(name).is_ok_and(hotspot::has_descriptor) {
                java_methods.insert(address);
            } else {
                java_methods.remove(&address);
            }
        }
        Body::Unload { address } => collector.unload(offset, time, address),
        Body::Lines { address, rows } => {
            // Only OProfile's own agent names methods so in this format. Its
            // `create_debug_line_info` takes the first line that starts after the bytecode, and
            // the true one cannot be had without the class.
            if java_methods.contains(&address) {
                collector.counts.line_tables += 1;
                collector.faults.add(Fault::ShiftedLines, offset as u64);
            } else {
                collector.table(offset, address, rows.into());
            }
        }
        Body::Close => {}
        Body::Unknown(_) => return collector.faults.add(Fault::UnknownRecord, offset as u64),
    }
    collector.history.last_time = collector.history.last_time.max(time);
}
