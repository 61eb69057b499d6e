//! Fits a dump's clock to the recording's where nothing relates them exactly.
//!
//! Code runs only after it is loaded, so each first sample at an address is an upper bound on when
//! its first holder was loaded, and hot code makes that bound tight. The marker was mapped just as
//! the header was written.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::bounds::{Bounds, Point, Rate};
use super::clock::{Clock, Precision, has_wall_clock, opening_time};
use super::{Source, Sources};
use crate::code::Function;
use crate::error::Result;
use crate::format::perf_data::Evidence;
use crate::listing::Kind;
use crate::ranges::RangeIndex;
use crate::recording::{LifeId, Recording};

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

    for source in all.sources.iter_mut().filter(|source| is_estimated(source)) {
        let own = &indexes[&source.life];
        let load = |id: u32| {
            let Function { time, start, .. } = all.functions[id as usize];
            let is_reused = own.iter().any(|index| index.last(start) > Some(id));
            Load { time, first_sample: first_samples[id as usize].load(Relaxed), is_reused }
        };
        source.clock = fit(source, source.functions.clone().map(load).collect(), recording);
    }
    Ok(())
}

struct Load {
    time: u64,
    /// All ones if it has none.
    first_sample: u64,
    is_reused: bool,
}

fn fit(source: &Source, loads: Vec<Load>, recording: &Recording) -> Clock {
    let (life, clock, listing) =
        (recording.processes.life(source.life), source.clock, &source.listing);
    let period = (recording.last_time - recording.first_time) / recording.samples.max(1);
    let tolerance = period.saturating_mul(2).clamp(1_000_000, 20_000_000);
    let first = loads.iter().map(|load| load.time).min().unwrap_or(listing.last_time);
    let uncounted = |(raw, time): Point| (clock.uncounted(raw), time);
    let anchor = opening_time(listing, first).zip(source.marked_at).map(uncounted);

    // A recording that began late can have missed a function's first run, or its whole stay.
    let settled = recording.first_time.saturating_add(10 * tolerance);
    let (mut close, mut loose) = (Vec::from_iter(anchor), Vec::new());
    for load in loads.iter().filter(|load| load.first_sample != u64::MAX) {
        let is_close = life.born.is_some() || load.first_sample >= settled && !load.is_reused;
        if is_close { &mut close } else { &mut loose }
            .push(uncounted((load.time, load.first_sample)));
    }
    let is_loose = close.is_empty();
    loose.extend(life.exited.map(|exited| uncounted((listing.last_time, exited))));
    let rate = match listing.kind {
        Kind::Oprofile => Rate::One,
        _ if listing.has_counter_times && clock.counter.is_none() => {
            Rate::Unknown { shares_zero: !has_wall_clock(recording) }
        }
        _ => Rate::NearOne,
    };
    let span = clock.uncounted(listing.last_time).saturating_sub(clock.uncounted(first));
    let Some(line) = (Bounds { close, loose, tolerance, span }).line(rate) else {
        return Clock::UNTIMED;
    };

    let (from, to) = match anchor {
        _ if line.rate != 1.0 => line.through,
        // The marker is within microseconds of the header, even if code ran before it was reported.
        Some(anchor) => anchor,
        // Clocks that count from boot stay close, and nothing here says otherwise.
        None if is_loose && !has_wall_clock(recording) && line.through.0 <= line.through.1 => {
            (0, 0)
        }
        None if is_loose && listing.kind == Kind::Jitdump => return Clock::UNTIMED,
        None => line.through,
    };
    Clock { from, to: to.into(), rate: line.rate, ..clock }
}
