//! All that a plan rests on.

use std::hash::Hash;

use index_vec::IndexVec;
use indexmap::IndexSet;

use crate::api::Options;
use crate::model::{FunctionId, JitFileId};
use crate::os::folder_of;
use crate::read::binaries::Binaries;
use crate::read::recording::{Processes, Recording};
use crate::resolve::calls::Calls;
use crate::resolve::ownership::JitCode;
use crate::resolve::samples::Usage;
use crate::resolve::stacks::are_converted;
use crate::resolve::symbols::Symbols;
use crate::util::limits;

pub struct Request<'run> {
    pub binaries: &'run Binaries<'run>,
    pub processes: &'run Processes,
    pub jit_code: &'run JitCode,
    pub symbols: &'run Symbols<'run>,
    pub usage: &'run Usage,
    pub calls: &'run Calls<'run>,
    pub options: &'run Options,
    /// Whether perf will unwind stack copies through the files, which calls for anchored ones.
    pub is_unwound: bool,
    /// The size of all JIT files, which bounds what may be made from them.
    pub jit_file_bytes: u64,
    /// Equal for JIT files that may share an ELF file.
    groups: IndexVec<JitFileId, usize>,
}

/// Equal for functions that may share a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    /// Equal for JIT files of one folder, process, machine and mode.
    pub jit_files: u32,
    pub has_code: bool,
    /// perf's `__get_srcline` gives up on a whole file after 124 failed lookups in a row.
    pub has_lines: bool,
}

impl<'run> Request<'run> {
    pub fn new(
        recording: &'run Recording,
        binaries: &'run Binaries,
        symbols: &'run Symbols,
        usage: &'run Usage,
        calls: &'run Calls,
        options: &'run Options,
    ) -> Self {
        let files = symbols.by_jit_file.iter().map(|of_file| of_file.file);
        let keys = files.clone().zip(&symbols.jit_code.matched_files).map(|(file, matched)| {
            let folder = options.elf_dir.is_none().then(|| folder_of(file.path()));
            (folder, matched.pid, file.target, file.bytes.access())
        });
        Self {
            binaries,
            processes: &recording.processes,
            jit_code: symbols.jit_code,
            symbols,
            usage,
            calls,
            options,
            // With aux trace every function counts as seen, and none is known to be in a stack.
            is_unwound: recording.events.have_stack_copies()
                && !recording.has_aux_trace
                && !are_converted(recording, options),
            jit_file_bytes: files.map(|file| file.bytes.len() as u64).sum(),
            groups: number_alike(keys),
        }
    }

    pub fn group(&self, id: FunctionId) -> Group {
        Group {
            jit_files: self.groups[self.jit_code.jit_file_id(id)] as u32,
            has_code: self.jit_code.functions[id].has_code,
            has_lines: self.symbols.has_lines(id),
        }
    }

    pub fn is_packed(&self, id: FunctionId) -> bool {
        self.options.pack || self.jit_code.matched_file_of(id).is_fallback()
    }

    /// What a further copy of a function costs, in bytes.
    pub fn copy_size(&self, id: FunctionId) -> u64 {
        self.symbols.file(id).stored_size(&self.jit_code.functions[id])
    }

    /// What all further copies may cost.
    pub fn copy_budget(&self) -> u64 {
        limits::copied_bytes(self.jit_file_bytes)
    }

    /// Roughly how many bytes of its JIT file describe a function, found without reading them.
    pub fn weight(&self, id: FunctionId) -> u32 {
        let functions = &self.jit_code.functions;
        let function = &functions[id];
        let code = if function.has_code { function.size } else { 0 };
        let mut lines = 0;
        if self.symbols.has_lines(id) {
            // A line record nearly always lies between its load and the load before.
            let is_first = id == self.jit_code.matched_file_of(id).functions.start;
            let previous = if is_first { 0 } else { functions[id - 1].name_at };
            let earliest = function.lines_at.map_or(previous, |at| at.get().max(previous));
            lines = u32::try_from(function.name_at.saturating_sub(earliest)).unwrap_or(u32::MAX);
        }
        code.saturating_add(function.name_len).saturating_add(lines)
    }
}

/// Gives equal keys equal numbers.
fn number_alike(keys: impl Iterator<Item = impl Eq + Hash>) -> IndexVec<JitFileId, usize> {
    let mut known = IndexSet::new();
    keys.map(|key| known.insert_full(key).0).collect()
}
