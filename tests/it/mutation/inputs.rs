//! Small inputs that between them use every form and kind of record.

use crate::support::*;

const SECONDS: u64 = 1_600_000_000;
const CHILD: u32 = PID + 1;

/// The files of one run: the recording (or its `data`), a jitdump, a perf map, an OProfile dump,
/// and any `data.N`. `src/fuzzing.rs` takes them in this order too.
#[derive(Clone)]
pub struct Files(pub Vec<Vec<u8>>);

pub const RECORDING: usize = 0;
pub const JITDUMP: usize = 1;
pub const PERF_MAP: usize = 2;
pub const OPROFILE: usize = 3;
pub const PARTS: usize = 4;

impl Files {
    pub fn new(layout: &Layout) -> Self {
        let scratch = Scratch::with(&recording(layout), &[]);
        let parts = scratch.files().into_iter().map(|name| scratch.read(name));
        let mut files: Vec<_> = parts.collect();
        files.splice(1..1, [jitdump(layout.endian), perf_map(), oprofile(layout.endian)]);
        Self(files)
    }

    /// Two workers that were forked before the recording began, and share memory and a dump.
    pub fn of_workers() -> Self {
        let mut dump = Dump::new(PID);
        dump.load(at(1), CODE, "inherited", &NOPS[..16]);
        dump.load_by((CHILD, CHILD), at(2), CODE + 0x1000, "shared");
        dump.load_by((PID, CHILD + 1), at(3), CODE + 0x40, "own");
        let mut recording = Recording::with(plain());
        for pid in [CHILD, CHILD + 1] {
            recording.comm(pid, pid, 0, "worker").anon(pid, 0, CODE, 0x1000).marker_of(pid, 0, PID);
            recording.shared(pid, 0, CODE + 0x1000, 0x1000, 9);
        }
        for (time, offset) in (10..).zip([0, 0x40, 0x1000]) {
            recording.sample(CHILD + 1, at(time), CODE + offset);
        }
        let recording = Scratch::with(&recording, &[]).read("perf.data");
        Self(vec![recording, dump.bytes(), perf_map(), Vec::new()])
    }

    pub fn name(&self, index: usize) -> String {
        match index {
            RECORDING if self.0.len() == PARTS => "perf.data".to_owned(),
            RECORDING => "perf.data/data".to_owned(),
            JITDUMP => format!("jit-{PID}.dump"),
            PERF_MAP => format!("perf-{PID}.map"),
            OPROFILE => format!("{PID}.dump"),
            part => format!("perf.data/data.{}", part - PARTS),
        }
    }

    pub fn lay_out(&self) -> Scratch {
        let scratch = Scratch::new();
        for (index, bytes) in self.0.iter().enumerate() {
            scratch.write(self.name(index), bytes);
        }
        scratch
    }
}

pub fn plain() -> Layout {
    Layout { clock_data: Some((SECONDS * 1_000_000_000, at(0))), ..Layout::default() }
}

pub fn layouts() -> Vec<Layout> {
    use field::*;
    let dwarf =
        Event { registers: 0x1c0, ..Event::new(USUAL | REGS_USER | STACK_USER | IDENTIFIER) };
    let branches =
        Event { read_format: 0b1111, ..Event::new(USUAL | READ | RAW | BRANCH_STACK | IDENTIFIER) };
    let zstd = |compression| Some(Compression { chunk: 300, ..compression });
    vec![
        plain(),
        Layout { form: Form::Pipe, events: vec![dwarf.clone(), branches], ..plain() },
        Layout {
            form: Form::Directory,
            events: vec![dwarf],
            clock: None,
            clock_data: None,
            ..plain()
        },
        Layout { compression: zstd(Compression::ZSTD), ..plain() },
        Layout { form: Form::Pipe, compression: zstd(Compression::ZSTD2), ..plain() },
        Layout { endian: Endian::Big, arch: Some("s390x"), ..plain() },
        Layout { events: vec![Event::new(IP | TID)], ..plain() },
    ]
}

fn recording(layout: &Layout) -> Recording {
    let mut recording = Recording::with(layout.clone());
    recording.time_conv(10, 512, 0).jit_process(PID).round().next_part();
    let places = [(PID, 0), (PID, 0x200), (PID, 0x400), (CHILD, 0x10), (PID, 0x100), (PID, 0x8)];
    for (index, (pid, offset)) in places.into_iter().enumerate() {
        let time = at(10 * (index as u64 + 1));
        match index {
            3 => recording.fork(PID, time - 1, CHILD).next_part(),
            4 => recording.exec(CHILD, time - 2, "other").anon(PID, time - 1, CODE, 0x1000),
            _ => &mut recording,
        };
        recording.full_sample(&Sample {
            event: index % layout.events.len(),
            callers: vec![CODE + 0x44],
            branches: vec![(CODE + 4, CODE + 0x40)],
            stack: (CODE + 0x44).to_le_bytes().repeat(2),
            ..Sample::new(pid, time, CODE + offset)
        });
    }
    recording.exit(PID, at(90)).round();
    recording
}

fn jitdump(endian: Endian) -> Vec<u8> {
    let mut dump = Dump::new(PID);
    dump.endian = endian;
    dump.machine = if endian == Endian::Big { machine::S390 } else { machine::X86_64 };
    dump.lines(at(2), CODE, &[(CODE, 3, "a.js"), (CODE + 8, 4, "b.js")]);
    dump.unwinding(at(2), &eh_frame(endian, 24), &[1, 0x1b, 3, 0x3b, 0, 0, 0, 0, 0, 0, 0, 0]);
    dump.load(at(2), CODE, "first", &NOPS[..24]).load(at(3), CODE + 0x40, "caller", &NOPS[..16]);
    dump.moved(at(45), CODE, CODE + 0x100, 24, 0).raw(9, at(46), &[0; 8]);
    dump.load_sized(at(55), CODE, 32, "reused", &[]).close(at(80)).bytes()
}

/// One CIE, and an FDE for the `size` bytes that come just before it.
fn eh_frame(endian: Endian, size: u32) -> Vec<u8> {
    let mut bytes = Bytes::new(endian);
    bytes.u32(20).u32(0).raw(b"\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0");
    bytes
        .u32(20)
        .u32(28)
        .u32((size + 32).wrapping_neg())
        .u32(size)
        .raw(b"\0\x41\x0e\x10\x86\x02\0\0");
    bytes.u32(0).done()
}

fn perf_map() -> Vec<u8> {
    format!("{:x} 20 TRACE_1::hot.lua:4\r\n0x{:X}\t0x8 two words\n", CODE + 0x200, CODE + 0x220)
        .into()
}

fn oprofile(endian: Endian) -> Vec<u8> {
    let target = if endian == Endian::Big { "elf64-s390" } else { "elf64-x86-64" };
    let (mut dump, start) = (OprofileDump::with(endian, 8, target, SECONDS), CODE + 0x400);
    dump.load(SECONDS, start, "agent", &NOPS[..16]).lines(SECONDS, start, &[(start, 7, "c.c")]);
    dump.load_without_code(SECONDS, start + 0x40, "bare", 16).unload(SECONDS + 2, start);
    dump.close(SECONDS + 2).bytes()
}
