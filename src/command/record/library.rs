//! The library of `src/preload`, which the binary carries. It is empty on hosts without perf.

/// The form that is the JVM's agent.
pub const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libagent.so"));
