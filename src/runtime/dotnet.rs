//! .NET.

use super::identity::without_namespaces;
use super::{Identity, Instance, PROGRAM, Program, Runtime, Scope, Setup, UNKNOWN, Variable};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: ".NET",
        binaries: &["dotnet", "libcoreclr"],
        switch: "run .NET with DOTNET_PerfMapEnabled=1",
        environment,
        pid_in_log_name,
        ..PROGRAM
    }],
    grammar: identify,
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

/// `PerfMap::LogJITCompiledMethod` writes `RETURNS [ASSEMBLY] CLASS::METHOD(PARAMETERS)[TIER]`.
fn identify(name: &str) -> Option<Identity> {
    let signature = name
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once('['))
        .map_or(name, |(rest, _)| rest);
    let (owner, method) = signature.split_once("::")?;
    let (_, class) = owner.split_once(" [")?.1.split_once("] ")?;
    let (method, parameters) = method.strip_suffix(')')?.split_once('(')?;
    let parameters = parameters.replace("class ", "").replace("valuetype ", "");
    Some(Identity {
        name: format!(
            "{}::{method}({})",
            without_namespaces(class),
            without_namespaces(&parameters)
        ),
        scope: Scope::Qualified(signature.to_owned()),
        // Methods that are made at run time need not have names of their own.
        instance: if class == "dynamicClass" { Instance::EachLoad } else { Instance::Only },
    })
}
