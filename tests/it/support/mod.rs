//! What the integration tests share. Nothing here uses the crate's own code, so that a fault in a
//! parser or writer cannot hide behind the same fault in the test.

mod bytes;
mod container;
mod dump;
mod event;
pub mod harness;
mod oprofile;
mod perf;
mod reader;
mod recording;
mod scratch;
mod shared;
mod tools;
pub mod unwinding;

pub use bytes::{Bytes, Endian};
pub use container::{Compression, Form, Layout};
pub use dump::{Dump, machine};
pub use event::{Event, Sample, field};
pub use harness::{skip, skip_part};
pub use oprofile::OprofileDump;
pub use perf::{
    Perf, Printed, UNKNOWN, is_for_release, jvm_agent, perf, perf_if_any, perfs, perfs_for,
    recorder,
};
pub use reader::{PerfData, Record};
pub use recording::{Mapping, Recording, kind};
pub use scratch::{COMPILATION_MODES, Injected, MODES, MODES_WITHOUT_PACKS, Run, Scratch};
pub use shared::{Case, outside, shared};
pub use tools::{checkout, hotspot_parser, need, output_of, tool};

/// Above Linux's highest PID, so that no live process or `/tmp/perf-PID.map` can interfere.
pub const PID: u32 = 5_000_000;

/// The anonymous executable memory of [`Recording::jit_process`].
pub const CODE: u64 = 0x7000_0000;
pub const CODE_SIZE: u64 = 0x10_0000;

/// x86-64 `nop`s, for functions whose instructions do not matter.
pub const NOPS: [u8; 64] = [0x90; 64];

/// The time in nanoseconds that lies `milliseconds` after made-up processes start.
pub const fn at(milliseconds: u64) -> u64 {
    1_000_000_000_000 + milliseconds * 1_000_000
}
