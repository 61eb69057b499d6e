//! Looks once at every function, to settle what holds for the whole file and to count faults.
//! It keeps no rows, since most are never asked for again or only one function at a time.

use std::num::NonZeroU64;

use rayon::prelude::*;

use super::bias::{BIAS, Votes};
use super::decoder::{AsWritten, Decoder};
use super::file_names::NamedPaths;
use super::jvm::InlineTrees;
use super::table::{Summary, Tables};
use super::v8::{JavaScript, Logged, Paired};
use super::{Coverage, FileSymbols, escape};
use crate::model::Function;
use crate::read::jit_file::{Fault, Faults, JitFile, PREFETCH_DISTANCE};
use crate::runtime::{Quirk, Runtime};

const FUNCTIONS_PER_TASK: usize = 512;

impl<'run> FileSymbols<'run> {
    pub fn survey(file: &'run JitFile, functions: &[Function], runtime: &'static Runtime) -> Self {
        Self::survey_with(file, functions, runtime, Paired::default())
    }

    /// `logged` is what V8's logs have of the functions.
    pub(super) fn survey_with(
        file: &'run JitFile,
        functions: &[Function],
        runtime: &'static Runtime,
        logged: Paired,
    ) -> Self {
        let chunks = functions.par_chunks(FUNCTIONS_PER_TASK).enumerate();
        let looks = chunks.map(|(number, chunk)| look_at(file, chunk, number * FUNCTIONS_PER_TASK));
        let mut summaries = Vec::with_capacity(file.counts.line_tables as usize);
        let mut faults = file.faults.clone();
        for (more_summaries, more_faults) in looks.collect::<Vec<_>>() {
            summaries.extend(more_summaries);
            faults.append(more_faults);
        }
        let tables = Tables {
            file,
            runtime,
            bias: bias_of(file, functions, &summaries, runtime),
            rows_end_ranges: runtime.has(Quirk::RowsEndRanges) && !rows_start_ranges(&summaries),
            scripts: paths_in_names(file, functions, &summaries, runtime),
        };
        let decoder = decoder_of(&tables, functions, &summaries, logged);
        let coverage = Vec::with_capacity(functions.len());
        let mut symbols = Self { file, faults, coverage, tables, decoder };
        symbols.check_all(functions, &summaries);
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
        let mut coverage = Vec::with_capacity(functions.len());
        for function in functions {
            if !function.is_load() {
                coverage.push(Coverage::None);
                continue;
            }
            let table = function.lines_at.and_then(|table| Some((table, tables.next()?)));
            let offset = function.lines_at.map_or(self.file.offset_of(function), NonZeroU64::get);
            coverage.push(self.check(function, table, |fault| faults.add_once(fault, offset)));
        }
        (coverage, faults)
    }

    fn check(
        &self,
        function: &Function,
        table: Option<(NonZeroU64, &Summary)>,
        mut report: impl FnMut(Fault),
    ) -> Coverage {
        if let Some((_, summary)) = table {
            self.check_offsets(function, summary, &mut report);
        }
        if let Some(coverage) = self.decoder.check(&self.tables, function, table, &mut report) {
            return coverage;
        }
        let has_lines = match table {
            Some((table, summary)) if self.is_uniform(function, summary) => {
                self.tables.check_first_file(function, table, summary, report)
            }
            Some((table, _)) => !self.tables.positions(function, table, report).spans.is_empty(),
            None => self.tables.row_in_name(function).is_some(),
        };
        if has_lines { Coverage::Line } else { Coverage::None }
    }

    fn check_offsets(&self, function: &Function, summary: &Summary, mut report: impl FnMut(Fault)) {
        let size = i64::from(function.size);
        let offsets = self.unbiased_offsets(summary);
        let is_outside = offsets.is_some_and(|(lowest, highest)| lowest < 0 || highest > size);
        let faults = [
            (self.tables.bias != 0, Fault::Bias),
            (self.tables.rows_end_ranges, Fault::RowsEndRanges),
            (!summary.is_whole, Fault::RowsMissing),
            (!summary.is_sorted, Fault::RowsUnsorted),
            (is_outside, Fault::RowOutside),
        ];
        faults.into_iter().filter(|(has, _)| *has).for_each(|(_, fault)| report(fault));
    }

    /// Whether the first row of a table tells what all of them would.
    fn is_uniform(&self, function: &Function, summary: &Summary) -> bool {
        let size = i64::from(function.size);
        summary.has_all_lines
            && !summary.has_odd_file
            && !summary.has_several_files
            && (self.unbiased_offsets(summary))
                .is_some_and(|(lowest, highest)| lowest >= 0 && lowest < size && highest <= size)
    }

    fn unbiased_offsets(&self, summary: &Summary) -> Option<(i64, i64)> {
        let bias = self.tables.bias as i64;
        summary.offsets.map(|(low, high)| (low.saturating_sub(bias), high.saturating_sub(bias)))
    }
}

fn decoder_of<'run>(
    tables: &Tables<'run>,
    functions: &[Function],
    summaries: &[Summary],
    logged: Paired,
) -> Box<dyn Decoder + 'run> {
    if tables.file.has_inline_trees {
        return Box::new(InlineTrees::new(tables.file, functions));
    }
    if tables.runtime.has(Quirk::JavaScriptRows) {
        let needed = logged.tables_to_infer_from(tables.file, functions, summaries);
        let inferred = JavaScript::survey(tables, functions, &needed);
        if logged.entries.is_empty() {
            return Box::new(inferred);
        }
        return Box::new(Logged::new(inferred, logged));
    }
    Box::new(AsWritten)
}

/// The paths in the functions' names, if any row's file must be restored from them.
fn paths_in_names(
    file: &JitFile,
    functions: &[Function],
    tables: &[Summary],
    runtime: &Runtime,
) -> NamedPaths {
    if !file.is_made_for_perf_inject() || !tables.iter().any(|it| it.has_odd_file) {
        return NamedPaths::default();
    }
    let loads = functions.iter().filter(|function| function.is_load());
    NamedPaths::named_in(loads.filter_map(|load| (runtime.position_in_name)(file.raw_name(load))))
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
