//! OProfile agent dumps.

use super::judge::{self, Seen};
use crate::support::*;

/// The wall clock at `at(0)`.
const EPOCH: u64 = 1_800_000_000;

/// Each sample is at a number of seconds and a half, and an offset.
fn agent(bytes: &[u8], arch: &'static str, samples: &[(u64, u64)]) -> Seen {
    let clock_data = Some((EPOCH * 1_000_000_000, at(0)));
    let layout = Layout { arch: Some(arch), clock_data, ..Layout::default() };
    let samples: Vec<_> =
        samples.iter().map(|&(seconds, offset)| (at(1000 * seconds + 500), offset)).collect();
    judge::timed(&format!("{PID}.dump"), bytes, layout, &samples)
}

#[test]
fn loads_with_and_without_code_get_the_lines_that_follow_them() {
    let writers = [
        (Endian::Little, 8, "elf64-x86-64", "x86_64"),
        (Endian::Little, 4, "elf32-littlearm", "armv7l"),
        (Endian::Big, 8, "elf64-powerpc", "ppc64"),
    ];
    for (endian, pointer_size, target, arch) in writers {
        let mut dump = OprofileDump::with(endian, pointer_size, target, EPOCH);
        dump.load(EPOCH + 1, CODE, "whole", b"\x01\x02\x03\xe4\x05\x06\x07\xe8");
        dump.lines(EPOCH + 1, CODE, &[(CODE, 3, "/a.py"), (CODE + 4, 4, "/b.py")]);
        dump.load_without_code(EPOCH + 1, CODE + 64, "bare", 32).lines(
            EPOCH + 1,
            CODE + 64,
            &[(CODE + 72, 9, "/a.py")],
        );
        dump.load_without_code(EPOCH + 1, CODE + 128, "empty", 0)
            .raw(7, EPOCH + 1, b"new")
            .close(EPOCH + 9);
        let seen = agent(&dump.bytes(), arch, &[(3, 0), (3, 4), (3, 64), (3, 92)]);
        assert_eq!(seen.names, ["whole", "whole", "bare", "bare"], "{target}");
        assert_eq!(seen.lines, ["/a.py:3", "/b.py:4", "", "/a.py:9"], "{target}");
        assert!(seen.code().contains(&b"\x01\x02\x03\xe4\x05\x06\x07\xe8".to_vec()));
        seen.repaired(&["unknown-record", "zero-size"]);
    }
}

#[test]
fn the_shifted_lines_of_oprofile_s_jvm_agent_are_dropped() {
    let mut dump = OprofileDump::new(EPOCH);
    for (start, name) in [(CODE, "LA;step(I)I"), (CODE + 64, "of another runtime")] {
        dump.load(EPOCH + 1, start, name, &NOPS);
        dump.lines(EPOCH + 1, start, &[(start, 4, "/A.java")]);
    }
    let seen = agent(&dump.bytes(), "x86_64", &[(3, 0), (3, 64)]);
    assert_eq!(seen.names, ["LA;step(I)I", "of another runtime"]);
    assert_eq!(seen.lines, ["", "/A.java:4"]);
    seen.warned("lines-lost", &["1 line table from OProfile's JVM agent", "jitinject jvm-agent"]);
}

#[test]
fn an_i386_header_has_no_gap_before_its_time() {
    let mut dump = OprofileDump::with(Endian::Little, 4, "elf32-i386", EPOCH);
    let mut bytes = dump
        .load(EPOCH + 1, CODE, "narrow", &NOPS)
        .lines(EPOCH + 1, CODE, &[(CODE, 3, "/a.c")])
        .bytes();
    bytes.drain(20..24);
    bytes[8] -= 4;
    assert_eq!(agent(&bytes, "i686", &[(3, 0)]).lines, ["/a.c:3"]);
}

#[test]
fn a_reused_address_has_the_lines_of_its_holder() {
    let mut dump = OprofileDump::new(EPOCH);
    dump.load(EPOCH + 1, CODE, "first", &NOPS).lines(EPOCH + 1, CODE, &[(CODE, 1, "/a.c")]);
    dump.unload(EPOCH + 4, CODE).unload(EPOCH + 4, CODE + 0x999).load(
        EPOCH + 4,
        CODE,
        "second",
        &NOPS,
    );
    let seen = agent(&dump.bytes(), "x86_64", &[(2, 0), (6, 0)]);
    assert_eq!(seen.names, ["first", "second"]);
    assert_eq!(seen.lines, ["/a.c:1", ""]);
    seen.repaired(&["unload-without-load"]);
}

#[test]
fn records_after_damage_are_used_and_a_cut_is_told() {
    let mut dump = OprofileDump::new(EPOCH);
    let torn = dump.load(EPOCH + 1, CODE, "before", &NOPS).bytes().len();
    let next = dump.load(EPOCH + 1, CODE + 64, "torn", &NOPS).bytes().len();
    dump.load(EPOCH + 1, CODE + 128, "after", &NOPS).load(EPOCH + 1, CODE + 192, "cut", &NOPS);
    for lost in [torn + 51..next, torn..torn + 13] {
        let mut bytes = dump.bytes();
        bytes.drain(lost);
        bytes.truncate(bytes.len() - 20);
        let seen = agent(&bytes, "x86_64", &[(3, 0), (3, 64), (3, 128), (3, 192)]);
        assert_eq!(seen.names, ["before", UNKNOWN, "after", UNKNOWN]);
        seen.warned("dump-damaged", &[&format!("offset {torn}")]);
        seen.warned("dump-truncated", &["unfinished record"]);
    }
}
