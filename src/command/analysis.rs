//! The phases that write nothing, in order.

use crate::api::{Options, Result};
use crate::os::Mapped;
use crate::read::binaries::Binaries;
use crate::read::discovery::discover;
use crate::read::recording::{Input, Recording};
use crate::resolve::calls::Calls;
use crate::resolve::naming::Resolver;
use crate::resolve::ownership::{self, Discovery};
use crate::resolve::samples::Usage;
use crate::resolve::stacks::{Stacks, are_converted};
use crate::resolve::symbols::Symbols;
use crate::util::Progress;
use crate::write::mmaps::{MmapPlan, PerfMemory};
use crate::write::plan::Plan;
use crate::write::source_view;

pub struct Analysis<'run> {
    pub recording: &'run Recording<'run>,
    pub discovery: &'run Discovery,
    pub symbols: &'run Symbols<'run>,
    pub resolver: &'run Resolver<'run>,
    /// `None` unless the samples hold copies of the stack that can be unwound here.
    pub stacks: Option<Stacks<'run>>,
    pub usage: Usage,
    pub calls: Calls<'run>,
    pub mmaps: MmapPlan,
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
    if options.by_function {
        source_view::check_rewritable(recording, options)?;
    }
    progress.end_phase("read recording");
    let discovery = &ownership::assign(recording, discover(recording, options)?)?;
    let Discovery { jit_code, files, .. } = discovery;
    progress.end_phase("read sources");
    let binaries = &Binaries::new(recording, options);
    let (ref symbols, matched) = rayon::join(
        || Symbols::new(jit_code, files, options, input.main.owner()),
        || {
            let appearance = |id| discovery.appearance(id);
            let resolver = Resolver::new(&recording.processes, jit_code, appearance);
            let memory = PerfMemory::new(recording, &resolver);
            let stacks = Stacks::new(recording, discovery, &resolver, binaries);
            let converted = if are_converted(recording, options) { stacks.as_ref() } else { None };
            let (usage, fixups) = Usage::new(recording, &resolver, converted, &memory, progress)?;
            let mmaps = MmapPlan::new(&memory, &usage, fixups);
            Result::Ok((resolver, usage, mmaps))
        },
    );
    let (ref resolver, usage, mmaps) = matched?;
    progress.end_phase("match samples");

    let calls = Calls::new(recording, resolver, symbols, binaries, &usage)?;
    progress.end_phase("name calls");
    let stacks = Stacks::new(recording, discovery, resolver, binaries);
    let plan = Plan::new(recording, binaries, symbols, &usage, &calls, options);
    progress.end_phase("plan files");
    then(
        &Analysis { recording, discovery, symbols, resolver, stacks, usage, calls, mmaps, plan },
        progress,
    )
}

impl Analysis<'_> {
    pub fn inputs(&self) -> impl Iterator<Item = &Mapped> {
        let jit_files = self.discovery.files.iter().map(|file| &file.bytes);
        self.recording.input.files().chain(jit_files).chain(self.symbols.logs())
    }
}
