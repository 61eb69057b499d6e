//! The framing of records.

use crate::util::Endian;

pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    /// From here on perf writes the records, not the kernel, and they have no time.
    pub const FIRST_USER: u32 = 64;
    pub const HEADER_ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const TIME_CONV: u32 = 79;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;

    /// Whether some release of Linux or perf writes this type.
    pub fn is_known(kind: u32) -> bool {
        matches!(kind, MMAP..=CALLCHAIN_DEFERRED | FIRST_USER..=86)
    }

    /// Types are numbered in order, and simpleperf starts its own at 32768. Any other is damage.
    pub fn is_possible(kind: u32) -> bool {
        matches!(kind, 1..256 | 0x8000..0x8100)
    }
}

#[derive(Clone, Copy)]
pub struct Record<'data> {
    pub kind: u32,
    pub misc: u16,
    /// From the header on, with any payload that the size field leaves out.
    pub bytes: &'data [u8],
}

impl Record<'_> {
    /// Whether the record is about a user-space process of the recorded system.
    pub fn is_user(&self) -> bool {
        self.misc & 7 == 2
    }

    pub fn is_guest(&self) -> bool {
        matches!(self.misc & 7, 4 | 5)
    }
}

/// The record that `bytes` start with: `Ok(None)` if it is not all there, `Err` with the size that
/// it states if that is impossible.
#[inline]
pub fn record_at(bytes: &[u8], endian: Endian) -> Result<Option<Record<'_>>, u16> {
    let (Some(kind), Some(misc), Some(size)) =
        (endian.u32(bytes, 0), endian.u16(bytes, 4), endian.u16(bytes, 6))
    else {
        return Ok(None);
    };
    let (least, payload) = match kind {
        kind::TRACING_DATA => (12, endian.u32(bytes, 8).map(u64::from)),
        kind::AUXTRACE_INFO => (16, Some(0)),
        kind::EVENT_UPDATE => (24, Some(0)),
        kind::AUXTRACE => (16, endian.u64(bytes, 8)),
        _ => (8, Some(0)),
    };
    if size < least {
        return Err(size);
    }
    let len = payload.and_then(|payload| usize::try_from(payload).ok()?.checked_add(size.into()));
    Ok(len.and_then(|len| bytes.get(..len)).map(|bytes| Record { kind, misc, bytes }))
}
