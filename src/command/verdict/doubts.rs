//! Tells of the samples whose name is in doubt.

use std::collections::BTreeMap;

use super::Verdict;
use crate::api::Code;
use crate::read::sources::Discovery;
use crate::resolve::samples::SampleCounts;
use crate::resolve::timeline::Doubt;
use crate::util::counted;

impl Verdict {
    pub(super) fn add_doubts(
        &mut self,
        _recording: &crate::read::recording::Recording,
        discovery: &Discovery,
        counts: &SampleCounts,
    ) {
        for (&(source, doubt), &count) in counts.in_doubt.iter().collect::<BTreeMap<_, _>>() {
            let (code, what, advice) = match doubt {
                Doubt::EstimatedClock => (
                    Code::CLOCK_ESTIMATED,
                    "at reused addresses rest on an estimate of the dump's clock",
                    "record with `perf record -k mono` for exact names",
                ),
                Doubt::MapOverlap => (
                    Code::MAP_OVERLAP,
                    "lie where entries with different names overlap, and got the later entry's name",
                    "record under `jitinject capture` to give the entries times",
                ),
                Doubt::CoarseTime => (
                    Code::CLOCK_COARSE,
                    "fell in the second in which their address changed hands, and got no name",
                    "use a jitdump, which has exact times",
                ),
                Doubt::NoTimes => (
                    Code::NO_TIMES,
                    "lie at addresses that several functions held, and without times got no name",
                    "record from the start, with `perf record -k mono -T`",
                ),
            };
            if matches!(doubt, Doubt::CoarseTime | Doubt::NoTimes) {
                self.report.samples.unnamed.ambiguous += count;
            }
            let cause = format!("{} {what}", counted(count, "sample"));
            self.warn_about(code, discovery.files[source].path(), &cause, advice);
        }
    }
}
