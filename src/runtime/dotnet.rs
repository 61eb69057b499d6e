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
    is_stub: |name| identify(name).is_none(),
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
    let (returns, assembly) = owner[..owner.len() - class.len()].split_once(" [")?;
    let (name, place) = without_places(&format!("{class}::{method}"));
    Some(Identity {
        name,
        scope: Scope::Method {
            parameters: without_namespaces(&without_places(&parameters).0),
            signature: format!("{parameters}:{returns} [{}", assembly.trim_end()),
        },
        instance: match place {
            Some(place) => Instance::Numbered(place),
            // Methods that are made at run time need not have names of their own.
            None if class == "dynamicClass" => Instance::EachLoad,
            None => Instance::Only,
        },
    })
}

/// C#'s `GeneratedNames` puts a method's place in its class into the names of its state machines,
/// closures, lambdas and local functions. This takes those numbers out, and gives the first.
fn without_places(text: &str) -> (String, Option<u64>) {
    const MARKS: [&str; 6] = [">d__", ">b__", "|", "c__DisplayClass", "<>c__", "<>o__"];
    let mut kept = String::with_capacity(text.len());
    let mut first_place = None;
    let mut rest = text;
    while let Some(start) = rest.find(|character: char| character.is_ascii_digit()) {
        let after = rest[start..].trim_start_matches(|character: char| character.is_ascii_digit());
        let (before, digits) = rest[..rest.len() - after.len()].split_at(start);
        // Within a closure's class, a lambda has only its number in the method, with no `_` after.
        let is_in_method =
            (before.ends_with(">b__") || before.ends_with('|')) && !after.starts_with('_');
        kept += before;
        if MARKS.iter().any(|mark| before.ends_with(mark)) && !is_in_method {
            first_place = first_place.or(digits.parse().ok());
        } else {
            kept += digits;
        }
        rest = after;
    }
    (kept + rest, first_place)
}
