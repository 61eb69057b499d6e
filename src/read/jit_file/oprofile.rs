//! Collects the records of an OProfile agent dump.

use super::collector::Collector;
use super::fault_kinds::Fault;
use crate::api::{Error, ErrorKind, Result};
use crate::format::Item;
use crate::format::oprofile::{Body, Header, LOAD_NAME_OFFSET, Reader, Record};
use crate::model::{DumpTime, Function, TimeUnit};
use crate::os::Mapped;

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
    for item in Reader::new(file, &header) {
        match item {
            Item::Record(record) => add(&mut collector, &record),
            Item::Damage { offset, len } => collector.damaged(offset, len),
            Item::Cut { offset, len } => collector.cut(offset, len),
        }
    }
    Ok(collector)
}

fn add(collector: &mut Collector, record: &Record) {
    let offset = record.offset;
    let time = DumpTime::of_seconds(record.seconds);
    match record.body {
        Body::Load { address, size, name, has_code } => {
            let index = collector.counts.functions;
            let name_at = (offset + LOAD_NAME_OFFSET) as u64;
            let function =
                Function { start: address, index, time, name_at, has_code, ..Function::default() };
            collector.load(offset, function, size.into(), name.len());
        }
        Body::Unload { address } => collector.unload(offset, time, address),
        Body::Lines { address, rows } => collector.table(offset, address, rows.into()),
        Body::Close => {}
        Body::Unknown(_) => return collector.faults.add(Fault::UnknownRecord, offset as u64),
    }
    collector.history.last_time = collector.history.last_time.max(time);
}
