//! `--call-graph dwarf` through JIT frames, with libunwind and with libdw.

mod converted;
mod cut;
mod process;
mod recorded;
mod reuse;

use std::fs;
use std::path::{Path, PathBuf};

use self::process::{Function, Process};
use crate::support::unwinding::SIZE;
use crate::support::*;

/// Injects in every mode, and hands `check` each perf's stacks. Half of the modes put the ELFs
/// directly in `/tmp`, which perf's libdw unwinder treats differently: one with packs, one without.
fn in_every_way(scratch: &Scratch, check: impl Fn(Vec<Vec<String>>, &Perf, &str)) {
    for (number, mode) in COMPILATION_MODES.iter().enumerate() {
        let folder =
            if mode.contains(&"--only-sampled") { "/tmp" } else { &format!("elves-{number}") };
        let injected = scratch.inject(&[mode, &["--elf-dir", folder][..]].concat());
        let mut elves = injected.data().mappings();
        elves.retain(|mapping| mapping.path_text().contains("/jitted-"));
        let _elves = Removed(elves.iter().map(Mapping::path_text).collect());
        for perf in perfs_for(mode) {
            let stacks = perf.stacks(&injected.output).into_iter().map(|it| it.frames);
            check(
                stacks.collect(),
                perf,
                &format!("{mode:?} in {folder}, {}", perf.path.display()),
            );
        }
    }
}

/// Builds `tests/programs/unwound.c` as `unwound`.
fn build_unwound(scratch: &Scratch, flags: &[&str]) {
    need(&["gcc"]);
    let mut gcc = scratch.program("gcc");
    gcc.args(["-pthread", "-o", "unwound"]).args(flags);
    Run::of(gcc.arg(checkout("tests/programs/unwound.c"))).success();
}

/// CPython 3.13, or a skip.
fn python() -> PathBuf {
    let named = std::env::var_os("JITINJECT_TEST_PYTHON").map(PathBuf::from);
    let usual = [checkout("target/python/bin/python3.13"), "python3.13".into()];
    // A version manager can put a name on PATH that does not run.
    let runs = |python: &PathBuf| {
        Scratch::new().program(python).arg("-V").output().is_ok_and(|run| run.status.success())
    };
    named.or_else(|| usual.into_iter().find(runs)).unwrap_or_else(|| skip("python3.13 is missing"))
}

/// The names in each stack, however deep it is.
fn whole_stacks(perf: &Perf, data: &Path) -> Vec<Vec<String>> {
    let args = ["--max-stack=8192", "--no-demangle", "--no-inline", "-F", "ip,sym"];
    let text = perf.run("script", data, &args);
    let name = |row: &str| Some(row.trim().split_once(' ')?.1.to_owned());
    text.split_terminator("\n\n").map(|stack| stack.lines().filter_map(name).collect()).collect()
}

/// Expects 99% of our stacks to start with all that perf finds, of the frames that `is_compared`.
#[track_caller]
fn assert_agreement(perfs: &[Vec<String>], ours: &[Vec<String>], is_compared: fn(&str) -> bool) {
    let compared =
        |stack: &[String]| Vec::from_iter(stack.iter().filter(|it| is_compared(it)).cloned());
    let pairs = perfs.iter().zip(ours);
    let different: Vec<_> =
        pairs.filter(|(perfs, ours)| !compared(ours).starts_with(&compared(perfs))).collect();
    assert!(ours.len() >= 20 && ours.len() == perfs.len(), "{} {}", ours.len(), perfs.len());
    assert!(different.len() <= ours.len().div_ceil(100), "{different:#?}");
}

/// Files that are removed whether a test passes or fails.
struct Removed(Vec<String>);

impl Drop for Removed {
    fn drop(&mut self) {
        for path in &self.0 {
            // Several mappings name one file.
            let _ = fs::remove_file(path);
        }
    }
}

#[test]
fn functions_that_lie_back_to_back_unwind_at_any_address() {
    // The second lies across a multiple of 4 GiB, where the low halves of addresses wrap.
    for first in [CODE, 0x7f00_0000_0000 - SIZE - 3, 0x1234_8000_0001] {
        let mut process = Process::new(0, first & !0xfff);
        let [a, b, c, d] = [("a", 0, 8), ("b", 1, 56), ("c", 2, 24), ("d", 3, 104)]
            .map(|(name, place, frame)| process.load(name, first + place * SIZE, Some(frame)));
        for stack in [[a, b, c, d], [d, c, b, a], [b, d, b, a], [c, a, d, b]] {
            process.sample(&stack);
        }
        process.check();
    }
}

#[test]
fn functions_without_unwinding_data_are_crossed_by_their_frame_pointers() {
    let mut process = Process::new(1, CODE);
    let [a, b, c] = [("a", 0), ("b", 1), ("c", 2)]
        .map(|(name, place)| process.load(name, CODE + place * SIZE, None));
    let leaf = process.load("leaf", CODE + 3 * SIZE, Some(40));
    // In a shared file this one's offset is far beyond the bytes that there are to write.
    let far = process.load("far", CODE + CODE_SIZE / 2, None);
    process.sample(&[a, b, c]);
    process.sample(&[leaf, c, far, a, b]);
    process.check();
}

#[test]
fn functions_of_a_perf_map_are_crossed_by_their_frame_pointers() {
    let mut process = Process::new(3, CODE);
    let functions = [("a", 0), ("b", 0x9000), ("c", 0x100)].map(|(name, offset)| Function {
        name,
        start: CODE + offset,
        frame: None,
    });
    for Function { name, start, .. } in functions {
        process.map += &format!("{start:x} {SIZE:x} {name}\n");
    }
    process.sample(&functions);
    process.check();
}

#[test]
fn stacks_survive_a_move_a_reused_address_and_a_new_anonymous_mapping() {
    let mut process = Process::new(2, CODE);
    let inner = process.load("inner", CODE + 0x100, Some(24));
    let outer = process.load("outer", CODE + 0x200, Some(72));
    let root = process.load("root", CODE + 0x300, Some(8));
    process.sample(&[inner, outer, root]);

    let (moved, time) = (Function { start: CODE + 0x400, ..inner }, process.tick());
    process.dump.moved(time, inner.start, moved.start, SIZE, 0);
    process.sample(&[moved, outer, root]);

    let successor = process.load("successor", inner.start + 4, Some(88));
    process.sample(&[successor, moved, outer, root]);

    let time = process.tick();
    process.recording.anon(process.pid, time, CODE, 2 * CODE_SIZE);
    process.sample(&[outer, successor, moved, root]);
    process.check();
}

#[test]
fn more_functions_than_descriptors_keep_their_stacks_and_their_own_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const COUNT: u64 = 1100;
    let mut process = Process::new(4, CODE);
    let root = process.load("root", CODE, Some(8));
    for number in 1..COUNT {
        let frame = 8 * (1 + number % 12) as u8;
        let leaf = process.load(format!("leaf{number}").leak(), CODE + 64 * number, Some(frame));
        process.sample(&[leaf, root]);
    }
    let scratch = process.scratch();
    let output = scratch.inject(&[]).output;
    let own_file = |number| scratch.path(format!("jitted-{}-{number}.so", process.pid));
    assert!((0..COUNT).all(|number| own_file(number).is_file()));

    let usual = Rlimit { current: Some(1024), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, usual).unwrap();
    for perf in perfs() {
        let stacks = perf.stacks(&output);
        let whole = stacks.iter().filter(|stack| stack.frames.iter().any(|name| name == "root"));
        assert_eq!(whole.count() as u64, COUNT - 1, "{perf:?}");
    }
}

#[test]
fn a_sparse_map_makes_one_small_file() {
    const STRIDE: u64 = 60_000;
    let mut process = Process::new(5, CODE);
    process.recording.anon(process.pid, at(1), CODE, 200 * STRIDE);
    let function = |number| Function { name: "sparse", start: CODE + number * STRIDE, frame: None };
    for number in 0..200 {
        process.map += &format!("{:x} {SIZE:x} sparse\n", function(number).start);
        process.sample(&[function(number), function(199 - number)]);
    }
    let scratch = process.scratch();
    scratch.inject(&[]);
    let sizes: Vec<_> = scratch.elves().iter().map(|path| path.metadata().unwrap().len()).collect();
    assert!(matches!(sizes[..], [..STRIDE]), "{sizes:?}");
    process.check();
}

#[test]
fn forked_workers_compile_at_the_same_addresses_and_still_get_one_pack_each() {
    let mut process = Process::new(6, CODE);
    let parent = process.pid;
    let root = process.load("root", CODE, Some(8));
    let mut dumps = Vec::new();
    for (child, frame) in [(parent + 7, 24), (parent + 8, 72)] {
        dumps.push(process.fork(parent, child));
        for place in 1..20 {
            let start = CODE + 64 * place + u64::from(frame / 8);
            let leaf = process.load(format!("leaf{place}").leak(), start, Some(frame));
            process.sample(&[leaf, root]);
        }
    }
    let scratch = process.scratch();
    dumps.iter().for_each(|dump| _ = scratch.write(dump.file_name(), dump.bytes()));
    assert_eq!(scratch.inject(&["--pack"]).warnings(), [""; 0]);
    assert_eq!(scratch.elves().len(), 3);
    process.check_in(&scratch);
}
