//! What is known of each runtime. One that is not here still gets every repair that rests on
//! evidence in its files.

mod beam;
mod cpython;
mod dotnet;
mod hotspot;
mod javascriptcore;
mod julia;
pub mod luajit;
mod php;
mod position;
mod qemu;
mod ruby;
pub mod v8;
mod wasmtime;

pub use position::NamedPosition;

pub struct Runtime {
    /// What it puts in the unused word of a jitdump's header.
    header_mark: Option<u32>,
    /// Whether a function's name is of its making.
    owns_name: Option<fn(&[u8]) -> bool>,
    programs: &'static [Program],
    /// Where in the source a function's name says that it starts.
    pub position_in_name: fn(&[u8]) -> Option<NamedPosition<'_>>,
    pub quirks: &'static [Quirk],
}

/// A program that has the runtime in it.
struct Program {
    /// How its command, or the name of a file that it maps, starts.
    binaries: &'static [&'static str],
    /// How to make it report its code.
    switch: &'static str,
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
}

pub const UNKNOWN: Runtime = Runtime {
    header_mark: None,
    owns_name: None,
    programs: &[],
    position_in_name: position::at_end,
    quirks: &[],
};

/// A host of other runtimes, as CPython often is, comes after them.
const ALL: [&Runtime; 12] = [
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
    &cpython::RUNTIME,
];

pub const ANY_SWITCH: &str = "switch on the runtime's jitdump or perf map (node --perf-prof, python -X perf_jit, \
    DOTNET_PerfMapEnabled=1, java -agentpath:libperf-jvmti.so), or pass its folder with --jit-dir";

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

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}

impl Program {
    fn is_among(&self, binaries: &[&[u8]]) -> bool {
        self.binaries
            .iter()
            .any(|start| binaries.iter().any(|name| name.starts_with(start.as_bytes())))
    }
}

/// What to switch on in a process with these binaries, if it is one that we know.
pub fn switch(binaries: &[&[u8]]) -> Option<&'static str> {
    let mut programs = ALL.iter().flat_map(|runtime| runtime.programs);
    Some(programs.find(|program| program.is_among(binaries))?.switch)
}
