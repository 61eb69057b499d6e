//! The library of `src/preload`, which the binary carries.

/// A shared object for this machine, and the JVM's agent too. It is empty on hosts without perf.
#[allow(dead_code)]
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libjitinject.so"));
