//! Tells whether a dump's line rows are all too high.
//!
//! perf once placed rows as if code began at offset 0 of its ELF files, and not after their
//! header. Some runtimes add the header's size to make up for that, although perf has been fixed.

pub const BIAS: u64 = 0x40;

#[derive(Clone, Copy, Default)]
pub struct Votes {
    tables: u64,
    in_favour: u64,
    against: u64,
    overflowing: u64,
}

impl Votes {
    /// The vote of one table, from the offsets of its lowest and highest rows.
    pub fn of_table(lowest: i64, highest: i64, size: u32) -> Self {
        let size = i64::from(size);
        let bias = BIAS as i64;
        if lowest == size && highest == size {
            // Only an end row, which would pass for a biased start in a function of 0x40 bytes.
            return Self::default();
        }
        let overflows = lowest >= bias && highest > size && highest <= size + bias;
        Self {
            tables: 1,
            in_favour: (lowest == bias || overflows).into(),
            against: (lowest < bias).into(),
            overflowing: overflows.into(),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            tables: self.tables + other.tables,
            in_favour: self.in_favour + other.in_favour,
            against: self.against + other.against,
            overflowing: self.overflowing + other.overflowing,
        }
    }

    pub fn show_bias(self, is_expected: bool) -> bool {
        let Self { tables, in_favour, against, overflowing } = self;
        let is_carried = in_favour >= 2 && in_favour * 2 > tables && against * 10 <= in_favour;
        let is_proven = overflowing > 0 && in_favour * 2 >= tables;
        is_carried || against == 0 && (is_proven || is_expected && tables > 0)
    }
}
