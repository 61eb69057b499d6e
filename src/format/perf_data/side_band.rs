//! The records that describe processes and their memory.

use std::num::NonZeroU64;

use super::{Events, Record, kind};
use crate::util::{Cursor, Endian, pad, until_nul};

const MISC_USER: u16 = 2;
/// On a COMM, an exec. On a FORK, one that perf made up. On a mapping, not executable.
const MISC_VARIANT: u16 = 0x2000;
const MISC_BUILD_ID: u16 = 0x4000;
const PROT_READ: u32 = 1;
const PROT_EXEC: u32 = 4;
const MAP_SHARED: u32 = 1;
const MAP_PRIVATE: u32 = 2;
const MAP_HUGETLB: u32 = 0x4_0000;
/// The longest path in a mapping, with its NUL.
pub const PATH_MAX: usize = 4096;

pub enum SideBand<'data> {
    Mapping(Mapping<'data>),
    Comm { pid: u32, tid: u32, name: &'data [u8], is_exec: bool },
    Fork { pid: u32, parent: u32, is_synthesized: bool },
    Thread { pid: u32, tid: u32 },
    Exit { pid: u32, tid: u32 },
    Other,
}

#[derive(Default)]
pub struct Mapping<'data> {
    pub pid: u32,
    pub tid: u32,
    pub start: u64,
    pub len: u64,
    pub offset: u64,
    pub path: &'data [u8],
    pub build_id: Option<&'data [u8]>,
    pub is_executable: bool,
    pub is_huge: bool,
    pub is_shared: bool,
    pub inode: Option<Inode>,
}

/// What is mapped. Shared anonymous memory has an inode too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inode {
    device: u64,
    number: NonZeroU64,
}

impl<'data> SideBand<'data> {
    /// `body` is what lies between the record's header and its trailer.
    pub fn parse(record: &Record, body: &'data [u8], endian: Endian) -> Option<Self> {
        let mut at = Cursor::new(body, endian);
        let is_variant = record.misc & MISC_VARIANT != 0;
        Some(match record.kind {
            kind::MMAP | kind::MMAP2 => Self::Mapping(Mapping::parse(record, at, endian)?),
            kind::COMM => Self::Comm {
                pid: at.u32()?,
                tid: at.u32()?,
                name: until_nul(at.rest()),
                is_exec: is_variant,
            },
            kind::FORK | kind::EXIT => {
                let pid = at.u32()?;
                let parent = at.u32()?;
                let tid = at.u32()?;
                let _parent_tid = at.u32()?;
                let _time = at.u64()?;
                match record.kind {
                    kind::FORK if pid != tid => Self::Thread { pid, tid },
                    kind::FORK if pid == parent => Self::Other,
                    kind::FORK => Self::Fork { pid, parent, is_synthesized: is_variant },
                    _ => Self::Exit { pid, tid },
                }
            }
            _ => Self::Other,
        })
    }
}

impl<'data> Mapping<'data> {
    fn parse(record: &Record, mut at: Cursor<'data>, endian: Endian) -> Option<Self> {
        let mut mapping = Self {
            pid: at.u32()?,
            tid: at.u32()?,
            start: at.u64()?,
            len: at.u64()?,
            offset: at.u64()?,
            is_executable: record.misc & MISC_VARIANT == 0,
            ..Self::default()
        };
        if record.kind == kind::MMAP2 {
            let identity = at.take(24)?;
            if record.misc & MISC_BUILD_ID != 0 {
                mapping.build_id = Some(identity[4..].get(..identity[0].into())?);
            } else if let Some(number) = NonZeroU64::new(endian.u64(identity, 8)?) {
                mapping.inode = Some(Inode { device: endian.u64(identity, 0)?, number });
            }
            mapping.is_executable = at.u32()? & PROT_EXEC != 0;
            let flags = at.u32()?;
            mapping.is_huge = flags & MAP_HUGETLB != 0;
            mapping.is_shared = flags & MAP_SHARED != 0;
        }
        mapping.path = until_nul(at.rest());
        Some(mapping)
    }

    /// Appends this mapping as an MMAP2 record. Its path must be shorter than [`PATH_MAX`].
    pub fn write(&self, out: &mut Vec<u8>, events: &Events, time: u64) {
        let endian = events.endian;
        let size = 72 + (self.path.len() + 1).next_multiple_of(8) + events.new_trailer_size();
        let (data, execute) = if self.is_executable { (0, PROT_EXEC) } else { (MISC_VARIANT, 0) };
        endian.put_u32(out, kind::MMAP2);
        endian.put_u16(
            out,
            MISC_USER | data | if self.build_id.is_some() { MISC_BUILD_ID } else { 0 },
        );
        endian.put_u16(out, size as u16);
        endian.put_u32(out, self.pid);
        endian.put_u32(out, self.tid);
        for value in [self.start, self.len, self.offset] {
            endian.put_u64(out, value);
        }
        let mut identity = [0; 24];
        if let Some(id) = self.build_id {
            identity[0] = id.len() as u8;
            identity[4..4 + id.len()].copy_from_slice(id);
        }
        out.extend_from_slice(&identity);
        endian.put_u32(out, PROT_READ | execute);
        endian.put_u32(out, MAP_PRIVATE);
        out.extend_from_slice(self.path);
        out.push(0);
        pad(out, 8);
        events.put_trailer(out, self.pid, self.tid, time);
    }
}

/// How to turn CPU counter values into perf's own clock.
#[derive(Clone, Copy)]
pub struct TimeConversion {
    shift: u32,
    multiplier: u64,
    zero: u64,
    /// The base and mask of a counter that is narrower than 64 bits.
    short_counter: Option<(u64, u64)>,
}

impl TimeConversion {
    pub fn parse(record: &Record, endian: Endian) -> Option<Self> {
        let mut at = Cursor::new(record.bytes.get(8..)?, endian);
        let shift = at.u64()?;
        let multiplier = at.u64()?;
        let zero = at.u64()?;
        let extension = at.u64().zip(at.u64()).zip(at.take(2));
        let short_counter =
            extension.filter(|(_, flags)| flags[1] != 0).map(|(counter, _)| counter);
        (shift < 64 && multiplier != 0).then_some(Self {
            shift: shift as u32,
            multiplier,
            zero,
            short_counter,
        })
    }

    pub fn convert(&self, cycles: u64) -> u64 {
        let cycles = self
            .short_counter
            .map_or(cycles, |(base, mask)| base.wrapping_add(cycles.wrapping_sub(base) & mask));
        self.zero
            .wrapping_add(((u128::from(cycles) * u128::from(self.multiplier)) >> self.shift) as u64)
    }
}
