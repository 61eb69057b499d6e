//! Turns a source's times into the recording's.

use crate::format::perf_data::side_band::TimeConversion;
use crate::listing::{Kind, Listing};
use crate::recording::{Life, Recording};

pub const SECOND: u64 = 1_000_000_000;
const CLOCK_REALTIME: u32 = 0;
const CLOCK_MONOTONIC: u32 = 1;
/// No machine has been up for as long as it has been since 1970.
const EARLIEST_WALL_TIME: u64 = 1_000_000_000 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    Exact,
    /// Fitted to what both files saw.
    Estimated,
    /// One of the two files has no times that can be used.
    Untimed,
}

/// A straight line through `(from, to)`, after any conversion of CPU counter values.
#[derive(Clone, Copy)]
pub struct Clock {
    pub precision: Precision,
    pub(super) counter: Option<TimeConversion>,
    pub(super) from: u64,
    pub(super) to: i128,
    pub(super) rate: f64,
}

impl Clock {
    pub(super) const UNTIMED: Self =
        Self { precision: Precision::Untimed, counter: None, from: 0, to: 0, rate: 1.0 };
    const SAME: Self = Self { precision: Precision::Exact, ..Self::UNTIMED };

    pub fn convert(&self, raw: u64) -> u64 {
        let elapsed = i128::from(self.uncounted(raw)) - i128::from(self.from);
        let elapsed = if self.rate == 1.0 { elapsed } else { (elapsed as f64 * self.rate) as i128 };
        self.to.saturating_add(elapsed).clamp(0, u64::MAX.into()) as u64
    }

    pub(super) fn uncounted(&self, raw: u64) -> u64 {
        self.counter.map_or(raw, |counter| counter.convert(raw))
    }

    /// The clock that puts `listing` within `life`. `None` if its times show it to be another run's.
    pub(super) fn choose(listing: &Listing, life: &Life, recording: &Recording) -> Option<Self> {
        if listing.kind == Kind::PerfMap || !recording.events.have_times || listing.last_time == 0 {
            return Some(Self::UNTIMED);
        }
        let (first, last) = (first_time(listing), listing.last_time);
        let last = if listing.kind == Kind::Oprofile { last.saturating_add(SECOND) } else { last };
        let born = life.born.map_or(0, |born| born.time);
        let end =
            life.replaced.or(life.exited).unwrap_or(recording.last_time.saturating_add(SECOND));
        let fits = |clock: &Self| clock.convert(last) >= born && clock.convert(first) <= end;
        let estimated = Self { precision: Precision::Estimated, ..Self::SAME };
        let recorded = recording.events.clock;

        if first >= EARLIEST_WALL_TIME && !listing.has_counter_times {
            return match recording.header.wall_clock_lead() {
                _ if has_wall_clock(recording) => Some(Self::SAME).filter(fits),
                Some(lead) => Some(Self { to: -lead, ..Self::SAME }).filter(fits),
                None => Some(estimated),
            };
        }
        let is_monotonic = recorded == Some(CLOCK_MONOTONIC);
        if !listing.has_counter_times {
            return if is_monotonic { Some(Self::SAME).filter(fits) } else { Some(estimated) };
        }
        // Some runtimes set the flag on monotonic times.
        if is_monotonic && fits(&Self::SAME) && last >= recording.first_time {
            return Some(Self::SAME);
        }
        let counted = Self { counter: recording.time_conversion, ..Self::SAME };
        Some(match counted.counter {
            Some(_) if recorded.is_none() && fits(&counted) => counted,
            // TIME_CONV gives perf's own clock, which drifts from the others.
            Some(_) if recorded.is_some() => Self { counter: counted.counter, ..estimated },
            _ => estimated,
        })
    }
}

/// The header's time, if it is on the records' clock. V8 and CPython put wall-clock microseconds there.
pub(super) fn opening_time(listing: &Listing, first_record: u64) -> Option<u64> {
    let header = listing.header_time;
    let is_wall_microseconds =
        (EARLIEST_WALL_TIME / 1000..EARLIEST_WALL_TIME / 400).contains(&header);
    let leeway = if is_wall_microseconds { 10 * SECOND } else { 3600 * SECOND };
    Some(header).filter(|_| header != 0 && header.abs_diff(first_record) < leeway)
}

/// When the source was begun, as far as it tells. Its functions must still be in it.
pub(super) fn first_time(listing: &Listing) -> u64 {
    let first = listing
        .functions
        .iter()
        .map(|function| function.time)
        .find(|&time| time != 0)
        .unwrap_or(listing.last_time);
    opening_time(listing, first).map_or(first, |header| header.min(first))
}

pub(super) fn has_wall_clock(recording: &Recording) -> bool {
    recording.events.clock == Some(CLOCK_REALTIME)
}
