//! Collects the records of a jitdump.

use std::collections::HashSet;

use super::draft::Draft;
use super::fault_kinds::Fault;
use crate::code::Function;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Item;
use crate::format::jitdump::{
    Body, COUNTER_TIMES, HEADER_SIZE, Header, LOAD_NAME_OFFSET, Reader, Record,
};
use crate::host::Mapped;

/// What V8 puts in the header's unused field.
const V8_PADDING: u32 = 0xdead_beef;

pub fn read(file: &Mapped) -> Result<Draft> {
    let Some(header) = Header::parse(file) else {
        let advice = "let the runtime run for longer, and end it normally";
        let error = Error::new(ErrorKind::Damaged, file.path(), "ends inside its header", advice);
        return Err(error.at(file.len() as u64));
    };
    let reader = Reader::new(file, &header);
    let mut draft = begin(&header, reader.offset());
    let mut is_closed = false;
    for item in reader {
        match item {
            Item::Record(record) => {
                is_closed = matches!(record.body, Body::Close);
                add(&mut draft, &record);
            }
            Item::Damage { offset, len } => draft.damaged(offset, len),
            // A writer that sized its file in advance, and finished.
            Item::Cut { offset, .. }
                if is_closed && file[offset..].iter().all(|&byte| byte == 0) => {}
            Item::Cut { offset, len } => draft.cut(offset, len),
        }
    }
    if draft.functions.is_empty() {
        refuse_if_unreadable(file, &header, &draft)?;
    }
    note_repeated_indexes(&mut draft);
    Ok(draft)
}

fn begin(header: &Header, first_record: usize) -> Draft {
    let mut draft = Draft::default();
    draft.endian = Some(header.endian);
    draft.machine = Some(header.machine);
    draft.pid = Some(header.pid);
    draft.header_time = header.time;
    draft.is_v8 = header.padding == V8_PADDING;
    // Among bits that were never initialised, the counter bit means nothing either.
    draft.has_counter_times = header.flags == COUNTER_TIMES;
    if header.version > 1 {
        draft.faults.add(Fault::HeaderVersion, 4);
    }
    if header.size as usize != first_record {
        draft.faults.add(Fault::HeaderSize, 8);
    }
    if header.flags > COUNTER_TIMES {
        draft.faults.add(Fault::HeaderFlags, 32);
    }
    draft
}

fn add(draft: &mut Draft, record: &Record) {
    let &Record { offset, time, .. } = record;
    match record.body {
        Body::Load(ref load) => {
            let function = Function {
                start: load.address,
                index: load.index,
                time,
                pid: load.pid,
                name_at: (offset + LOAD_NAME_OFFSET) as u64,
                has_code: load.padding().is_some(),
                ..Function::default()
            };
            if draft.load(offset, function, load.size, load.name.len()) {
                match load.code() {
                    None => draft.faults.add(Fault::NoCode, offset as u64),
                    Some(code) if code.as_ptr_range().end != load.after_name.as_ptr_range().end => {
                        draft.faults.add(Fault::PaddedLoad, offset as u64);
                    }
                    Some(_) => {}
                }
            }
        }
        Body::Move { from, to, size, index } => {
            draft.relocate(offset, time, (from, to), size, index)
        }
        Body::Lines { address, rows } => draft.table(offset, address, rows),
        Body::Unwind { data, header_size, .. } => {
            draft.counts.unwind_tables += 1;
            if data.len() as u64 != header_size {
                draft.unwinds.push(offset as u64);
            }
        }
        Body::Close => {}
        Body::Unknown(_) => return draft.faults.add(Fault::UnknownRecord, offset as u64),
    }
    draft.last_time = draft.last_time.max(time);
}

/// A dump whose first record is only unfinished is young, and no error.
fn refuse_if_unreadable(file: &Mapped, header: &Header, draft: &Draft) -> Result<()> {
    const REPLACEMENT_CHARACTER: &[u8] = b"\xef\xbf\xbd";
    let Some(offset) =
        [Fault::Damage, Fault::Cut].into_iter().find_map(|fault| draft.faults.first(fault))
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

fn note_repeated_indexes(draft: &mut Draft) {
    let loads = || draft.functions.iter().filter(|function| function.moved_from == 0);
    if loads().is_sorted_by(|one, next| one.index < next.index) {
        return;
    }
    let mut seen = HashSet::new();
    for load in loads().filter(|load| !seen.insert(load.index)) {
        draft.faults.add(Fault::RepeatedIndex, load.name_at - LOAD_NAME_OFFSET as u64);
    }
}
