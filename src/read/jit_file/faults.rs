//! The tally of a file's faults, and the repairs and warnings that it makes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::fault_kinds::{Cost, Fault};
use super::{Format, JitFile};
use crate::api::{Repair, Warning};
use crate::format::perf_map;
use crate::util::counted;

/// How many offsets are kept for each kind of fault. All are counted.
const KEPT_OFFSETS: usize = 1000;

#[derive(Clone, Default)]
pub struct Faults(BTreeMap<Fault, Occurrences>);

#[derive(Clone, Default)]
struct Occurrences {
    count: u64,
    offsets: Vec<u64>,
    last_offset: Option<u64>,
    lost_bytes: u64,
}

impl Faults {
    pub fn add(&mut self, fault: Fault, offset: u64) {
        self.add_lost_bytes(fault, offset, 0);
    }

    /// Counts a record once, however often in a row it shows the fault.
    pub fn add_once(&mut self, fault: Fault, offset: u64) {
        if self.0.get(&fault).is_none_or(|seen| seen.last_offset != Some(offset)) {
            self.add(fault, offset);
        }
    }

    pub(super) fn add_lost_bytes(&mut self, fault: Fault, offset: u64, len: u64) {
        let seen = self.0.entry(fault).or_default();
        seen.count += 1;
        seen.lost_bytes += len;
        seen.last_offset = Some(offset);
        if seen.offsets.len() < KEPT_OFFSETS {
            seen.offsets.push(offset);
        }
    }

    pub fn append(&mut self, other: Self) {
        for (fault, more) in other.0 {
            let seen = self.0.entry(fault).or_default();
            seen.count += more.count;
            seen.lost_bytes += more.lost_bytes;
            seen.offsets.extend(more.offsets);
            seen.offsets.sort();
            seen.offsets.truncate(KEPT_OFFSETS);
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.0.contains_key(&fault)
    }

    pub(super) fn first(&self, fault: Fault) -> Option<u64> {
        self.0.get(&fault)?.offsets.first().copied()
    }
}

/// All occurrences of one kind of fault.
#[derive(Serialize)]
pub struct FaultReport {
    pub code: &'static str,
    pub is_loss: bool,
    pub count: u64,
    /// What is wrong, with the count.
    pub message: String,
    pub action: &'static str,
    /// What stock perf makes of it.
    pub perf: &'static str,
    /// The first of its offsets.
    pub offsets: Vec<u64>,
    /// The same offsets as line numbers, in a map.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<u64>,
    #[serde(skip)]
    cost: Cost,
}

impl FaultReport {
    /// Such as "offsets 40, 96 and 3 more".
    pub fn locations(&self, most: usize) -> String {
        let (unit, locations) =
            if self.lines.is_empty() { ("offset", &self.offsets) } else { ("line", &self.lines) };
        let listed: Vec<_> = locations.iter().take(most).map(u64::to_string).collect();
        let plural = if self.count == 1 { "" } else { "s" };
        match self.count - listed.len() as u64 {
            0 => format!("{unit}{plural} {}", listed.join(", ")),
            more => format!("{unit}s {} and {more} more", listed.join(", ")),
        }
    }
}

impl Faults {
    pub fn reports(&self, file: &JitFile) -> impl Iterator<Item = FaultReport> {
        self.0.iter().map(|(fault, seen)| {
            let about = fault.about();
            let mut offsets = seen.offsets.clone();
            offsets.sort_unstable();
            if let Some(copy) = &file.without_repeats
                && *fault != Fault::Repeat
            {
                offsets.iter_mut().for_each(|offset| *offset = copy.offset_in_file(*offset));
            }
            let lines = match file.format {
                Format::PerfMap => {
                    offsets.iter().copied().map(perf_map::line_counter(&file.bytes)).collect()
                }
                _ => Vec::new(),
            };
            let message = about.problem.replace("{bytes}", &counted(seen.lost_bytes, "byte"));
            FaultReport {
                code: about.code,
                is_loss: matches!(about.cost, Cost::Loss(..)),
                count: seen.count,
                message: match about.unit {
                    "" => message,
                    unit => format!("{} {message}", counted(seen.count, unit)),
                },
                action: about.action,
                perf: match file.format {
                    Format::Jitdump => about.perf_inject,
                    Format::PerfMap => fault.in_perf_report(),
                    Format::Oprofile => "does not read OProfile dumps",
                },
                offsets,
                lines,
                cost: about.cost,
            }
        })
    }
}

impl FaultReport {
    pub fn repair(&self) -> Option<Repair> {
        let message = format!("{}: {}", self.message, self.action);
        (!self.is_loss).then_some(Repair { code: self.code, count: self.count, message })
    }

    pub fn warning(&self, path: &Path) -> Option<Warning> {
        let Cost::Loss(code, advice) = self.cost else { return None };
        let cause = format!("at {}: {}; {}", self.locations(3), self.message, self.action);
        Some(Warning::about(code, path, &cause, advice))
    }
}
