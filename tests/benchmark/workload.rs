//! Made-up recordings and dumps of any size, which stock perf also accepts.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

const HEAP: u64 = 0x7f00_0000_0000;
const SLOT: u64 = 512;
const FIRST_PID: u64 = 1000;
const FIRST_SPAWNED: u64 = 100_000;
const SECOND: u64 = 1_000_000_000;
const DURATION: u64 = 60 * SECOND;
const DEPTH: u64 = 8;
/// One function in this many is ever sampled.
const HOT: u64 = 20;
const DATA_START: u64 = 248;
/// A saved frame pointer and a return address for each caller.
const STACK_BYTES: u64 = 16 * (DEPTH - 1);
pub const SAMPLE_BYTES: u64 = 56 + 8 * DEPTH;

#[derive(Clone, Copy)]
pub struct Workload {
    /// In each process. With none, the samples lie in an ordinary library.
    pub functions: u64,
    pub samples: u64,
    pub processes: u64,
    /// How many functions take each address in turn.
    pub reuse: u64,
    /// Forked from the first process once it has compiled everything. They take the samples.
    pub children: u64,
    /// Commands that the first process starts once it has compiled everything.
    pub spawns: u64,
    /// Each process has PID 1 in a container of its own, and its dump in a folder of its own.
    pub are_contained: bool,
    /// The recording begins after all is compiled, and then the code's area grows once.
    pub is_attached_late: bool,
    /// Later functions lie at lower addresses.
    pub is_falling: bool,
    /// From one function's start to the next one's.
    pub spacing: u64,
    /// Samples hold a copy of the stack, as with `--call-graph dwarf`, in place of a call chain.
    pub has_stack_copies: bool,
    /// The calls in each function's inline tree. Each has a byte of its code.
    pub inlined: u64,
}

impl Workload {
    pub const BASE: Self = Self {
        functions: 100_000,
        samples: 200_000,
        processes: 1,
        reuse: 1,
        children: 0,
        spawns: 0,
        are_contained: false,
        is_attached_late: false,
        is_falling: false,
        spacing: SLOT,
        has_stack_copies: false,
        inlined: 0,
    };

    /// Writes `perf.data` and the dumps to `folder`. The markers point into `recorded_folder`.
    pub fn write(&self, folder: &Path, recorded_folder: &Path) {
        let mut out = create(&folder.join("perf.data"));
        put(&mut out, &[0; DATA_START as usize]);
        for pid in FIRST_PID..FIRST_PID + self.processes {
            let comm = [&words(&[pair(pid, pid)])[..], &padded("runtime")].concat();
            side_band(&mut out, 3, &comm, pid, self.began(pid));
            if self.functions == 0 {
                mapping(&mut out, pid, SECOND, HEAP, SLOT, "/usr/lib/libwork.so");
                continue;
            }
            let began = self.began(pid);
            let dump = match self.are_contained {
                true => format!("container-{pid}/jit-1.dump"),
                false => format!("jit-{pid}.dump"),
            };
            self.write_dump(&folder.join(&dump), pid);
            mapping(&mut out, pid, began, self.heap(pid), self.slots() * self.spacing, "//anon");
            let marker = recorded_folder.join(dump);
            mapping(&mut out, pid, began, self.heap(pid) - 4096, 4096, marker.to_str().unwrap());
        }
        let forked = 2 * SECOND + DURATION;
        for child in self.first_child()..self.first_child() + self.children {
            let ids = pair(child, FIRST_PID);
            side_band(&mut out, 7, &words(&[ids, ids, forked]), child, forked);
        }
        self.write_samples(&mut out);
        let ended = 3 * SECOND + 2 * DURATION;
        for child in FIRST_SPAWNED..FIRST_SPAWNED + self.spawns {
            let ids = pair(child, FIRST_PID);
            side_band(&mut out, 7, &words(&[ids, ids, ended + child]), child, ended + child);
        }
        finish(out, self.has_stack_copies);
    }

    fn slots(&self) -> u64 {
        (self.functions / self.reuse).max(1)
    }

    /// When the recording first tells of a process. 0 is for one that was running already.
    fn began(&self, pid: u64) -> u64 {
        if self.is_attached_late { 0 } else { SECOND + pid }
    }

    fn heap(&self, pid: u64) -> u64 {
        if self.are_contained { HEAP + (pid << 24) } else { HEAP }
    }

    fn address(&self, pid: u64, slot: u64) -> u64 {
        self.heap(pid) + self.spacing * if self.is_falling { self.slots() - 1 - slot } else { slot }
    }

    fn step(&self) -> u64 {
        DURATION / self.functions.max(1)
    }

    fn first_child(&self) -> u64 {
        FIRST_PID + self.processes
    }

    fn write_dump(&self, path: &Path, pid: u64) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut out = create(path);
        let own_pid = if self.are_contained { 1 } else { pid };
        put_words(
            &mut out,
            &[pair(0x4a69_5444, 1), pair(40, 62), pair(0, own_pid), SECOND + pid, 0],
        );
        for index in 0..self.functions {
            let (start, time) =
                (self.address(pid, index % self.slots()), 2 * SECOND + index * self.step());
            let (size, module) = ((64 + index * 2 % 7 * 64).max(self.inlined + 1), index / 50);
            let (file, rows) = (format!("/src/module{module}.js\0"), size / 32);
            let tree = crate::jvm::tree(index, self.inlined);
            let table_size = 32 + rows * (16 + file.len() as u64) + tree.len() as u64;
            put_words(&mut out, &[pair(2, table_size), time, start, rows]);
            for row in 0..rows {
                put_words(&mut out, &[start + 32 * row, pair(10 + row, 0)]);
                put(&mut out, file.as_bytes());
            }
            put(&mut out, &tree);
            let name = format!("module{module}.function{index}\0");
            let header = pair(0, 56 + name.len() as u64 + size);
            put_words(&mut out, &[header, time, pair(own_pid, own_pid), start, start, size, index]);
            put(&mut out, name.as_bytes());
            // mov eax, index; nop...; ret
            put(&mut out, &[0xb8]);
            put(&mut out, &(index as u32).to_le_bytes());
            put(&mut out, &vec![0x90; size as usize - 6]);
            put(&mut out, &[0xc3]);
        }
        out.flush().unwrap();
    }

    fn write_samples(&self, out: &mut impl Write) {
        const USER_CONTEXT: u64 = 512_u64.wrapping_neg();
        const REGISTERS_64: u64 = 2;
        const STACK: u64 = 0x7ffc_0000_0000;
        let mut state = 1_u64;
        let mut random = |below: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            ((state >> 32) * below) >> 32
        };
        for sample in 0..self.samples {
            let mut elapsed = sample * (DURATION / self.samples);
            let mut pid = FIRST_PID + sample % self.processes;
            if self.children > 0 {
                (elapsed, pid) = (elapsed + DURATION, self.first_child() + sample % self.children);
            }
            if self.is_attached_late {
                elapsed += DURATION;
                if sample == self.samples / 2 {
                    mapping(
                        out,
                        pid,
                        2 * SECOND + elapsed,
                        HEAP,
                        (self.slots() + 128) * self.spacing,
                        "//anon",
                    );
                }
            }
            let hot = self.slots().min(elapsed / self.step() + 1).div_ceil(HOT);
            let chain =
                [(); DEPTH as usize].map(|()| self.address(pid, random(hot) * HOT) + random(64));
            let time = 2 * SECOND + elapsed + 1;
            let size = SAMPLE_BYTES + if self.has_stack_copies { 24 + 8 * DEPTH } else { 0 };
            put_words(out, &[header(9, 2, size), chain[0], pair(pid, pid), time, 250_000]);
            if self.has_stack_copies {
                put_words(out, &[0, REGISTERS_64, STACK, STACK, chain[0], STACK_BYTES]);
                for (depth, &caller) in (1..).zip(&chain[1..]) {
                    put_words(out, &[STACK + 16 * depth, caller + 1]);
                }
                put_words(out, &[STACK_BYTES]);
            } else {
                put_words(out, &[DEPTH + 1, USER_CONTEXT]);
                put_words(out, &chain);
            }
            if sample % 2000 == 1999 {
                put_words(out, &[header(68, 0, 8)]);
            }
        }
    }
}

/// Adds the feature sections, then goes back for the header and the one event.
fn finish(mut out: BufWriter<File>, has_stack_copies: bool) {
    const BUILD_IDS_AND_ARCH: u64 = 1 << 2 | 1 << 6;
    const IP_TID_TIME_CALLCHAIN_PERIOD: u64 = 0x127;
    const REGS_AND_STACK_USER: u64 = 1 << 12 | 1 << 13;
    const BP_SP_AND_IP: u64 = 1 << 6 | 1 << 7 | 1 << 8;
    const MONOTONIC_CLOCK: u64 = 1;
    // exclude_kernel, mmap, comm, sample_id_all, mmap2, use_clockid
    const FLAGS: u64 = 1 << 5 | 1 << 8 | 1 << 9 | 1 << 18 | 1 << 23 | 1 << 25;
    let end = out.stream_position().unwrap();
    put_words(&mut out, &[end + 32, 0, end + 32, 12]);
    put(&mut out, b"\x08\0\0\0x86_64\0\0");
    out.rewind().unwrap();
    put(&mut out, b"PERFILE2");
    put_words(&mut out, &[104, 144, 104, 144, DATA_START, end - DATA_START, 0, 0]);
    put_words(&mut out, &[BUILD_IDS_AND_ARCH, 0, 0, 0]);
    let [more_fields, registers, stack_bytes] =
        if has_stack_copies { [REGS_AND_STACK_USER, BP_SP_AND_IP, STACK_BYTES] } else { [0; 3] };
    let fields = IP_TID_TIME_CALLCHAIN_PERIOD | more_fields;
    put_words(&mut out, &[pair(1, 128), 0, 250_000, fields, 0, FLAGS]);
    put_words(&mut out, &[0, 0, 0, 0, registers, pair(stack_bytes, MONOTONIC_CLOCK)]);
    out.flush().unwrap();
}

fn mapping(out: &mut impl Write, pid: u64, time: u64, start: u64, len: u64, path: &str) {
    let fixed = words(&[pair(pid, pid), start, len, 0, 0, 0, 0, pair(5, 2)]);
    side_band(out, 10, &[fixed, padded(path)].concat(), pid, time);
}

fn side_band(out: &mut impl Write, kind: u64, body: &[u8], pid: u64, time: u64) {
    let misc = if kind == 10 { 2 } else { 0 };
    put_words(out, &[header(kind, misc, 24 + body.len() as u64)]);
    put(out, body);
    put_words(out, &[pair(pid, pid), time]);
}

fn header(kind: u64, misc: u64, size: u64) -> u64 {
    pair(kind, misc | size << 16)
}

/// Two 32-bit fields as one little-endian word.
fn pair(first: u64, second: u64) -> u64 {
    first | second << 32
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn create(path: &Path) -> BufWriter<File> {
    BufWriter::with_capacity(1 << 20, File::create(path).unwrap())
}

fn put(out: &mut impl Write, bytes: &[u8]) {
    out.write_all(bytes).unwrap();
}

fn put_words(out: &mut impl Write, words: &[u64]) {
    words.iter().for_each(|word| put(out, &word.to_le_bytes()));
}
