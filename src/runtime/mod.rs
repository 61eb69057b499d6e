//! What is known of each runtime. One that is not here still gets every repair that rests on
//! evidence in its files.

mod beam;
mod cpython;
mod dart;
mod dotnet;
mod guile;
pub mod hotspot;
mod identity;
mod javascriptcore;
mod julia;
pub mod luajit;
mod moarvm;
mod mono;
mod onednn;
mod php;
mod position;
mod postgresql;
mod program;
mod qemu;
mod ruby;
mod spidermonkey;
pub mod v8;
mod wasmer;
mod wasmtime;

pub use hotspot::CodeLog;
pub use identity::{ANONYMOUS, Identity, Instance, Scope, TOP_LEVEL};
pub use position::NamedPosition;
use program::PROGRAM;
pub use program::{Interpreter, Program};

pub struct Runtime {
    /// What it puts in the unused word of a jitdump's header.
    header_mark: Option<u32>,
    /// Whether a function's name is of its making.
    owns_name: Option<fn(&[u8]) -> bool>,
    programs: &'static [Program],
    /// Where in the source a function's name says that it starts.
    pub position_in_name: fn(&[u8]) -> Option<NamedPosition<'_>>,
    /// Takes a name of its making apart.
    grammar: fn(&str) -> Option<Identity>,
    /// Whether a name is that of the runtime's own code, whose time belongs to its caller. An
    /// interpreter's is not, if its frame stands for a function of the program.
    pub is_stub: fn(&str) -> bool,
    pub quirks: &'static [Quirk],
}

/// What a runtime is known to do, so that less evidence is needed to repair it.
#[derive(PartialEq, Eq)]
pub enum Quirk {
    /// Line rows may all be too high by the size of an ELF header.
    BiasedRows,
    /// The first bytes of a row's file name may be garbage.
    OverwrittenFileNames,
    /// The position in a name is all that is told of a function's lines.
    LinesInNames,
    /// A row's address is the end of its code, and not the start.
    RowsEndRanges,
    /// Its perf map lists the code of one moment, and not all code as it comes.
    MapIsSnapshot,
    /// Names and rows are V8's, and what a row means depends on the tier in its function's name.
    JavaScriptRows,
}

pub const UNKNOWN: Runtime = Runtime {
    header_mark: None,
    owns_name: None,
    programs: &[],
    position_in_name: position::at_end,
    grammar: |_| None,
    is_stub: |_| false,
    quirks: &[],
};

/// A host of other runtimes, as CPython often is, comes after them.
const ALL: [&Runtime; 20] = [
    &v8::RUNTIME,
    &javascriptcore::RUNTIME,
    &hotspot::RUNTIME,
    &dotnet::RUNTIME,
    &julia::RUNTIME,
    &wasmtime::RUNTIME,
    &luajit::RUNTIME,
    &php::RUNTIME,
    &beam::RUNTIME,
    &ruby::RUNTIME,
    &qemu::RUNTIME,
    &postgresql::RUNTIME,
    &dart::RUNTIME,
    &mono::RUNTIME,
    &spidermonkey::RUNTIME,
    &guile::RUNTIME,
    &moarvm::RUNTIME,
    &wasmer::RUNTIME,
    &onednn::RUNTIME,
    &cpython::RUNTIME,
];

pub const ANY_SWITCH: &str = "switch on the runtime's jitdump or perf map, as `jitinject record` \
    does for the common ones; if it wrote one, pass its folder with --jit-dir";

impl Runtime {
    /// The writer of a dump or map, from its header, some of its names and its process's binaries.
    pub fn recognise(
        header_mark: Option<u32>,
        names: &[&[u8]],
        binaries: &[&[u8]],
    ) -> &'static Self {
        let has_mark =
            |runtime: &&Self| header_mark.is_some() && runtime.header_mark == header_mark;
        let has_names = |runtime: &&Self| {
            runtime.owns_name.is_some_and(|owns| names.iter().any(|name| owns(name)))
        };
        // A process can hold several runtimes, so binaries do not speak for one whose names are absent.
        let has_binary = |runtime: &&Self| {
            runtime.owns_name.is_none()
                && runtime.programs.iter().any(|program| program.is_among(binaries))
        };
        let by_header = ALL.into_iter().find(has_mark);
        let by_file = by_header.or_else(|| ALL.into_iter().find(has_names));
        by_file.or_else(|| ALL.into_iter().find(has_binary)).unwrap_or(&UNKNOWN)
    }

    pub fn interpreter(&self) -> Option<&'static Interpreter> {
        self.programs.iter().find_map(|program| program.interpreter.as_ref())
    }

    /// Other runtimes' grammars are tried too, since several can write to one map.
    pub fn identify(&self, name: &str) -> Identity {
        let mut grammars = [self].into_iter().chain(ALL).map(|runtime| runtime.grammar);
        grammars.find_map(|grammar| grammar(name)).unwrap_or_else(|| Identity::plain(name))
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}

fn programs() -> impl Iterator<Item = &'static Program> {
    ALL.iter().flat_map(|runtime| runtime.programs)
}

/// What a process with these binaries runs, if it is a program that we know.
pub fn program_of(binaries: &[&[u8]]) -> Option<&'static Program> {
    programs().find(|program| program.is_among(binaries))
}

/// What to switch on in a process with these binaries, if it is one that we know.
pub fn switch(binaries: &[&[u8]]) -> Option<&'static str> {
    Some(program_of(binaries)?.switch)
}
