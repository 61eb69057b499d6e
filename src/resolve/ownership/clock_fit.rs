//! Fits a dump's clock to the recording's where nothing relates them exactly.
//!
//! Code runs only after it is loaded, so each first sample at an address is an upper bound on when
//! its first holder was loaded, and hot code makes that bound tight. The marker was mapped just as
//! the header was written.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::MatchedFile;
use crate::api::Result;
use crate::format::perf_data::{Evidence, Sample};
use crate::model::{DumpTime, Function, FunctionId, ImageId, JitFileId, Time, TimeUnit};
use crate::read::clock::{Clock, Precision, has_wall_clock};
use crate::read::recording::{Recording, SampleContext};
use crate::util::line_fit::{Bounds, Rate};
use crate::util::{Probe, RangeIndex};

pub fn refine_clocks(
    recording: &Recording,
    matched_files: &mut IndexVec<JitFileId, MatchedFile>,
    functions: &IndexVec<FunctionId, Function>,
) -> Result<()> {
    let is_estimated = |matched: &MatchedFile| matched.clock.precision == Precision::Estimated;
    let mut indexes: FxHashMap<ImageId, Vec<RangeIndex<FunctionId>>> = FxHashMap::default();
    for matched in matched_files.iter().filter(|matched| is_estimated(matched)) {
        let ranges = matched.function_ids().map(|id| (id, functions[id].range()));
        indexes.entry(matched.image).or_default().push(RangeIndex::new(ranges));
    }
    if indexes.is_empty() {
        return Ok(());
    }
    let first_samples: IndexVec<FunctionId, AtomicU64> =
        functions.iter().map(|_| AtomicU64::new(Time::END.0)).collect();
    let visit = |(): &mut (), sample: &Sample, seen: SampleContext| {
        let note = |address| {
            for id in indexes
                .get(&seen.image)
                .into_iter()
                .flatten()
                .filter_map(|index| index.first(&Probe::at(address)))
            {
                if first_samples[id].load(Relaxed) > seen.moment.time.0 {
                    first_samples[id].fetch_min(seen.moment.time.0, Relaxed);
                }
            }
        };
        seen.user_ip.into_iter().for_each(note);
        sample.each_other_address(|address, evidence| {
            if evidence == Evidence::Recorded {
                note(address)
            }
        });
    };
    recording.fold_samples(|| (), visit, || ())?;

    for matched in matched_files.iter_mut().filter(|matched| is_estimated(matched)) {
        let own = &indexes[&matched.image];
        let load = |id: FunctionId| Load {
            time: functions[id].time,
            first_sample: Some(Time(first_samples[id].load(Relaxed)))
                .filter(|&time| time != Time::END),
            is_reused: own
                .iter()
                .any(|index| index.last(&Probe::at(functions[id].start)) > Some(id)),
        };
        matched.clock = fit(matched, matched.function_ids().map(load).collect(), recording);
    }
    Ok(())
}

struct Load {
    time: DumpTime,
    first_sample: Option<Time>,
    is_reused: bool,
}

fn fit(matched: &MatchedFile, loads: Vec<Load>, recording: &Recording) -> Clock {
    let MatchedFile { clock, ref history, .. } = *matched;
    let processes = &recording.processes;
    let image = &processes.images[matched.image];
    let period = processes.last_time.distance(processes.first_time) / recording.samples.max(1);
    let tolerance = period.saturating_mul(2).clamp(1_000_000, 20_000_000);
    let first = loads.iter().map(|load| load.time).min().unwrap_or(history.last_time);
    let point = |(dumped, recorded): (DumpTime, Time)| (clock.uncounted(dumped), recorded.0);
    let anchor = history.opened.zip(matched.marked_at).map(point);

    // A recording that began late can have missed a function's first run, or its whole stay.
    let settled = processes.first_time.plus(10 * tolerance);
    let mut close = Vec::from_iter(anchor);
    let mut loose = Vec::new();
    for load in loads {
        let Some(sampled) = load.first_sample else { continue };
        let is_close = image.born.is_some() || sampled >= settled && !load.is_reused;
        if is_close { &mut close } else { &mut loose }.push(point((load.time, sampled)));
    }
    let is_loose = close.is_empty();
    loose.extend(image.exited.map(|exited| point((history.last_time, exited))));
    let rate = match history.unit {
        TimeUnit::Second => Rate::One,
        TimeUnit::CounterTick if clock.counter.is_none() => {
            Rate::Unknown { shares_zero: !has_wall_clock(recording) }
        }
        _ => Rate::NearOne,
    };
    let span = clock.uncounted(history.last_time).saturating_sub(clock.uncounted(first));
    let Some(line) = (Bounds { close, loose, tolerance, span }).line(rate) else {
        return Clock::UNTIMED;
    };

    if line.rate != 1.0 {
        let (from, to) = line.through;
        return Clock { from, to: to.into(), rate: line.rate, ..clock };
    }
    let (from, to) = match anchor {
        // The marker is within microseconds of the header, even if code ran before it was reported.
        Some(anchor) => anchor,
        // Clocks that count from boot stay close, and nothing here says otherwise.
        None if is_loose && !has_wall_clock(recording) && line.through.0 <= line.through.1 => {
            (0, 0)
        }
        None if is_loose && history.unit != TimeUnit::Second => return Clock::UNTIMED,
        None => line.through,
    };
    Clock { from, to: to.into(), rate: line.rate, ..clock }
}
