//! Which code each process ran when: made-up recordings through the binary, judged by stock perf.

mod attach;
mod clocks;
mod cost;
mod discovery;
mod images;
mod incomplete;
mod maps;
mod model;
mod oprofile;
mod random_runs;
mod reports;
mod reuse;
mod shared;
mod unloading;

use crate::support::*;

const CHILD: u32 = PID + 1;
const OTHER: u32 = PID + 2;

/// Three places for a function of [`NOPS`].
const A: u64 = CODE + 0x1000;
const B: u64 = CODE + 0x2000;
const C: u64 = CODE + 0x3000;

/// Injects in every mode, and checks the name that every perf gives each sample, in order of time,
/// and that the report counts the same. Gives the default mode's result.
#[track_caller]
fn assert_names(scratch: &Scratch, args: &[&str], expected: &[&str]) -> Injected {
    let named = expected.iter().filter(|name| **name != UNKNOWN).count();
    let mut last = None;
    for mode in MODES.into_iter().rev() {
        let injected = scratch.inject(&[mode, args].concat());
        for perf in perfs_for(mode) {
            let names = perf.names(&injected.output);
            assert_eq!(names, expected, "{mode:?} {perf:?}\n{}", injected.stderr);
        }
        assert_eq!(injected.json["samples"]["jit_named"], named, "{mode:?} {}", injected.stderr);
        if COMPILATION_MODES.contains(&mode) {
            injected.data().added_to(&PerfData::read(scratch.path("perf.data")));
        }
        last = Some(injected);
    }
    last.unwrap()
}

/// The same, for a recording with its dumps beside it.
#[track_caller]
fn names_are(recording: &Recording, dumps: &[&Dump], expected: &[&str]) -> Injected {
    assert_names(&Scratch::with(recording, dumps), &[], expected)
}

/// A dump whose only function is loaded at `A`, at `at(1)`.
fn dump_of(pid: u32, name: &str) -> Dump {
    Dump::new(pid).load(at(1), A, name, &NOPS).clone()
}

/// A process with memory for code, but no marker.
fn unmarked(layout: Layout) -> Recording {
    Recording::with(layout).exec(PID, at(0), "jit").anon(PID, at(0) + 2000, CODE, CODE_SIZE).clone()
}
