//! HotSpot, the JVM of OpenJDK.

mod names;
mod switches;

pub use names::has_descriptor;

use super::{Quirk, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    owns_name: Some(|name| is_stub(name) || is_signature(name) || is_declaration(name)),
    programs: switches::PROGRAMS,
    // Agents pass on the addresses of `PcDesc`s.
    quirks: &[Quirk::RowsEndRanges],
    grammar: names::identify,
    ..UNKNOWN
};

fn is_stub(name: &[u8]) -> bool {
    name == b"Interpreter" || name == b"flush_icache_stub" || name.starts_with(b"I2C/C2I adapters")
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
