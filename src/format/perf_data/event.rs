//! Event attributes, which give the layout of samples and of other records' trailers.

use rustc_hash::FxHashMap;

use super::{Record, kind};
use crate::util::Endian;

/// Bits of `sample_type`.
pub(super) mod field {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const AUX: u64 = 1 << 20;
    /// The two forms of the weight, which share one word.
    pub const WEIGHT: u64 = 1 << 14 | 1 << 24;
    /// The data source and the transaction, one word each.
    pub const BEFORE_REGS_INTR: u64 = 1 << 15 | 1 << 17;
    /// The physical address, the cgroup and two page sizes, one word each.
    pub const AFTER_REGS_INTR: u64 = 1 << 19 | 0b111 << 21;
    /// The fields of a trailer, in order.
    pub const TRAILER: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];
}

#[derive(Clone, Copy)]
pub struct Event<'data> {
    /// The attribute as it was recorded.
    pub attr: &'data [u8],
    pub ids: &'data [u8],
    /// Empty if the recording does not tell.
    pub name: &'data [u8],
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Layout {
    pub fields: u64,
    pub read_format: u64,
    pub branch_type: u64,
    /// A bit for each register that a sample holds, by perf's number for it.
    pub user_registers: u64,
    pub interrupt_registers: u32,
    pub has_trailer: bool,
    /// Whether the raw field holds the real process and call chain.
    pub is_off_cpu: bool,
}

impl Layout {
    pub const CHAIN_ONLY: Self = Self {
        fields: field::CALLCHAIN,
        read_format: 0,
        branch_type: 0,
        user_registers: 0,
        interrupt_registers: 0,
        has_trailer: false,
        is_off_cpu: false,
    };

    /// The bytes that those of `fields` that are present take up.
    #[inline]
    pub fn size_of(&self, fields: u64) -> usize {
        8 * (self.fields & fields).count_ones() as usize
    }

    /// False if it has a field that is newer than we know.
    #[inline]
    pub fn is_known(&self) -> bool {
        self.read_format < 1 << 5 && self.branch_type < 1 << 20 && self.fields < 1 << 25
    }

    /// How far a record's id is from the start of a sample, and from the end of any other record.
    #[inline]
    fn id_offsets(&self) -> Option<(usize, usize)> {
        if self.fields & field::IDENTIFIER != 0 {
            return Some((8, 8));
        }
        let before = self.size_of(field::IP | field::TID | field::TIME | field::ADDR);
        let after = self.size_of(field::STREAM_ID | field::CPU);
        (self.fields & field::ID != 0).then_some((8 + before, 8 + after))
    }

    fn trailer_size(&self) -> usize {
        if self.has_trailer { self.size_of(field::TRAILER.iter().sum()) } else { 0 }
    }
}

impl Event<'_> {
    fn flag(&self, endian: Endian, bit: usize) -> bool {
        let (at, mask) = Self::place_of_flag(endian, bit);
        self.attr.get(at).is_some_and(|byte| byte & mask != 0)
    }

    /// The offset of a flag's byte in the attribute, and its mask there.
    pub(super) fn place_of_flag(endian: Endian, bit: usize) -> (usize, u8) {
        // A C bit field fills each byte from the other end on a big-endian machine.
        let shift = if endian == Endian::Big { 7 - bit % 8 } else { bit % 8 };
        (40 + bit / 8, 1 << shift)
    }

    /// Decides as perf's `evsel__is_offcpu_event` does.
    fn is_off_cpu(&self, endian: Endian) -> bool {
        const SOFTWARE: u32 = 1;
        const BPF_OUTPUT: u64 = 10;
        self.name == b"offcpu-time"
            && endian.u32(self.attr, 0) == Some(SOFTWARE)
            && endian.u64(self.attr, 8) == Some(BPF_OUTPUT)
            && endian.u64(self.attr, 24).is_some_and(|fields| fields & field::RAW != 0)
    }

    fn layout(&self, endian: Endian) -> Layout {
        let at = |offset| endian.u64(self.attr, offset).unwrap_or(0);
        let has_trailer = self.flag(endian, 18);
        Layout {
            fields: at(24),
            read_format: at(32),
            branch_type: at(72),
            user_registers: at(80),
            interrupt_registers: at(96).count_ones(),
            has_trailer,
            is_off_cpu: self.is_off_cpu(endian),
        }
    }
}

/// Why no reader could decode the records of these events, if that is so.
pub(super) fn conflict(events: &[Event], endian: Endian) -> Option<&'static str> {
    const READ_ID: u64 = 1 << 2;
    let (first, others) = events.split_first()?;
    let first = first.layout(endian);
    let is_alike = |other: Layout| {
        first.id_offsets().is_some()
            && (first.id_offsets(), first.has_trailer) == (other.id_offsets(), other.has_trailer)
    };
    if first.fields & field::READ != 0 && first.read_format & READ_ID == 0 {
        Some("the first event's samples hold counter values without their ids")
    } else if !others.iter().all(|other| is_alike(other.layout(endian))) {
        Some("the events do not agree on where a record says which of them it belongs to")
    } else {
        None
    }
}

/// All events of a recording, ready to decode its records.
pub struct Events {
    pub(super) endian: Endian,
    first: Layout,
    first_id: u64,
    by_id: FxHashMap<u64, Layout>,
    are_several: bool,
    have_one_layout: bool,
    /// False if the samples of some event have a field that is newer than we know.
    pub are_known: bool,
    all_fields: u64,
    /// The `clockid_t` of the times, or `None` for perf's own clock.
    pub clock: Option<u32>,
    /// Whether every sample says when it was taken.
    pub have_times: bool,
    /// The most frames that some event asks for in a call chain, or 0 if none says.
    pub max_stack: u16,
}

impl Events {
    pub fn new(events: &[Event], endian: Endian) -> Self {
        let layouts: Vec<Layout> = events.iter().map(|event| event.layout(endian)).collect();
        let first = layouts.first().copied().unwrap_or_default();
        let mut by_id = FxHashMap::default();
        if layouts.len() > 1 {
            for (event, layout) in events.iter().zip(&layouts) {
                by_id.extend(
                    event.ids.chunks(8).filter_map(|id| Some((endian.u64(id, 0)?, *layout))),
                );
            }
        }
        let leader = events.first();
        Self {
            endian,
            first,
            first_id: leader.and_then(|event| endian.u64(event.ids, 0)).unwrap_or(0),
            by_id,
            are_several: layouts.len() > 1,
            have_one_layout: layouts.iter().all(|layout| *layout == first),
            are_known: layouts.iter().all(Layout::is_known),
            all_fields: layouts.iter().fold(0, |all, layout| all | layout.fields),
            clock: leader
                .filter(|event| event.flag(endian, 25))
                .and_then(|event| endian.u32(event.attr, 92)),
            have_times: layouts.iter().all(|layout| layout.fields & field::TIME != 0),
            max_stack: (events.iter().filter_map(|event| endian.u16(event.attr, 108)).max())
                .unwrap_or(0),
        }
    }

    /// Whether samples hold copies of the stack, for DWARF unwinding.
    pub fn have_stack_copies(&self) -> bool {
        self.all_fields & field::STACK_USER != 0
    }

    pub fn have_call_chains(&self) -> bool {
        self.all_fields & field::CALLCHAIN != 0
    }

    pub fn have_branch_stacks(&self) -> bool {
        self.all_fields & field::BRANCH_STACK != 0
    }

    pub fn have_aux_samples(&self) -> bool {
        self.all_fields & field::AUX != 0
    }

    #[inline]
    pub(super) fn layout_of(&self, record: &Record) -> &Layout {
        if self.have_one_layout {
            return &self.first;
        }
        self.id_in(record).and_then(|id| self.by_id.get(&id)).unwrap_or(&self.first)
    }

    /// The id in a record, if it is none of the events'. Those that perf made up have 0.
    #[inline]
    pub fn stray_id(&self, record: &Record) -> Option<u64> {
        let id = self.are_several.then(|| self.id_in(record))??;
        (id != 0 && !self.by_id.contains_key(&id)).then_some(id)
    }

    #[inline]
    fn id_in(&self, record: &Record) -> Option<u64> {
        let (from_start, from_end) = self.first.id_offsets()?;
        let at = match record.kind {
            kind::SAMPLE => from_start,
            kind::EVENT_UPDATE => 16,
            kind::FIRST_USER.. => return None,
            _ if self.first.has_trailer => record.bytes.len().checked_sub(from_end)?,
            _ => return None,
        };
        self.endian.u64(record.bytes, at)
    }

    /// Splits a kernel record that is not a sample into its body and trailer.
    pub fn split<'data>(&self, record: &Record<'data>) -> Option<(&'data [u8], Trailer)> {
        let layout = self.layout_of(record);
        let all = record.bytes.get(8..)?;
        let (body, trailer) = all.split_at(all.len().checked_sub(layout.trailer_size())?);
        let has = |field| layout.has_trailer && layout.fields & field != 0;
        let [pid, tid] = [0, 4].map(|at| self.endian.u32(trailer, at).filter(|_| has(field::TID)));
        let time =
            self.endian.u64(trailer, layout.size_of(field::TID)).filter(|_| has(field::TIME));
        Some((body, Trailer { pid, tid, time }))
    }

    /// Appends the trailer of a new record, which belongs to the first event.
    pub(super) fn put_trailer(&self, out: &mut Vec<u8>, pid: u32, tid: u32, time: u64) {
        for field in field::TRAILER {
            match field {
                _ if !self.first.has_trailer || self.first.fields & field == 0 => {}
                field::TID => [pid, tid].into_iter().for_each(|id| self.endian.put_u32(out, id)),
                field::TIME => self.endian.put_u64(out, time),
                field::CPU => self.endian.put_u64(out, 0),
                _ => self.endian.put_u64(out, self.first_id),
            }
        }
    }

    pub(super) fn new_trailer_size(&self) -> usize {
        self.first.trailer_size()
    }
}

pub struct Trailer {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub time: Option<u64>,
}
