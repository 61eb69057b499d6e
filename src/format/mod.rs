//! Bytes to records and back. Nothing here decides what a record means for a profile.

pub mod eh_frame;
pub mod instructions;
pub mod javascript;
pub mod jitdump;
pub mod oprofile;
pub mod perf_data;
pub mod perf_map;
pub mod script;
pub mod sniff;

/// One row of a line table, as its runtime wrote it.
#[derive(Clone, Copy)]
pub struct RawRow<'data> {
    pub address: u64,
    pub line: i32,
    /// A jitdump calls it the discriminator. 0 if there is none.
    pub column: u32,
    pub file: &'data [u8],
}

/// What a dump's reader meets next.
pub enum Item<Record> {
    Record(Record),
    /// Bytes that are no record, with good records after them.
    Damage {
        offset: usize,
        len: usize,
    },
    /// Bytes at the end that are no whole record.
    Cut {
        offset: usize,
        len: usize,
    },
}
