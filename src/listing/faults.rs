//! The tally of a file's faults, and the repairs and warnings that it makes.

use std::collections::BTreeMap;

use serde::Serialize;

use super::fault_kinds::{Cost, Fault};
use super::{Kind, Listing};
use crate::format::perf_map;
use crate::report::{Repair, Warning};
use crate::text::{counted, shown};

/// How many places are kept for each kind of fault. All are counted.
const KEPT_OFFSETS: usize = 1000;

#[derive(Default)]
pub struct Faults(BTreeMap<Fault, Tally>);

#[derive(Default)]
struct Tally {
    count: u64,
    offsets: Vec<u64>,
    last_offset: Option<u64>,
    lost_bytes: u64,
}

impl Faults {
    pub(super) fn add(&mut self, fault: Fault, offset: u64) {
        self.add_lost_bytes(fault, offset, 0);
    }

    /// Counts a record once, however often in a row it shows the fault.
    pub(super) fn add_once(&mut self, fault: Fault, offset: u64) {
        if self.0.get(&fault).is_none_or(|tally| tally.last_offset != Some(offset)) {
            self.add(fault, offset);
        }
    }

    pub(super) fn add_lost_bytes(&mut self, fault: Fault, offset: u64, len: u64) {
        let tally = self.0.entry(fault).or_default();
        tally.count += 1;
        tally.lost_bytes += len;
        tally.last_offset = Some(offset);
        if tally.offsets.len() < KEPT_OFFSETS {
            tally.offsets.push(offset);
        }
    }

    pub(super) fn followed_by(mut self, later: Self) -> Self {
        for (fault, more) in later.0 {
            let tally = self.0.entry(fault).or_default();
            tally.count += more.count;
            tally.lost_bytes += more.lost_bytes;
            tally.offsets.extend(more.offsets.iter().take(KEPT_OFFSETS - tally.offsets.len()));
        }
        self
    }

    pub(super) fn has(&self, fault: Fault) -> bool {
        self.0.contains_key(&fault)
    }

    pub(super) fn first(&self, fault: Fault) -> Option<u64> {
        self.0.get(&fault)?.offsets.first().copied()
    }
}

/// All occurrences of one kind of fault.
#[derive(Serialize)]
pub struct Finding {
    pub code: &'static str,
    pub is_loss: bool,
    pub count: u64,
    /// What is wrong, with the count.
    pub message: String,
    pub action: &'static str,
    /// What stock perf makes of it.
    pub perf: &'static str,
    /// The first of its places.
    pub offsets: Vec<u64>,
    /// The same places as line numbers, in a map.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<u64>,
    #[serde(skip)]
    cost: Cost,
}

impl Finding {
    /// Such as "offsets 40, 96 and 3 more".
    pub fn places(&self, most: usize) -> String {
        let (unit, places) =
            if self.lines.is_empty() { ("offset", &self.offsets) } else { ("line", &self.lines) };
        let listed: Vec<_> = places.iter().take(most).map(u64::to_string).collect();
        let plural = if self.count == 1 { "" } else { "s" };
        match self.count - listed.len() as u64 {
            0 => format!("{unit}{plural} {}", listed.join(", ")),
            more => format!("{unit}s {} and {more} more", listed.join(", ")),
        }
    }
}

impl Listing {
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.faults.0.iter().map(|(fault, tally)| {
            let about = fault.about();
            let mut offsets = tally.offsets.clone();
            offsets.sort_unstable();
            let lines = match self.kind {
                Kind::PerfMap => {
                    offsets.iter().copied().map(perf_map::line_counter(&self.file)).collect()
                }
                _ => Vec::new(),
            };
            let message = about.problem.replace("{bytes}", &counted(tally.lost_bytes, "byte"));
            Finding {
                code: about.code,
                is_loss: matches!(about.cost, Cost::Loss(..)),
                count: tally.count,
                message: match about.unit {
                    "" => message,
                    unit => format!("{} {message}", counted(tally.count, unit)),
                },
                action: about.action,
                perf: match self.kind {
                    Kind::Jitdump => about.perf_inject,
                    Kind::PerfMap => fault.in_perf_report(),
                    Kind::Oprofile => "does not read OProfile dumps",
                },
                offsets,
                lines,
                cost: about.cost,
            }
        })
    }

    pub fn repairs(&self) -> Vec<Repair> {
        let repair = |Finding { code, count, message, action, .. }| Repair {
            code,
            count,
            message: format!("{message}: {action}"),
        };
        self.findings().filter(|finding| !finding.is_loss).map(repair).collect()
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let path = shown(self.file.path());
        let warning = |finding: Finding| {
            let Cost::Loss(code, advice) = finding.cost else { return None };
            let (places, Finding { message, action, .. }) = (finding.places(3), finding);
            Some(Warning::new(code, format!("{path}: at {places}: {message}; {action}; {advice}")))
        };
        self.findings().filter_map(warning).collect()
    }
}
