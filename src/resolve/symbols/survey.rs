//! Looks once at every function, to settle what holds for the whole file and to count faults.
//! It keeps no rows, since most are never asked for again or only one function at a time.

use std::num::NonZeroU64;

use rayon::prelude::*;

use super::bias::{BIAS, Votes};
use super::file_names::Scripts;
use super::table::Summary;
use super::v8::{JavaScript, Reading};
use super::{Coverage, FileSymbols, escape};
use crate::model::Function;
use crate::read::jit_file::{Fault, Faults, JitFile, PREFETCH_DISTANCE};
use crate::runtime::{Quirk, Runtime};

const FUNCTIONS_PER_TASK: usize = 512;

impl<'run> FileSymbols<'run> {
    pub fn survey(file: &'run JitFile, functions: &[Function], runtime: &'static Runtime) -> Self {
        let chunks = functions.par_chunks(FUNCTIONS_PER_TASK).enumerate();
        let looks = chunks.map(|(number, chunk)| look_at(file, chunk, number * FUNCTIONS_PER_TASK));
        let mut tables = Vec::with_capacity(file.counts.line_tables as usize);
        let mut faults = file.faults.clone();
        for (more_tables, more_faults) in looks.collect::<Vec<_>>() {
            tables.extend(more_tables);
            faults.append(more_faults);
        }
        let bias = bias_of(file, functions, &tables, runtime);
        let find_scripts = || {
            let loads = functions.iter().filter(|function| function.is_load());
            let named = loads.filter_map(|load| (runtime.position_in_name)(file.raw_name(load)));
            Scripts::named_in(named)
        };
        let is_spoilt = file.is_made_for_perf_inject() && tables.iter().any(|it| it.has_odd_file);
        let scripts = if is_spoilt { find_scripts() } else { Scripts::default() };
        let javascript = runtime
            .has(Quirk::JavaScriptRows)
            .then(|| JavaScript::survey(file, functions, &tables, &scripts, bias));
        let mut symbols = Self {
            file,
            faults,
            coverage: Vec::with_capacity(functions.len()),
            runtime,
            bias,
            rows_end_ranges: runtime.has(Quirk::RowsEndRanges) && !rows_start_ranges(&tables),
            scripts,
            javascript,
        };
        symbols.check_all(functions, &tables);
        symbols
    }

    fn check_all(&mut self, functions: &[Function], tables: &[Summary]) {
        let check = |(number, chunk)| {
            let first = number * FUNCTIONS_PER_TASK;
            let earlier = tables.partition_point(|table| (table.function as usize) < first);
            self.check_some(chunk, &tables[earlier..])
        };
        let chunks = functions.par_chunks(FUNCTIONS_PER_TASK).enumerate();
        let checked: Vec<_> = chunks.map(check).collect();
        for (coverage, faults) in checked {
            self.coverage.extend(coverage);
            self.faults.append(faults);
        }
        for (at, function) in functions.iter().enumerate() {
            self.coverage[at] = self.coverage[at - function.distance_to_load()];
        }
    }

    /// Tells which of the loads have lines, and counts each kind of fault once for each.
    /// `tables` starts with theirs.
    fn check_some(&self, functions: &[Function], tables: &[Summary]) -> (Vec<Coverage>, Faults) {
        let mut faults = Faults::default();
        let mut tables = tables.iter();
        let check = |function: &Function| {
            if !function.is_load() {
                return Coverage::None;
            }
            match function.lines_at.and_then(|table| Some((table, tables.next()?))) {
                Some((table, summary)) => self.check_table(function, table, summary, |fault| {
                    faults.add_once(fault, table.get())
                }),
                None if self.row_in_name(function).is_some() => Coverage::Line,
                None => self.coverage_by_name(function),
            }
        };
        (functions.iter().map(check).collect(), faults)
    }

    fn coverage_by_name(&self, function: &Function) -> Coverage {
        if self.source_function(function).is_some() { Coverage::FirstLine } else { Coverage::None }
    }

    fn check_table(
        &self,
        function: &Function,
        table: NonZeroU64,
        summary: &Summary,
        mut report: impl FnMut(Fault),
    ) -> Coverage {
        let size = i64::from(function.size);
        let unbiased = |offset: i64| offset.saturating_sub(self.bias as i64);
        let offsets = summary.offsets.map(|(low, high)| (unbiased(low), unbiased(high)));
        let is_outside = offsets.is_some_and(|(lowest, highest)| lowest < 0 || highest > size);
        let faults = [
            (self.bias != 0, Fault::Bias),
            (self.rows_end_ranges, Fault::RowsEndRanges),
            (!summary.is_whole, Fault::RowsMissing),
            (!summary.is_sorted, Fault::RowsUnsorted),
            (is_outside, Fault::RowOutside),
        ];
        faults.into_iter().filter(|(has, _)| *has).for_each(|(_, fault)| report(fault));

        let reading = self.reading(function);
        if let Some(javascript) = self.javascript.as_ref().filter(|_| reading != Reading::AsWritten)
        {
            javascript.faults(reading, summary, table).for_each(&mut report);
            // Files are taken from the functions' names, so nothing is assumed of them or lost.
            self.check_first_file(function, table, summary, |fault| match fault {
                Fault::FileAssumed | Fault::FolderLost | Fault::FileLost => {
                    report(Fault::OverwrittenFile)
                }
                _ => report(fault),
            });
            let has_rows = reading != Reading::FirstLine;
            return if has_rows { Coverage::Line } else { self.coverage_by_name(function) };
        }
        let is_uniform = summary.has_all_lines
            && !summary.has_odd_file
            && !summary.has_several_files
            && offsets
                .is_some_and(|(lowest, highest)| lowest >= 0 && lowest < size && highest <= size);
        let has_lines = if is_uniform {
            self.check_first_file(function, table, summary, report)
        } else {
            !self.positions_as_written(function, table, report).spans.is_empty()
        };
        if has_lines { Coverage::Line } else { Coverage::None }
    }
}

/// Summarises the tables of the loads among `functions`, the first of which has the index `first`,
/// and counts the faults of their names and code.
fn look_at(file: &JitFile, functions: &[Function], first: usize) -> (Vec<Summary>, Faults) {
    let mut tables = Vec::new();
    let mut faults = Faults::default();
    for (at, function) in functions.iter().enumerate().filter(|(_, it)| it.is_load()) {
        if let Some(later) = functions.get(at + PREFETCH_DISTANCE) {
            file.prefetch(later);
        }
        let offset = file.offset_of(function);
        if file.code(function).is_some_and(|code| code.iter().all(|&byte| byte == 0)) {
            faults.add(Fault::ZeroCode, offset);
        }
        if function.name_len == 0 {
            faults.add(Fault::EmptyName, offset);
        }
        escape::name(file.raw_name(function), |fault| faults.add_once(fault, offset));
        let index = (first + at) as u32;
        tables.extend(function.lines_at.map(|table| Summary::of(file, function, index, table)));
    }
    (tables, faults)
}

fn bias_of(file: &JitFile, functions: &[Function], tables: &[Summary], runtime: &Runtime) -> u64 {
    let vote = |table: &Summary| {
        let (lowest, highest) = table.offsets?;
        Some(Votes::of_table(lowest, highest, functions[table.function as usize].size))
    };
    let votes = tables.iter().filter_map(vote).fold(Votes::default(), Votes::plus);
    let is_biased = votes.show_bias(runtime.has(Quirk::BiasedRows));
    if is_biased && file.is_made_for_perf_inject() { BIAS } else { 0 }
}

/// No range ends at a function's first byte, so an agent whose tables begin there has converted them.
fn rows_start_ranges(tables: &[Summary]) -> bool {
    let starts_at_zero = |table: &&Summary| table.offsets.is_some_and(|(lowest, _)| lowest == 0);
    2 * tables.iter().filter(starts_at_zero).count() > tables.len()
}
