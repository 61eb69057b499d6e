//! Unwinding records, judged by whether perf finds a caller that only they can reveal.

use super::judge::{self, LATE};
use crate::support::*;

const SIZE: u64 = 40;
/// High enough that its low half alone is no address.
const HIGH: u64 = 0x7f84_7acc_8000;
const HEADER: [u8; 20] = *b"\x01\x1b\x03\x3b\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

/// An `.eh_frame` at `address`, for x86-64 functions with these starts and frame sizes.
fn eh_frame(address: u64, functions: &[(u64, u8)]) -> Vec<u8> {
    let mut out = Bytes::new(Endian::Little);
    out.u32(20).u32(0).raw(b"\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01").pad(8);
    for &(start, frame) in functions {
        let offset = out.size() as u64;
        out.u32(20).u32(offset as u32 + 4).u32(start.wrapping_sub(address + offset + 8) as u32);
        out.u32(SIZE as u32).raw([0, 0x0e, frame + 8]).pad(8);
    }
    out.u32(0).done()
}

fn load(dump: &mut Dump, start: u64, name: &str) {
    dump.load(at(2), start, name, &NOPS[..SIZE as usize]);
}

/// Samples the first function as called by the others. Gives the codes of the repairs.
#[track_caller]
fn check_stack(dump: &Dump, functions: &[(u64, u8)], names: &[&str]) -> Vec<String> {
    const REGISTERS: u64 = 0xff_0fff;
    let mut stack = Bytes::new(Endian::Little);
    for (depth, (_, frame)) in functions.iter().enumerate() {
        stack.raw(vec![0; (*frame).into()]).u64(functions.get(depth + 1).map_or(0, |it| it.0 + 20));
    }
    let (ip, mut registers) = (functions[0].0 + 10, vec![0; REGISTERS.count_ones() as usize]);
    (registers[7], registers[8]) = (0x7ffe_0000_0000, ip);
    let fields = field::USUAL | field::REGS_USER | field::STACK_USER;
    let events = vec![Event { registers: REGISTERS, ..Event::new(fields) }];
    let mut recording = Recording::with(Layout { events, ..Layout::default() });
    recording.jit_process(PID).anon(PID, at(1), HIGH, CODE_SIZE);
    recording.full_sample(&Sample {
        registers,
        stack: stack.u64s(&[0; 4]).done(),
        ..Sample::new(PID, LATE, ip)
    });
    let scratch = Scratch::with(&recording, &[dump]);
    let injected = scratch.inject(&[]);
    assert!(injected.warnings().is_empty(), "{}", injected.stderr);
    if cfg!(target_arch = "x86_64") {
        for perf in perfs() {
            let mut frames = perf.stacks(&injected.output).remove(0).frames;
            frames.pop_if(|name| name == UNKNOWN);
            // The sampled address comes from both the call chain and the unwinder.
            frames.dedup();
            assert_eq!(frames, names, "{}", perf.path.display());
        }
    } else {
        skip_part("perf unwinds only the stacks of its own architecture");
    }
    let repairs = injected.json["sources"][0]["repairs"].as_array().unwrap();
    repairs.iter().map(|it| it["code"].as_str().unwrap().to_owned()).collect()
}

const BATCH: [(u64, u8); 3] = [(HIGH + 0x30, 24), (HIGH, 56), (HIGH + 0x60, 8)];
const NAMES: [&str; 3] = ["leaf", "middle", "outer"];

fn load_batch(dump: &mut Dump) {
    BATCH.iter().zip(NAMES).for_each(|((start, _), name)| load(dump, *start, name));
}

#[test]
fn one_record_may_describe_a_batch() {
    let mut dump = Dump::new(PID);
    load_batch(dump.unwinding(at(2), &eh_frame(BATCH[0].0 + SIZE, &BATCH), &HEADER));
    assert!(check_stack(&dump, &BATCH, &NAMES).is_empty());
}

#[test]
fn the_header_may_come_first_with_all_or_half_of_the_address() {
    let address = HIGH - 0xe00;
    for width in [4, 8] {
        let header =
            Bytes::new(Endian::Little).raw([1, 0x0c, 0xff, 0xff]).integer(address, width).done();
        let data = [header.clone(), eh_frame(address, &BATCH)].concat();
        let mut dump = Dump::new(PID);
        let body = dump.body().u64s(&[data.len() as u64, header.len() as u64, 0]).raw(data).done();
        load_batch(dump.raw(4, at(2), &body));
        assert_eq!(check_stack(&dump, &BATCH, &NAMES), ["unwind-header-first"]);
    }
}

#[test]
fn a_lone_entry_that_misses_its_function_is_moved_to_it() {
    let mut dump = Dump::new(PID);
    for ((function, name), error) in BATCH.into_iter().zip(NAMES).zip([0x1000, -0x30, -3]) {
        let supposed = (function.0 + SIZE).wrapping_add_signed(error);
        load(dump.unwinding(at(2), &eh_frame(supposed, &[function]), &HEADER), function.0, name);
    }
    assert_eq!(check_stack(&dump, &BATCH, &NAMES), ["unwind-misplaced"]);
}

#[test]
fn a_record_of_only_a_header_is_no_fault() {
    let mut dump = Dump::new(PID);
    load(dump.unwinding(at(2), &[], &HEADER), CODE, "builtin");
    judge::dump(&dump, &[0]).repaired(&[]);
}

#[test]
fn an_unreadable_record_costs_no_name() {
    let mut dump = Dump::new(PID);
    load(dump.unwinding(at(2), &[0x55; 40], &HEADER), CODE, "named");
    let seen = judge::dump(&dump, &[0]);
    assert_eq!(seen.names, ["named"]);
    seen.warned("unwind-lost", &["1 unwinding record", "offset 40"]);
}
