//! .NET.

use super::{PROGRAM, Program, Runtime, Setup, UNKNOWN, Variable};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: ".NET",
        binaries: &["dotnet", "libcoreclr"],
        switch: "run .NET with DOTNET_PerfMapEnabled=1",
        environment,
        pid_in_log_name,
        ..PROGRAM
    }],
    ..UNKNOWN
};

fn environment(setup: &Setup) -> Vec<Variable> {
    vec![
        Variable::new("DOTNET_PerfMapEnabled", "1"),
        // Without it, .NET 10 breaks off its dump at the first block of stubs.
        Variable::new("DOTNET_PerfMapStubGranularity", "2"),
        Variable::new("DOTNET_PerfMapJitDumpPath", setup.dump_folder),
    ]
}

/// Older versions list their assemblies in a file of its own, in `PerfInfo::LogImage`.
fn pid_in_log_name(name: &str) -> Option<u32> {
    name.strip_prefix("perfinfo-")?.strip_suffix(".map")?.parse().ok()
}
