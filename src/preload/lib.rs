//! The library that runs inside the profiled programs. `build.rs` compiles it, the binary embeds
//! it, and `record` preloads it into every process of the command. It is also the JVM's agent.
//!
//! It is compiled twice, as `preload` and as `agent`. A preloaded `Agent_OnLoad` would take the calls
//! that other JVM agents make to their own.
//!
//! It runs in other people's processes, so it must not panic, block, print or break a fork.
//!
//! It does without `std`, which would load the system's `libgcc_s` ahead of a program's own. It is
//! linked with no libc either, and takes its C functions from the one that the process has. So it
//! may call only those that are in both musl and glibc 2.17's `libc.so.6` or `libdl.so.2`.

#![cfg(target_os = "linux")]
#![cfg_attr(not(test), no_std)]
#![cfg_attr(test, allow(dead_code))]
#![allow(unsafe_code, unexpected_cfgs)]
#![deny(clippy::undocumented_unsafe_blocks)]
#![cfg_attr(
    not(test),
    deny(
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::string_slice,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

extern crate alloc;

#[cfg(not(test))]
mod bare;
#[cfg(preload)]
mod c;
#[cfg(preload)]
mod files;
#[cfg(preload)]
mod hooks;
#[cfg(any(agent, test))]
mod jvm;
#[cfg(preload)]
#[allow(dead_code)] // Some of it is only for `record`.
mod protocol;
#[cfg(preload)]
mod runtimes;
#[cfg(preload)]
mod staging;
#[cfg(preload)]
mod stream;
