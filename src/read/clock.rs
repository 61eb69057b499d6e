//! Turns a JIT file's times into the recording's.

use crate::format::perf_data::side_band::TimeConversion;
use crate::model::{DumpTime, History, SECOND, Time, TimeUnit};
use crate::read::recording::{ProcessImage, Processes, Recording};

const CLOCK_REALTIME: u32 = 0;
const CLOCK_MONOTONIC: u32 = 1;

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
    pub counter: Option<TimeConversion>,
    pub from: u64,
    pub to: i128,
    pub rate: f64,
}

impl Clock {
    pub const UNTIMED: Self =
        Self { precision: Precision::Untimed, counter: None, from: 0, to: 0, rate: 1.0 };
    pub const SAME: Self = Self { precision: Precision::Exact, ..Self::UNTIMED };

    pub fn convert(&self, time: DumpTime) -> Time {
        let elapsed = i128::from(self.uncounted(time)) - i128::from(self.from);
        let elapsed = if self.rate == 1.0 { elapsed } else { (elapsed as f64 * self.rate) as i128 };
        Time(self.to.saturating_add(elapsed).clamp(0, u64::MAX.into()) as u64)
    }

    pub fn is_exact(&self) -> bool {
        self.precision == Precision::Exact
    }

    pub fn uncounted(&self, time: DumpTime) -> u64 {
        self.counter.map_or(time.0, |counter| counter.convert(time.0))
    }

    /// Whether all of `history` lies within `image`, as far as the recording saw that.
    pub fn is_within(
        &self,
        history: &History,
        image: &ProcessImage,
        processes: &Processes,
    ) -> bool {
        let born = image.born.map_or(Time::START, |born| born.time);
        let first = self.convert(history.first_time);
        let ends_in_time =
            |exited: Time| self.convert(history.last_time) <= exited.max(processes.last_time);
        (born..=processes.last_time).contains(&first) && image.exited.is_none_or(ends_in_time)
    }

    /// The clock that puts `history` within `image`. `None` if its times show it to be another run's.
    pub fn choose(history: &History, image: &ProcessImage, recording: &Recording) -> Option<Self> {
        if !recording.events.have_times || history.last_time == DumpTime(0) {
            return Some(Self::UNTIMED);
        }
        let last = match history.unit {
            TimeUnit::Second => history.last_time.next_second(),
            _ => history.last_time,
        };
        let born = image.born.map_or(Time::START, |born| born.time);
        let end =
            image.replaced.or(image.exited).unwrap_or(recording.processes.last_time.plus(SECOND));
        // A watcher that came late knows that the process it watched is older than its own dump.
        let first = history
            .absent_at
            .first()
            .map_or(history.first_time, |&absent| absent.min(history.first_time));
        let fits = |clock: &Self| clock.convert(last) >= born && clock.convert(first) <= end;
        let estimated = Self { precision: Precision::Estimated, ..Self::SAME };
        let recorded = recording.events.clock;

        if history.is_on_wall_clock() {
            if has_wall_clock(recording) {
                return Some(Self::SAME).filter(fits);
            }
            return match recording.header.wall_clock_lead() {
                Some(lead) => Some(Self { to: -lead, ..Self::SAME }).filter(fits),
                None => Some(estimated),
            };
        }
        let is_monotonic = has_monotonic_clock(recording);
        if history.unit != TimeUnit::CounterTick {
            return if is_monotonic { Some(Self::SAME).filter(fits) } else { Some(estimated) };
        }
        // Some runtimes set the flag on monotonic times.
        if is_monotonic
            && fits(&Self::SAME)
            && Self::SAME.convert(last) >= recording.processes.first_time
        {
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

pub fn has_wall_clock(recording: &Recording) -> bool {
    recording.events.clock == Some(CLOCK_REALTIME)
}

pub fn has_monotonic_clock(recording: &Recording) -> bool {
    recording.events.clock == Some(CLOCK_MONOTONIC)
}
