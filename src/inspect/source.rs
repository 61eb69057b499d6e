//! The summary and the faults of one dump or map.

use std::io::{self, Write};

use serde::Serialize;

use super::records::Records;
use crate::bytes::Endian;
use crate::code::Function;
use crate::error::Result;
use crate::host::Mapped;
use crate::listing::{Finding, Kind, Listing};
use crate::report::Counts;
use crate::target::Recorded;
use crate::text::{counted, shown};

/// How many places of one fault the summary lists without `--records`.
const FEW_PLACES: usize = 10;

#[derive(Serialize)]
pub struct SourceInspection {
    path: String,
    kind: Kind,
    bytes: u64,
    pid: Option<u32>,
    /// A map states no machine.
    machine: Option<String>,
    clock: &'static str,
    counts: Counts,
    usable: Usable,
    faults: Vec<Finding>,
    #[serde(skip)]
    listing: Listing,
}

/// The loads that a run would use.
#[derive(Serialize)]
struct Usable {
    functions: u64,
    with_code: u64,
    with_lines: u64,
    with_unwinding: u64,
}

impl SourceInspection {
    pub fn of(file: Mapped, kind: Kind) -> Result<Self> {
        let listing = Listing::read(file, kind, Recorded { arch: None, endian: Endian::NATIVE })?;
        listing.file.check_unchanged()?;
        let loads = listing.functions.iter().filter(|function| function.moved_from == 0);
        let count =
            |has: fn(&Function) -> bool| loads.clone().filter(|load| has(load)).count() as u64;
        let states_machine = listing.kind != Kind::PerfMap && !listing.file.is_empty();
        Ok(Self {
            path: shown(listing.file.path()),
            kind: listing.kind,
            bytes: listing.file.len() as u64,
            pid: listing.pid,
            machine: states_machine.then(|| listing.target.description()),
            clock: match listing.kind {
                Kind::Jitdump if listing.has_counter_times => "cpu-counter",
                Kind::Jitdump => "monotonic",
                Kind::Oprofile => "realtime-seconds",
                Kind::PerfMap => "none",
            },
            counts: listing.counts.clone(),
            usable: Usable {
                functions: count(|_| true),
                with_code: count(|load| load.has_code),
                with_lines: count(|load| load.has_lines),
                with_unwinding: count(|load| load.frame_count > 0),
            },
            faults: listing.findings().collect(),
            listing,
        })
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    pub fn records(&self) -> Records<'_> {
        Records(&self.listing)
    }

    pub fn write_text(&self, out: &mut dyn Write, records: bool) -> io::Result<()> {
        self.write_summary(out)?;
        let reader = if self.kind == Kind::PerfMap { "perf report:" } else { "perf inject:" };
        for fault in &self.faults {
            let cost = if fault.is_loss { "loss" } else { "repair" };
            writeln!(out, "\n{} ({cost}): {}", fault.code, fault.message)?;
            writeln!(out, "  at {}", fault.places(if records { usize::MAX } else { FEW_PLACES }))?;
            writeln!(out, "  jitinject:   {}\n  {reader} {}", fault.action, fault.perf)?;
        }
        if self.faults.is_empty() {
            writeln!(out, "\nNo faults.")?;
        }
        if records { self.records().write_text(out) } else { Ok(()) }
    }

    fn write_summary(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}: {}, {}", self.path, self.kind.name(), counted(self.bytes, "byte"))?;
        if let Some(pid) = self.pid {
            writeln!(out, "  pid:       {pid}")?;
        }
        if let Some(machine) = &self.machine {
            writeln!(out, "  machine:   {machine}\n  clock:     {}", self.clock)?;
        }
        writeln!(out, "  holds:     {}", self.counts.in_words())?;
        let Usable { functions, with_code, with_lines, with_unwinding } = self.usable;
        write!(out, "  usable:    {}: {with_code} with code, ", counted(functions, "function"))?;
        writeln!(out, "{with_lines} with lines, {with_unwinding} with unwinding data")
    }
}
