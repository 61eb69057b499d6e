//! Writes a sample again, with other addresses or with less of its stack.

use std::ops::Range;

use super::event::field;
use super::sample::Parts;
use super::{Event, Record, Sample};
use crate::util::Endian;

/// A record states its size in 16 bits, and is made of whole words.
const LARGEST_RECORD: usize = 0xfff8;

/// How a sample changes. The default changes nothing.
#[derive(Default)]
pub struct SampleEdit {
    pub ip: Option<u64>,
    /// The whole new call chain, with its context markers. If it is empty, the old one stays.
    /// Outer frames that a record has no room for are left out, as the kernel would leave them.
    pub chain: Vec<u64>,
    /// How many bytes of the copy of the stack an unwinder may still read.
    pub stack_len: Option<usize>,
}

impl SampleEdit {
    pub fn clear(&mut self) {
        self.ip = None;
        self.chain.clear();
        self.stack_len = None;
    }

    pub fn is_empty(&self) -> bool {
        self.ip.is_none() && self.chain.is_empty() && self.stack_len.is_none()
    }

    /// Sets `out` to the edited `record`, from which `sample` was parsed. `None` if the record's
    /// fields cannot be told apart.
    pub fn apply(
        &self,
        record: &Record,
        sample: &Sample,
        drops_stack_copy: bool,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let endian = sample.endian;
        let parts = sample.parts()?;
        let place = |part: &[u8]| place_in(record.bytes, part);
        let layout = sample.off_cpu_carrier.unwrap_or(sample.layout);
        let outer = match sample.off_cpu_carrier {
            Some(layout) => Sample::parse_as(record, layout, endian)?.parts()?,
            None => parts,
        };
        let has_copy = layout.fields & field::STACK_USER != 0;
        let dropped = if drops_stack_copy && has_copy { place(outer.user_state) } else { 0..0 };

        out.clear();
        out.extend_from_slice(&record.bytes[..dropped.start]);
        out.extend_from_slice(&record.bytes[dropped.end..]);
        if let Some(len) = self.stack_len
            && dropped.is_empty()
            && len < parts.stack.len()
        {
            // The number of bytes in use is the last word of the copy.
            endian.set_u64(out, place(parts.user_state).end - 8, len as u64);
        }
        if let Some(ip) = self.ip
            && layout.fields & field::IP != 0
            && sample.off_cpu_carrier.is_none()
        {
            endian.set_u64(out, 8 + layout.size_of(field::IDENTIFIER), ip);
        }
        if !self.chain.is_empty() && sample.layout.fields & field::CALLCHAIN != 0 {
            let growth = self.replace_chain(out, place(parts.chain), endian);
            if sample.off_cpu_carrier.is_some() {
                resize_raw_field(out, record, &outer, growth, endian);
            }
        }
        let size = out.len() as u16;
        endian.set_u16(out, 6, size);
        Some(())
    }

    /// Returns by how many bytes the record grew.
    fn replace_chain(&self, out: &mut Vec<u8>, old: Range<usize>, endian: Endian) -> isize {
        let others = out.len() - old.len();
        let count = self.chain.len().min(LARGEST_RECORD.saturating_sub(others) / 8);
        let new_end = old.start + 8 * count;
        let old_len = out.len();
        out.resize(old_len.max(others + 8 * count), 0);
        out.copy_within(old.end..old_len, new_end);
        out.truncate(others + 8 * count);
        endian.set_u64(out, old.start - 8, count as u64);
        for (word, &address) in out[old.start..new_end].chunks_exact_mut(8).zip(&self.chain) {
            endian.set_u64(word, 0, address);
        }
        new_end as isize - old.end as isize
    }
}

/// The chain of an off-CPU sample lies within its raw field, whose size comes just before it.
fn resize_raw_field(out: &mut [u8], record: &Record, outer: &Parts, growth: isize, endian: Endian) {
    let raw = place_in(record.bytes, outer.raw);
    endian.set_u32(out, raw.start - 4, raw.len().saturating_add_signed(growth) as u32);
}

/// Where `part`, which was cut from `whole`, lies in it.
pub(super) fn place_in(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Makes an event's attribute describe samples whose call chains are whole and that hold neither
/// the user's registers nor a copy of the stack. One without such copies stays as it is.
pub fn drop_stack_copies(attr: &mut [u8], endian: Endian) {
    const SAMPLE_TYPE: usize = 24;
    const USER_REGISTERS_AND_STACK_SIZE: Range<usize> = 80..92;
    const EXCLUDE_CALLCHAIN_USER: usize = 22;
    let fields = endian.u64(attr, SAMPLE_TYPE).unwrap_or(0);
    if fields & field::STACK_USER == 0 {
        return;
    }
    endian.set_u64(attr, SAMPLE_TYPE, fields & !(field::REGS_USER | field::STACK_USER));
    if let Some(settings) = attr.get_mut(USER_REGISTERS_AND_STACK_SIZE) {
        settings.fill(0);
    }
    let (at, mask) = Event::place_of_flag(endian, EXCLUDE_CALLCHAIN_USER);
    if let Some(byte) = attr.get_mut(at) {
        *byte &= !mask;
    }
}
