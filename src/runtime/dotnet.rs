//! .NET.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        binaries: &["dotnet", "libcoreclr"],
        switch: "run .NET with DOTNET_PerfMapEnabled=1",
    }],
    ..UNKNOWN
};
