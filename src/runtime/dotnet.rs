//! .NET.

use super::identity::without_namespaces;
use super::{Identity, Instance, PROGRAM, Program, Runtime, Scope, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: ".NET",
        binaries: &["dotnet", "libcoreclr"],
        switch: "run .NET with DOTNET_PerfMapEnabled=1",
        ..PROGRAM
    }],
    grammar: identify,
    ..UNKNOWN
};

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
