//! Fits a dump's clock to the recording's where nothing relates them exactly.
//!
//! Code runs only after it is loaded, so each first sample at an address is an upper bound on when
//! its first holder was loaded, and hot code makes that bound tight. The marker was mapped just as
//! the header was written. The clock is the line below all such points that touches the most.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::clock::{Clock, Precision, opening_time};
use super::{Source, Sources};
use crate::error::Result;
use crate::format::perf_data::Evidence;
use crate::listing::Kind;
use crate::ranges::RangeIndex;
use crate::recording::{LifeId, Recording};

/// A time on the dump's clock, and one on the recording's that is not earlier.
type Point = (u64, u64);

pub fn refine_clocks(recording: &Recording, all: &mut Sources) -> Result<()> {
    let is_estimated = |source: &Source| source.clock.precision == Precision::Estimated;
    let mut indexes: FxHashMap<LifeId, Vec<RangeIndex>> = FxHashMap::default();
    for source in all.sources.iter().filter(|source| is_estimated(source)) {
        let ranges = source.functions.clone().map(|id| (id, all.functions[id as usize].range()));
        indexes.entry(source.life).or_default().push(RangeIndex::new(ranges));
    }
    if indexes.is_empty() {
        return Ok(());
    }
    let first_samples: Vec<AtomicU64> =
        all.functions.iter().map(|_| AtomicU64::new(u64::MAX)).collect();
    recording.fold_samples(
        || (),
        |(), sample, seen| {
            for index in indexes.get(&seen.life).into_iter().flatten() {
                let note = |address| {
                    let first = index.first(address).map(|id| &first_samples[id as usize]);
                    if let Some(first) =
                        first.filter(|first| first.load(Relaxed) > seen.moment.time)
                    {
                        first.fetch_min(seen.moment.time, Relaxed);
                    }
                };
                seen.user_ip.into_iter().for_each(note);
                sample.each_other_address(|address, evidence| {
                    if evidence == Evidence::Recorded {
                        note(address)
                    }
                });
            }
        },
        || (),
    )?;

    let period = (recording.last_time - recording.first_time) / recording.samples.max(1);
    let tolerance = period.saturating_mul(2).clamp(1_000_000, 20_000_000);
    for source in all.sources.iter_mut().filter(|source| is_estimated(source)) {
        let (life, clock, listing) =
            (recording.processes.life(source.life), source.clock, &source.listing);
        let loads = source
            .functions
            .clone()
            .map(|id| (all.functions[id as usize].time, first_samples[id as usize].load(Relaxed)));
        let first = loads.clone().map(|(time, _)| time).min().unwrap_or(listing.last_time);
        let anchor = opening_time(listing, first).zip(source.marked_at);
        let exit = life.exited.map(|exited| (listing.last_time, exited));
        let points = loads.filter(|&(_, sampled)| sampled != u64::MAX).chain(anchor).chain(exit);
        let points: Vec<Point> = points.map(|(raw, time)| (clock.uncounted(raw), time)).collect();

        let is_counter = listing.has_counter_times && clock.counter.is_none();
        let span = listing.last_time.saturating_sub(first);
        source.clock =
            match fit_line(points, tolerance, span, is_counter, listing.kind == Kind::Oprofile) {
                None => Clock::UNTIMED,
                // The marker is mapped within microseconds of the header's time, even if code ran
                // before it was reported.
                Some(line)
                    if line.rate == 1.0
                        && let Some((from, to)) = anchor =>
                {
                    Clock { from: clock.uncounted(from), to: to.into(), ..clock }
                }
                // perf's clock and the monotonic one start together. Keep that unless it is far
                // from a bound that a load during the recording makes tight.
                Some(line)
                    if line.rate == 1.0
                        && is_unrefuted(
                            &line,
                            clock.uncounted(listing.last_time),
                            life.born.is_none(),
                            recording,
                        ) =>
                {
                    clock
                }
                Some(line) => Clock {
                    from: line.through.0,
                    to: line.through.1.into(),
                    rate: line.rate,
                    ..clock
                },
            };
    }
    Ok(())
}

/// Whether every load may lie before the recording began, in which case the bounds are all loose.
fn is_unrefuted(line: &Line, last_time: u64, began_earlier: bool, recording: &Recording) -> bool {
    began_earlier
        && line.through.0 <= line.through.1
        && last_time <= recording.first_time
        && recording.events.clock != Some(0)
}

#[derive(Clone, Copy, Debug)]
struct Line {
    through: Point,
    rate: f64,
}

fn difference(a: u64, b: u64) -> f64 {
    (i128::from(a) - i128::from(b)) as f64
}

fn slope(from: Point, to: Point) -> f64 {
    difference(to.1, from.1) / difference(to.0, from.0)
}

/// `span` is how long the dump is on its own clock. `None` if the points cannot tell.
fn fit_line(
    mut points: Vec<Point>,
    tolerance: u64,
    span: u64,
    is_counter: bool,
    is_coarse: bool,
) -> Option<Line> {
    points.sort_unstable();
    points.dedup_by_key(|point| point.0);
    let through = *points.iter().min_by_key(|&&(raw, time)| i128::from(time) - i128::from(raw))?;
    let same_rate = Line { through, rate: 1.0 };

    let mut hull: Vec<Point> = Vec::new();
    for &point in &points {
        while matches!(hull[..], [.., a, b] if slope(a, b) >= slope(b, point)) {
            hull.pop();
        }
        hull.push(point);
    }
    // Points that are close together say nothing about the rate, so support is counted in
    // stretches of the dump.
    let support = |line: &Line| {
        let is_touched = |point: &&Point| {
            difference(point.1, line.through.1) - line.rate * difference(point.0, line.through.0)
                <= tolerance as f64
        };
        let mut stretches: Vec<u64> = points
            .iter()
            .filter(is_touched)
            .map(|point| (point.0 - points[0].0) / (span / 32 + 1))
            .collect();
        stretches.dedup();
        stretches.len()
    };
    let edges = hull.windows(2).filter(|edge| edge[1].0 - edge[0].0 > span / 32);
    let lines = edges
        .map(|edge| Line { through: edge[0], rate: slope(edge[0], edge[1]) })
        .filter(|line| line.rate > 0.0);
    let best = lines
        .take(64)
        .map(|line| (support(&line), line))
        .reduce(|best, next| if next.0 > best.0 { next } else { best });
    match best {
        // Any two points lie on some line, so another rate needs more to speak for it.
        Some((touched, line)) if !is_coarse && touched >= support(&same_rate) + 2 => Some(line),
        Some((touched, line)) if is_counter && touched > support(&same_rate) => Some(line),
        None if is_counter => None,
        _ => Some(same_rate),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn finds_a_counter_rate_despite_cold_functions() {
        let delays = [0, 400, 1, 90, 0, 700].map(|delay| delay * MS);
        let points = (0..)
            .zip(delays)
            .map(|(step, delay)| (step * 2500 * MS, 77 + step * 1000 * MS + delay))
            .collect();
        let line = fit_line(points, 2 * MS, 12_500 * MS, true, false).unwrap();
        assert!((line.rate - 0.4).abs() < 1e-3, "{line:?}");
    }

    #[test]
    fn one_cold_function_does_not_bend_a_nanosecond_clock() {
        let line =
            fit_line(vec![(0, 5 * MS), (1000 * MS, 1900 * MS)], 2 * MS, 1000 * MS, false, false)
                .unwrap();
        assert_eq!((line.through, line.rate), ((0, 5 * MS), 1.0));
    }
}
