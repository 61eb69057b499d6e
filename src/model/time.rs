//! Times on the two clocks. Only `read::clock` turns one into the other.

pub const SECOND: u64 = 1_000_000_000;
/// No machine has been up for as long as it has been since 1970.
pub const EARLIEST_WALL_TIME: u64 = 1_000_000_000 * SECOND;

/// Nanoseconds on the recording's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    /// Earlier than all others: perf's `perf_session__queue_event` applies such a record at once.
    pub const START: Self = Self(0);
    pub const END: Self = Self(u64::MAX);

    pub fn plus(self, nanoseconds: u64) -> Self {
        Self(self.0.saturating_add(nanoseconds))
    }

    pub fn distance(self, other: Self) -> u64 {
        self.0.abs_diff(other.0)
    }
}

/// Nanoseconds or CPU counter ticks on the clock of a dump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DumpTime(pub u64);

impl DumpTime {
    pub fn of_seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(SECOND))
    }

    pub fn next_second(self) -> Self {
        Self(self.0.saturating_add(SECOND))
    }
}

/// When perf applies a record: by time, then by its offset in the stream of all records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment {
    pub time: Time,
    pub sequence: u64,
}

impl Moment {
    pub fn start_of(time: Time) -> Self {
        Self { time, sequence: 0 }
    }

    pub fn end_of(time: Time) -> Self {
        Self { time, sequence: u64::MAX }
    }
}
