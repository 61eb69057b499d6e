//! The summary and the faults of one dump or map.

use std::io;
use std::io::Write;

use serde::Serialize;

use super::records::Records;
use crate::api::{Counts, Result};
use crate::model::{Function, Recorded, TimeUnit};
use crate::os::Mapped;
use crate::read::jit_file::{FaultReport, Format, JitFile, Parsed};
use crate::resolve::symbols::{Coverage, FileSymbols};
use crate::util::{Endian, counted, shown};

/// How many locations of one fault the summary lists without `--records`.
const FEW_LOCATIONS: usize = 10;

#[derive(Serialize)]
pub struct JitFileInspection {
    path: String,
    kind: Format,
    bytes: u64,
    pid: Option<u32>,
    /// A map states no machine.
    machine: Option<String>,
    clock: &'static str,
    counts: Counts,
    usable: Usable,
    faults: Vec<FaultReport>,
    #[serde(skip)]
    file: JitFile,
}

/// The loads that a run would use.
#[derive(Serialize)]
struct Usable {
    functions: u64,
    with_code: u64,
    with_lines: u64,
    /// Those of which only the function's first line is known.
    with_first_line: u64,
    with_inline_tree: u64,
    with_unwinding: u64,
}

impl JitFileInspection {
    pub fn of(file: Mapped, kind: Format) -> Result<Self> {
        let parsed = Parsed::read(file, kind, Recorded { arch: None, endian: Endian::NATIVE })?;
        let Parsed { file, functions, history } = &parsed;
        let FileSymbols { coverage, faults, .. } =
            FileSymbols::survey(file, functions, parsed.runtime(&[]));
        file.bytes.check_unchanged()?;
        let loads = functions.iter().zip(&coverage).filter(|(function, _)| function.is_load());
        let count = |has: &dyn Fn(&Function) -> bool| {
            loads.clone().filter(|(load, _)| has(load)).count() as u64
        };
        let covered = |how| loads.clone().filter(|(_, coverage)| **coverage == how).count() as u64;
        let states_machine = file.format != Format::PerfMap && !file.bytes.is_empty();
        Ok(Self {
            path: shown(file.path()),
            kind: file.format,
            bytes: file.bytes.len() as u64,
            pid: file.pid.map(|pid| pid.0),
            machine: states_machine.then(|| file.target.description()),
            clock: match history.unit {
                TimeUnit::CounterTick => "cpu-counter",
                TimeUnit::Nanosecond if history.is_on_wall_clock() => "realtime",
                TimeUnit::Nanosecond => "monotonic",
                TimeUnit::Second => "realtime-seconds",
                TimeUnit::None => "none",
            },
            counts: file.counts.clone(),
            usable: Usable {
                functions: count(&|_| true),
                with_code: count(&|load| load.has_code),
                with_lines: covered(Coverage::Line),
                with_first_line: covered(Coverage::FirstLine),
                with_inline_tree: count(&|load| has_usable_tree(file, load)),
                with_unwinding: count(&|load| load.unwind_entries > 0),
            },
            faults: faults.reports(file).collect(),
            file: parsed.file,
        })
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    pub fn records(&self) -> Records<'_> {
        Records(&self.file)
    }

    pub fn write_text(&self, out: &mut dyn Write, records: bool) -> io::Result<()> {
        self.write_summary(out)?;
        let reader = if self.kind == Format::PerfMap { "perf report:" } else { "perf inject:" };
        for fault in &self.faults {
            let cost = if fault.is_loss { "loss" } else { "repair" };
            writeln!(out, "\n{} ({cost}): {}", fault.code, fault.message)?;
            writeln!(
                out,
                "  at {}",
                fault.locations(if records { usize::MAX } else { FEW_LOCATIONS })
            )?;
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
        let Usable {
            functions,
            with_code,
            with_lines,
            with_first_line,
            with_inline_tree,
            with_unwinding,
        } = self.usable;
        write!(out, "  usable:    {}: {with_code} with code, ", counted(functions, "function"))?;
        write!(out, "{with_lines} with lines, ")?;
        if with_first_line > 0 {
            write!(out, "{with_first_line} with only their first line, ")?;
        }
        if with_inline_tree > 0 {
            write!(out, "{with_inline_tree} with an inline tree, ")?;
        }
        writeln!(out, "{with_unwinding} with unwinding data")
    }
}

fn has_usable_tree(file: &JitFile, load: &Function) -> bool {
    let tree = load.lines_at.and_then(|table| file.inline_tree(table)?.ok());
    tree.is_some_and(|tree| !tree.is_safepoints_only)
}
