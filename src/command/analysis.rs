//! The phases that write nothing, in order.

use std::collections::HashMap;
use std::hash::Hash;

use index_vec::IndexVec;

use crate::api::{Options, Result};
use crate::model::JitFileId;
use crate::os::{Mapped, folder_of};
use crate::read::discovery::{Discovery, MatchedFile, discover};
use crate::read::jit_file::JitFile;
use crate::read::recording::{Input, Recording};
use crate::resolve::samples::Usage;
use crate::resolve::symbols::Symbols;
use crate::resolve::timeline::Timeline;
use crate::util::{Progress, limits};
use crate::write::binaries;
use crate::write::elf::{Layout, Rules};
use crate::write::plan::{Merging, Plan, Request, Stacks};

pub struct Analysis<'run> {
    pub recording: &'run Recording<'run>,
    pub discovery: &'run Discovery,
    pub symbols: Symbols<'run>,
    pub timeline: Timeline<'run>,
    pub usage: Usage,
    pub plan: Plan,
}

/// Analyses the recording of `options`, and hands the result to `then`.
pub fn analyse<T>(
    options: &Options,
    progress: &mut Progress,
    then: impl FnOnce(&Analysis, &mut Progress) -> Result<T>,
) -> Result<T> {
    let input = Input::open(&options.input)?;
    let recording = &Recording::read(&input)?;
    progress.end_phase("read recording");
    let discovery = &discover(recording, options)?;
    let Discovery { jit_code, files, .. } = discovery;
    progress.end_phase("read sources");
    let (symbols, matched) = rayon::join(
        || Symbols::new(jit_code, files, options, input.main.owner()),
        || {
            let appearance = |id| discovery.appearance(id);
            let timeline = Timeline::new(&recording.processes, jit_code, appearance);
            Usage::new(recording, &timeline, progress).map(|usage| (timeline, usage))
        },
    );
    let (timeline, usage) = matched?;
    progress.end_phase("match samples");

    // With aux trace every function counts as seen, and none is known to be in a stack.
    let is_unwound = recording.events.have_stack_copies() && !recording.has_aux_trace;
    // An unwinder needs each function at its own address.
    let merged_names = symbols.stable_names().filter(|_| !is_unwound);
    let jit_file_bytes = files.iter().map(|file| file.bytes.len() as u64).sum();
    let plan = Plan::new(&Request {
        processes: &recording.processes,
        jit_code,
        options,
        layout: if is_unwound { Layout::Anchored } else { Layout::Plain },
        groups: group_jit_files(discovery, options),
        merging: merged_names.map(|names| Merging {
            names,
            targets: number_alike(files.iter().map(|file| file.target)),
            most_zeros: limits::missing_code_bytes(jit_file_bytes),
        }),
        is_seen: &|id| usage.is_seen(id),
        has_lines: &|id| symbols.has_lines(id),
        copy_size: &|id| symbols.file(id).stored_size(&jit_code.functions[id]),
        copy_budget: limits::copied_bytes(jit_file_bytes),
        stacks: Stacks {
            visits: &usage.visits,
            rules: &|id| {
                let function = &jit_code.functions[id];
                Rules::hash_of(&symbols.file(id).unwind_entries(function), function.start)
            },
            is_native: &|file| binaries::is_native(recording, &recording.processes.files[file]),
        },
    });
    progress.end_phase("plan files");
    then(&Analysis { recording, discovery, symbols, timeline, usage, plan }, progress)
}

/// JIT files may share an ELF file if they agree in folder, process, target and access.
fn group_jit_files(discovery: &Discovery, options: &Options) -> IndexVec<JitFileId, usize> {
    let both = discovery.jit_code.matched_files.iter().zip(&discovery.files);
    let group = |(matched, file): (&MatchedFile, &JitFile)| {
        let folder = options.elf_dir.is_none().then(|| folder_of(file.path()).to_owned());
        (folder, matched.pid, file.target, file.bytes.access())
    };
    number_alike(both.map(group))
}

/// Gives equal keys equal numbers.
fn number_alike<Key: Eq + Hash>(keys: impl Iterator<Item = Key>) -> IndexVec<JitFileId, usize> {
    let mut numbers = HashMap::new();
    let number = |key| {
        let next = numbers.len();
        *numbers.entry(key).or_insert(next)
    };
    keys.map(number).collect()
}

impl Analysis<'_> {
    pub fn inputs(&self) -> impl Iterator<Item = &Mapped> {
        self.recording.input.files().chain(self.discovery.files.iter().map(|file| &file.bytes))
    }
}
