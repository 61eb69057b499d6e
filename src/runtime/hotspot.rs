//! HotSpot, the JVM of OpenJDK.

mod code_log;
mod names;
mod switches;

pub use code_log::CodeLog;
pub use names::has_descriptor;

use super::{Quirk, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    owns_name: Some(|name| is_stub(name) || is_signature(name) || is_declaration(name)),
    programs: switches::PROGRAMS,
    // Agents pass on the addresses of `PcDesc`s.
    quirks: &[Quirk::MapIsSnapshot, Quirk::RowsEndRanges],
    grammar: names::identify,
    is_stub: names::is_stub,
    ..UNKNOWN
};

/// What to do about a JVM that reported no code. Neither way needs a restart.
pub const ADVICE: &str = "for names, run `jcmd PID Compiler.perfmap` while the JVM (17 or later) \
    still runs, and inject again; for code too, run `jitinject jvm-agent agent.so`, load that with \
    `jcmd PID JVMTI.agent_load $PWD/agent.so` or -agentpath, and record again";

/// The one name of all the code that runs methods before they are compiled.
pub const INTERPRETER: &[u8] = b"Interpreter";

fn is_stub(name: &[u8]) -> bool {
    name == INTERPRETER || name == b"flush_icache_stub" || name.starts_with(b"I2C/C2I adapters")
}

/// An agent's name for a method, such as `Ljava/lang/String;length()I`.
fn is_signature(name: &[u8]) -> bool {
    let class_end = memchr::memchr2(b';', b' ', name).filter(|&at| name[at] == b';');
    name.starts_with(b"L") && class_end.is_some_and(|end| name[end..].contains(&b'('))
}

/// The JVM's own, in a map, such as `int java.lang.String.length()`.
fn is_declaration(name: &[u8]) -> bool {
    let method = name.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
    name.ends_with(b")") && (method.starts_with(b"java.") || method.starts_with(b"jdk."))
}
