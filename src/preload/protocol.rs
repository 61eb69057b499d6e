//! The names by which `record` and the library talk, all in the folder where the library lies.
//! Both compile this file.

/// What `LD_PRELOAD` names: a link to `LIBRARY`. AddressSanitizer stops a program whose first library
/// has no `libasan.so` in its name, lest that one replace `malloc`, which ours does not.
pub const PRELOADED: &str = "not-libasan.so";
pub const LIBRARY: &str = "libjitinject.so";
pub const AGENT: &str = "libjitinject-jvm.so";

/// Has a file named after each runtime that is to be switched on, and `DWARF` for such stacks.
pub const SWITCHES: &str = "switches";
pub const DWARF: &str = "dwarf";
/// A link in `SWITCHES` to the JVM's agent. Without it, the JVM writes its map.
pub const AGENT_LINK: &str = "agent";

/// For dumps, maps and logs. The second process with some PID uses its subfolder `2`, and so on.
pub const FILES: &str = "files";

/// Has a file `PID.N` for the Nth runtime with that PID. It holds the words below that apply.
pub const NOTES: &str = "notes";
pub const SWITCHED: &str = "switched\n";
/// The runtime was not switched on, for this reason.
pub const SNAPSHOT: &str = "snapshot\n";
pub const NO_JIT: &str = "no-jit\n";
pub const TOO_OLD: &str = "too-old\n";
pub const PYTHON_JIT: &str = "python-jit\n";
pub const OWN_SWITCHES: &str = "own-switches\n";
pub const REFUSES_AGENTS: &str = "refuses-agents\n";

/// Ends the name of a file's tail: the number of all its bytes as a native `u64`, and then those
/// after the last whole `BLOCK`, which are not yet in the file.
pub const TAIL: &str = ".tail";
pub const TAIL_HEADER: usize = size_of::<u64>();
pub const BLOCK: usize = 64 << 10;
