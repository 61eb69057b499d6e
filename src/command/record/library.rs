//! The library of `src/preload`, which the binary carries. It is empty on hosts without perf.

/// The form that `record` preloads.
pub const PRELOAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libpreload.so"));
/// The form that is the JVM's agent.
pub const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libagent.so"));
