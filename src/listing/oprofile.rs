//! Collects the records of an OProfile agent dump.

use super::draft::Draft;
use super::fault_kinds::Fault;
use crate::code::Function;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Item;
use crate::format::oprofile::{Body, Header, LOAD_NAME_OFFSET, Reader, Record};
use crate::host::Mapped;

pub fn read(file: &Mapped) -> Result<Draft> {
    let Some(header) = Header::parse(file) else {
        let cause = "has a header that is cut short or states a false size";
        return Err(Error::new(ErrorKind::Damaged, file.path(), cause, "record again").at(8));
    };
    let mut draft = Draft::default();
    draft.endian = Some(header.endian);
    draft.bfd_name = Some(header.target.to_vec());
    draft.header_time = nanoseconds(header.seconds);
    if header.version != 1 {
        draft.faults.add(Fault::HeaderVersion, 4);
    }
    for item in Reader::new(file, &header) {
        match item {
            Item::Record(record) => add(&mut draft, &record),
            Item::Damage { offset, len } => draft.damaged(offset, len),
            Item::Cut { offset, len } => draft.cut(offset, len),
        }
    }
    Ok(draft)
}

fn add(draft: &mut Draft, record: &Record) {
    let (offset, time) = (record.offset, nanoseconds(record.seconds));
    match record.body {
        Body::Load { address, size, name, has_code } => {
            let (index, name_at) = (draft.counts.functions, (offset + LOAD_NAME_OFFSET) as u64);
            let function =
                Function { start: address, index, time, name_at, has_code, ..Function::default() };
            draft.load(offset, function, size.into(), name.len());
        }
        Body::Unload { address } => draft.unload(offset, time, address),
        Body::Lines { address, rows } => draft.table(offset, address, rows.into()),
        Body::Close => {}
        Body::Unknown(_) => return draft.faults.add(Fault::UnknownRecord, offset as u64),
    }
    draft.last_time = draft.last_time.max(time);
}

fn nanoseconds(seconds: u64) -> u64 {
    seconds.saturating_mul(1_000_000_000)
}
