//! The integration tests, in a folder for each thing that they test.

#![allow(
    unexpected_cfgs,
    reason = "the macro of `inventory` names a system that only newer compilers know"
)]

// Replaces the built-in `#[test]` in every module, so that a test can end as ignored.
#[macro_use]
extern crate test_attribute;

mod bundle;
mod by_function;
#[cfg(target_os = "linux")]
mod capture;
mod cli;
mod corpus;
mod elf;
mod flamegraph;
mod inspect;
mod layers;
mod live;
mod modes;
mod mutation;
mod processes;
mod quirks;
#[cfg(target_os = "linux")]
mod record;
mod recording;
mod released;
mod safety;
mod support;

fn main() -> std::process::ExitCode {
    support::harness::main()
}
