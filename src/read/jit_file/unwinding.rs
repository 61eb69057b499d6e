//! Gives each entry of an unwinding record to the function at its address.

use std::collections::BTreeMap;

use super::collector::is_unbroken;
use super::fault_kinds::Fault;
use super::{Faults, JitFile};
use crate::format::eh_frame::{Fde, Section};
use crate::format::jitdump::{Body, UNWIND_DATA_OFFSET, record_at};
use crate::model::{Function, UnwindEntry};

/// Where an FDE lies in the dump, and which part of its function it covers.
#[derive(Clone, Copy)]
pub struct UnwindRef {
    section_at: usize,
    section_len: u32,
    entry: u32,
    offset: u32,
    size: u32,
}

impl UnwindRef {
    pub fn resolve<'a>(&self, file: &'a JitFile) -> Option<UnwindEntry<'a>> {
        let bytes = file.records().get(self.section_at..)?.get(..self.section_len as usize)?;
        let fde = section(file, bytes).fde_at(self.entry as usize)?;
        Some(UnwindEntry { offset: self.offset, size: self.size, fde })
    }
}

impl JitFile {
    /// The entry that covers the byte at `offset` in `function`.
    pub fn unwind_entry_at(&self, function: &Function, offset: u64) -> Option<UnwindEntry<'_>> {
        let own = self.unwind_entries.get(function.first_unwind_entry as usize..)?;
        let own = own.get(..function.unwind_entries.into())?;
        let entry = own[..own.partition_point(|entry| u64::from(entry.offset) <= offset)].last()?;
        if offset - u64::from(entry.offset) < entry.size.into() {
            entry.resolve(self)
        } else {
            None
        }
    }
}

fn section<'a>(file: &JitFile, bytes: &'a [u8]) -> Section<'a> {
    Section { bytes, endian: file.target.endian, address_size: file.target.address_size() }
}

/// The `.eh_frame` of one unwinding record.
struct Table<'a> {
    at: usize,
    len: u32,
    entries: Vec<(usize, Fde<'a>)>,
    /// Its address, and a mask of the bits that are known, if the record states it.
    address: Option<(u64, u64)>,
}

fn table_at(file: &JitFile, record: u64) -> Option<Table<'_>> {
    let Body::Unwind { data, header_size, .. } =
        record_at(file.records(), record as usize, file.target.endian)?.body
    else {
        return None;
    };
    let at = record as usize + UNWIND_DATA_OFFSET;
    let header_size = usize::try_from(header_size).ok()?;
    let len = data.len().checked_sub(header_size)?;
    let usual = section(file, &data[..len]);
    let after_header = section(file, &data[header_size..]);
    if usual.starts_with_cie() || !after_header.starts_with_cie() {
        return Some(Table { at, len: len as u32, entries: usual.fdes()?, address: None });
    }
    // JITLink writes the header first, with as much of the absolute address as fits.
    let header = &data[..header_size];
    let is_absolute = header.get(1).is_some_and(|encoding| encoding & 0xf0 == 0);
    let is_wide =
        header.get(1).is_some_and(|encoding| matches!(encoding & 0x07, 0 | 4)) && file.target.is_64;
    let whole =
        file.target.endian.u64(header, 4).filter(|_| is_wide).map(|address| (address, u64::MAX));
    let address =
        whole.or_else(|| Some((file.target.endian.u32(header, 4)?.into(), u32::MAX.into())));
    let entries = after_header.fdes()?;
    let address = address.filter(|_| is_absolute);
    Some(Table { at: at + header_size, len: len as u32, entries, address })
}

/// An entry whose function has not been loaded yet.
struct Waiting {
    record: u64,
    start: u64,
    known_bits: u64,
    entry_ref: UnwindRef,
}

struct Pairing<'a> {
    file: &'a JitFile,
    faults: &'a mut Faults,
    /// By the low half of the address, which is all that some records give.
    waiting: BTreeMap<u32, Waiting>,
    entries: Vec<UnwindRef>,
}

pub fn attach(
    file: &JitFile,
    functions: &mut [Function],
    records: &[u64],
    damage: &[u64],
    faults: &mut Faults,
) -> Vec<UnwindRef> {
    let mut pairing = Pairing { file, faults, waiting: BTreeMap::new(), entries: Vec::new() };
    let mut records = records.iter().copied().peekable();
    for function in functions.iter_mut().filter(|function| function.is_load()) {
        let precedes = |record: &u64| *record < function.name_at;
        while let Some(record) = records.next_if(precedes) {
            let is_next = !records.peek().is_some_and(precedes)
                && is_unbroken(damage, record, function.name_at);
            pairing.read(record, is_next.then_some(function));
        }
        if !pairing.waiting.is_empty() {
            pairing.claim(function, damage);
        }
    }
    for record in records {
        pairing.faults.add(Fault::FramesWithoutLoad, record);
    }
    for unclaimed in pairing.waiting.values() {
        pairing.faults.add_once(Fault::FramesWithoutLoad, unclaimed.record);
    }
    pairing.entries.shrink_to_fit();
    pairing.entries
}

impl Pairing<'_> {
    /// `next` is the load that directly follows the record.
    fn read(&mut self, record: u64, next: Option<&Function>) {
        let Some(table) = table_at(self.file, record) else {
            return self.faults.add(Fault::FramesUnreadable, record);
        };
        if table.address.is_some() {
            self.faults.add(Fault::FramesHeaderFirst, record);
        }
        // By the specification, the section lies after the code, at the next multiple of 8.
        let after_code =
            next.map(|next| next.start.wrapping_add(u64::from(next.size).next_multiple_of(8)));
        for &(entry, fde) in table.entries.iter().filter(|(_, fde)| fde.size > 0) {
            let base = match table.address {
                _ if !fde.is_relative => Some((0, u64::MAX)),
                None => after_code.map(|address| (address, u64::MAX)),
                stated => stated,
            };
            let Some((base, known_bits)) = base else {
                self.faults.add_once(Fault::FramesWithoutLoad, record);
                continue;
            };
            let mut start = self.file.code_address(base.wrapping_add(fde.start));
            let is_lone = table.entries.len() == 1 && fde.is_relative && table.address.is_none();
            if let Some(function) =
                next.filter(|function| is_lone && misses(start, fde.size, function))
            {
                self.faults.add(Fault::FrameMisplaced, record);
                start = function.start;
            }
            let size = fde.size.min(u32::MAX.into()) as u32;
            let entry_ref = UnwindRef {
                section_at: table.at,
                section_len: table.len,
                entry: entry as u32,
                offset: 0,
                size,
            };
            if let Some(older) =
                self.waiting.insert(start as u32, Waiting { record, start, known_bits, entry_ref })
            {
                self.faults.add_once(Fault::FramesWithoutLoad, older.record);
            }
        }
    }

    fn claim(&mut self, function: &mut Function, damage: &[u64]) {
        let low = function.start as u32;
        let first = self.entries.len();
        let last = low.wrapping_add(function.size - 1);
        let keys = if low <= last {
            [Some(low..=last), None]
        } else {
            [Some(low..=u32::MAX), Some(0..=last)]
        };
        let mut covered = 0;
        for keys in keys.into_iter().flatten() {
            while let Some(key) = self.waiting.range(keys.clone()).next().map(|(key, _)| *key)
                && let Some(Waiting { record, start, known_bits, entry_ref }) =
                    self.waiting.remove(&key)
            {
                let offset = key.wrapping_sub(low);
                let is_inside = (start ^ (function.start + u64::from(offset))) & known_bits == 0;
                let has_room = self.entries.len() - first < usize::from(u16::MAX)
                    && self.entries.len() < u32::MAX as usize;
                if is_inside
                    && offset >= covered
                    && has_room
                    && is_unbroken(damage, record, function.name_at)
                {
                    let size = entry_ref.size.min(function.size - offset);
                    self.entries.push(UnwindRef { offset, size, ..entry_ref });
                    covered = offset + size;
                } else {
                    self.faults.add_once(Fault::FramesWithoutLoad, record);
                }
            }
        }
        function.first_unwind_entry = first as u32;
        function.unwind_entries = (self.entries.len() - first) as u16;
    }
}

/// Whether an entry has about the size of `function` or less, and yet does not lie in it.
fn misses(start: u64, size: u64, function: &Function) -> bool {
    let offset = start.wrapping_sub(function.start);
    let room = u64::from(function.size);
    offset != 0 && offset.saturating_add(size) > room && size <= room.next_multiple_of(64)
}
