//! `--call-graph dwarf` through JIT frames, with libunwind and with libdw.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::support::unwinding::SIZE;
use crate::support::*;

/// The registers that perf records on x86-64, and the places of three among them.
const REGISTERS: u64 = 0xff_0fff;
const RBP: usize = 6;
const RSP: usize = 7;
const RIP: usize = 8;
const STACK: u64 = 0x7ffe_0000_0000;

/// Injects in every mode, with the ELFs in a folder and directly in `/tmp`, which perf's libdw
/// unwinder treats differently. Then hands `check` each perf's stacks.
fn in_every_way(scratch: &Scratch, check: impl Fn(Vec<Vec<String>>, &str)) {
    for (number, mode) in MODES.iter().enumerate() {
        for folder in [&format!("elves-{number}"), "/tmp"] {
            let injected = scratch.inject(&[mode, &["--elf-dir", folder][..]].concat());
            let mut elves = injected.data().mappings();
            elves.retain(|mapping| mapping.path_text().contains("/jitted-"));
            let _elves = Removed(elves.iter().map(Mapping::path_text).collect());
            for perf in perfs() {
                let stacks = perf.stacks(&injected.output).into_iter().map(|it| it.frames);
                check(stacks.collect(), &format!("{mode:?} in {folder}, {}", perf.path.display()));
            }
        }
    }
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

/// A made-up process. Tests that run at once differ in `pid`, since their ELFs share `/tmp`.
struct Process {
    pid: u32,
    recording: Recording,
    dump: Dump,
    map: String,
    time: u64,
    expected: Vec<Vec<String>>,
}

#[derive(Clone, Copy)]
struct Function {
    name: &'static str,
    start: u64,
    /// `None` if it keeps a frame pointer and has no unwinding data.
    frame: Option<u8>,
}

impl Process {
    fn new(test: u32, memory: u64) -> Self {
        let pid = PID + 16 * std::process::id() + test;
        let fields = field::USUAL | field::REGS_USER | field::STACK_USER;
        let events = vec![Event { registers: REGISTERS, ..Event::new(fields) }];
        let mut recording = Recording::with(Layout { events, ..Layout::default() });
        recording.jit_process(pid).anon(pid, at(1), memory, CODE_SIZE);
        Self {
            pid,
            recording,
            dump: Dump::new(pid),
            map: String::new(),
            time: at(2),
            expected: Vec::new(),
        }
    }

    fn tick(&mut self) -> u64 {
        self.time += 1_000_000;
        self.time
    }

    fn load(&mut self, name: &'static str, start: u64, frame: Option<u8>) -> Function {
        let time = self.tick();
        if let Some(frame) = frame {
            unwinding::describe(&mut self.dump, time, frame);
        }
        self.dump.load(time, start, name, &unwinding::code(frame.unwrap_or(0)));
        Function { name, start, frame }
    }

    /// A sample in the first of `functions`, each of which the next has called.
    fn sample(&mut self, functions: &[Function]) {
        let (mut stack, mut frame_pointers) = (Vec::new(), Vec::new());
        for (depth, function) in functions.iter().enumerate() {
            stack.resize(stack.len() + usize::from(function.frame.unwrap_or(16)) / 8, 0);
            if function.frame.is_none() {
                frame_pointers.push(stack.len() - 1);
            }
            stack.push(functions.get(depth + 1).map_or(0, |caller| caller.start + 20));
        }
        let address = |slot: usize| STACK + 8 * slot as u64;
        for pair in frame_pointers.windows(2) {
            stack[pair[0]] = address(pair[1]);
        }
        stack.extend([0; 4]);

        let ip = functions[0].start + 10;
        let mut registers = vec![0; REGISTERS.count_ones() as usize];
        (registers[RIP], registers[RSP]) = (ip, STACK);
        registers[RBP] = frame_pointers.first().map_or(0, |slot| address(*slot));
        let (stack, time) = (Bytes::new(Endian::Little).u64s(&stack).done(), self.tick());
        self.recording.full_sample(&Sample { registers, stack, ..Sample::new(self.pid, time, ip) });
        self.expected.push(functions.iter().map(|function| function.name.to_owned()).collect());
    }

    fn check(&self) {
        if cfg!(not(target_arch = "x86_64")) {
            skip("perf unwinds only the stacks of its own architecture");
        }
        let scratch = Scratch::with(&self.recording, &[&self.dump]);
        if !self.map.is_empty() {
            scratch.write(format!("perf-{}.map", self.pid), &self.map);
        }
        in_every_way(&scratch, |mut stacks, way| {
            for stack in &mut stacks {
                // The made-up call chain repeats the sampled function.
                stack.drain(..stack.len().min(1));
                // The outermost function returns to address 0.
                stack.pop_if(|name| name == UNKNOWN);
            }
            assert_eq!(stacks, self.expected, "{way}");
        });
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

    // libunwind remembers its rules by address, so this one must differ from those seen before.
    let successor = process.load("successor", inner.start + 4, Some(88));
    process.sample(&[successor, moved, outer, root]);

    let time = process.tick();
    process.recording.anon(process.pid, time, CODE, 2 * CODE_SIZE);
    process.sample(&[outer, successor, moved, root]);
    process.check();
}

/// Records `script`, and expects `hot` to be called by `middle`, and that by `drive`.
fn check_runtime(runtime: &Path, flags: &[&str], script: &str, hot: &str) {
    let perf = recorder();
    let scratch = Scratch::new();
    let mut record = perf.record_command(&scratch);
    record.args(["-F", "299", "-k", "mono", "--call-graph", "dwarf,16384", "--"]);
    Run::of(record.arg(runtime).args(flags).arg(checkout(script))).success();
    // CPython leaves its dump in /tmp.
    for mapping in PerfData::read(scratch.path("perf.data")).mappings() {
        let name = format!("jit-{}.dump", mapping.pid);
        let path = Path::new("/tmp").join(&name);
        if mapping.path_text() == path.to_string_lossy() && path.exists() {
            scratch.write(name, fs::read(&path).unwrap());
            fs::remove_file(path).unwrap();
        }
    }

    let expected = std::cell::Cell::new(0);
    in_every_way(&scratch, |stacks, way| {
        let depth = |stack: &[String], name: &str| stack.iter().position(|it| it.contains(name));
        let in_hot = stacks.iter().filter(|stack| depth(stack, hot).is_some());
        let whole = in_hot.clone().filter(|stack| {
            depth(stack, hot) < depth(stack, "middle")
                && depth(stack, "middle") < depth(stack, "drive")
        });
        let (in_hot, whole) = (in_hot.count(), whole.count());
        // An unwinder that fails can lose the sampled frame too, so ways are compared.
        expected.set(expected.get().max(in_hot));
        println!("{way}: {whole} of {in_hot} in the hot function, of {} in all", stacks.len());
        assert!(in_hot >= 20 && in_hot * 2 >= stacks.len(), "{way}: {in_hot} of {}", stacks.len());
        assert!(whole * 100 >= expected.get() * 95, "{way}: {whole} of {}", expected.get());
    });
}

/// The last one names the frames of functions that are still interpreted.
const NODE_FLAGS: [&str; 4] = [
    "--perf-prof",
    "--perf-prof-unwinding-info",
    "--no-turbo-inlining",
    "--interpreted-frames-native-stack",
];

#[test]
fn node_stacks_pass_through_builtins_that_lie_inside_its_binary() {
    let node = tool("node");
    // Otherwise V8 maps part of its binary a second time, and libdw stops there.
    let flags = [&NODE_FLAGS[..], &["--no-short-builtin-calls"]].concat();
    check_runtime(&node, &flags, "tests/programs/builtins.js", "hotCalls");
}

#[test]
fn node_stacks_show_the_callers_of_the_hot_function() {
    let node = tool("node");
    check_runtime(&node, &NODE_FLAGS, "tests/programs/hot.js", "hotLoop");
}

#[test]
fn cpython_stacks_show_the_callers_of_the_hot_function() {
    let named = env::var_os("JITINJECT_TEST_PYTHON").map(PathBuf::from);
    let usual = [checkout("target/python/bin/python3.13"), "python3.13".into()];
    // A version manager can put a name on PATH that does not run.
    let runs = |python: &PathBuf| {
        Scratch::new().program(python).arg("-V").output().is_ok_and(|run| run.status.success())
    };
    let Some(python) = named.or_else(|| usual.into_iter().find(runs)) else {
        skip("python3.13 is not installed");
    };
    check_runtime(&python, &["-X", "perf_jit"], "tests/programs/hot.py", "py::hot_loop");
}
