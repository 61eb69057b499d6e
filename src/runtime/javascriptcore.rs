//! JavaScriptCore, in Bun and WebKit.

use super::{Identity, Instance, PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[
        Program {
            name: "Bun",
            binaries: &["bun"],
            switch: "run Bun with BUN_JSC_useJITDump=1",
            ..PROGRAM
        },
        Program {
            name: "JavaScriptCore",
            binaries: &["jsc", "libjavascriptcoregtk", "libWPEWebKit"],
            switch: "run JavaScriptCore with JSC_useJITDump=1, or jsc with --useJITDump=1",
            ..PROGRAM
        },
    ],
    grammar: identify,
    is_stub: |name| identify(name).is_none(),
    ..UNKNOWN
};

/// `JSC-TIER: NAME#HASH`, where `CodeBlockHash` hashes the function's text.
fn identify(name: &str) -> Option<Identity> {
    let (_, function) = name.strip_prefix("JSC-")?.split_once(": ")?;
    let (name, hash) = function.rsplit_once('#')?;
    let hash =
        hash.get(..6).filter(|hash| hash.bytes().all(|byte| byte.is_ascii_alphanumeric()))?;
    Some(match name {
        // There are too many of these for the order of their first loads to be the same each time.
        "" => Identity::plain(format!("<anonymous>#{hash}")),
        _ => Identity { instance: Instance::Hashed(hash.to_owned()), ..Identity::plain(name) },
    })
}
