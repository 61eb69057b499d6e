//! Looks once at every function, to settle what holds for the whole file and to count faults.
//! It keeps no rows, since most are never asked for again or only one function at a time.

use std::borrow::Cow;
use std::num::NonZeroU64;

use rayon::prelude::*;

use super::bias::{BIAS, Votes};
use super::file_names::Scripts;
use super::{escape, file_names, lines};
use crate::model::Function;
use crate::read::jit_file::{Fault, Faults, JitFile};
use crate::runtime::{Quirk, Runtime};

const FUNCTIONS_PER_TASK: usize = 1024;

/// The names and positions of one dump or map.
pub struct FileSymbols<'run> {
    pub file: &'run JitFile,
    /// The file's own, with those of its names and lines.
    pub faults: Faults,
    /// By function.
    pub has_lines: Vec<bool>,
    pub(super) runtime: &'static Runtime,
    /// How much too high the addresses of its line rows are.
    pub(super) bias: u64,
    pub(super) scripts: Scripts,
}

impl<'run> FileSymbols<'run> {
    pub fn survey(file: &'run JitFile, functions: &[Function], runtime: &'static Runtime) -> Self {
        let tables = functions
            .par_iter()
            .with_min_len(FUNCTIONS_PER_TASK)
            .filter(|function| function.is_load());
        let (votes, has_odd_file) = tables
            .filter_map(|function| survey_table(file, function))
            .reduce(Default::default, |one, other| (one.0.plus(other.0), one.1 || other.1));
        let named = functions.iter().filter(|function| function.is_load());
        let named = named.filter_map(|load| (runtime.position_in_name)(file.raw_name(load)));
        let mut symbols = Self {
            file,
            faults: file.faults.clone(),
            has_lines: vec![false; functions.len()],
            runtime,
            bias: if votes.show_bias(runtime.has(Quirk::BiasedRows)) { BIAS } else { 0 },
            scripts: if has_odd_file { Scripts::named_in(named) } else { Scripts::default() },
        };
        let checked: Vec<_> =
            functions.par_chunks(FUNCTIONS_PER_TASK).map(|chunk| symbols.check(chunk)).collect();
        symbols.has_lines = checked.iter().flat_map(|(has_lines, _)| has_lines).copied().collect();
        checked.into_iter().for_each(|(_, faults)| symbols.faults.append(faults));
        for (at, function) in functions.iter().enumerate() {
            symbols.has_lines[at] = symbols.has_lines[at - function.distance_to_load()];
        }
        symbols
    }

    pub fn name(&self, function: &Function) -> Cow<'run, [u8]> {
        match self.file.raw_name(function) {
            b"" => Cow::Borrowed(b"<unnamed>"),
            raw => escape::name(raw, |_| ()),
        }
    }

    /// Tells which of the loads have lines, and counts each kind of fault once for each.
    fn check(&self, functions: &[Function]) -> (Vec<bool>, Faults) {
        let mut faults = Faults::default();
        let mut rows = Vec::new();
        let mut check = |function: &Function| {
            let offset = self.file.offset_of(function);
            if self.file.code(function).is_some_and(|code| code.iter().all(|&byte| byte == 0)) {
                faults.add(Fault::ZeroCode, offset);
            }
            if function.name_len == 0 {
                faults.add(Fault::EmptyName, offset);
            }
            escape::name(self.file.raw_name(function), |fault| faults.add_once(fault, offset));
            let offset = function.lines_at.map_or(offset, NonZeroU64::get);
            self.read_rows(function, &mut rows, |fault| faults.add_once(fault, offset));
            rows.iter().any(|row| row.line.is_some())
        };
        (functions.iter().map(|function| function.is_load() && check(function)).collect(), faults)
    }
}

/// A table's vote on the bias, and whether any of its file names may need restoring.
fn survey_table(file: &JitFile, function: &Function) -> Option<(Votes, bool)> {
    let mut lowest = i64::MAX;
    let mut highest = i64::MIN;
    let mut has_odd_file = false;
    let mut last_file: &[u8] = b"";
    file.each_row(function.lines_at.filter(|_| file.is_made_for_perf_inject())?, |row| {
        let offset = row.address.wrapping_sub(function.start) as i64;
        lowest = lowest.min(offset);
        highest = highest.max(offset);
        if !has_odd_file && !lines::is_same(row.file, last_file) {
            has_odd_file = file_names::is_odd(row.file);
        }
        last_file = row.file;
    });
    (lowest <= highest).then(|| (Votes::of_table(lowest, highest, function.size), has_odd_file))
}
