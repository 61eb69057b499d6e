//! Headers, loads, names and moves.

use super::judge::{self, function};
use crate::support::*;

#[test]
fn odd_headers_are_tolerated() {
    let headers = [
        (Dump { version: 2, ..Dump::new(PID) }, &["header-version"][..]),
        (Dump { flags: 0x7ffd_3a40_1231, ..Dump::new(PID) }, &["header-flags"]),
        (Dump { header_size: 64, ..Dump::new(PID) }, &[]),
        (Dump { time: 1_800_000_000_000_000, ..Dump::new(PID) }, &[]),
        (Dump { endian: Endian::Big, ..Dump::new(PID) }, &[]),
    ];
    for (mut dump, repairs) in headers {
        let seen = judge::dump(dump.load(at(1), CODE, "named", &NOPS), &[0]);
        assert_eq!(seen.names, ["named"]);
        seen.repaired(repairs);
    }
}

#[test]
fn a_false_header_size_costs_no_record() {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, "first", &NOPS).load(at(1), CODE + 64, "second", &NOPS);
    for size in [0, 32, 48, u32::MAX] {
        let mut bytes = dump.bytes();
        bytes[8..12].copy_from_slice(&size.to_le_bytes());
        let seen = judge::file(&dump.file_name(), &bytes, &[0, 64]);
        assert_eq!(seen.names, ["first", "second"], "{size}");
        seen.repaired(&["header-size"]);
    }
}

#[test]
fn unknown_records_are_skipped_and_a_close_ends_nothing() {
    let mut dump = Dump::new(PID);
    dump.raw(9, at(1), b"from the future").load(at(1), CODE, "first", &NOPS).close(at(2));
    dump.load(at(3), CODE + 64, "second", &NOPS).close(at(4)).garbage(&[0; 4096]);
    let seen = judge::dump(&dump, &[0, 64]);
    assert_eq!(seen.names, ["first", "second"]);
    seen.repaired(&["unknown-record"]);
}

#[test]
fn either_address_of_a_load_may_be_missing() {
    let mut dump = Dump::new(PID);
    for (index, vma, code_address) in [(0, 0, CODE), (1, CODE + 64, 0), (2, 0x1234, CODE + 128)] {
        let mut body = dump.body();
        body.u32(PID).u32(PID).u64s(&[vma, code_address, 64, index]).text(format!("f{index}"));
        dump.raw(0, at(1), &body.raw(NOPS).done());
    }
    assert_eq!(judge::dump(&dump, &[0, 64, 128]).names, ["f0", "f1", "f2"]);
}

#[test]
fn padding_on_either_side_does_not_shift_the_code() {
    let code = b"\x55\x48\x89\xe5\x5d\xc3";
    let mut dump = Dump::new(PID);
    dump.load_sized(at(1), CODE, 6, "after", &[code, &[0; 3][..]].concat());
    dump.load_sized(at(1), CODE + 16, 6, "stray", &[code, &[0xaa; 5][..]].concat());
    dump.load_sized(at(1), CODE + 32, 6, "before", &[&[0; 3][..], code].concat());
    let seen = judge::dump(&dump, &[0]);
    assert_eq!(seen.code(), [code; 3]);
    seen.repaired(&["padded-load"]);
}

#[test]
fn padding_before_code_that_ends_in_zeros_does_not_shift_it() {
    let short_jump = b"\xb8\x78\x56\x34\x12\xe9\x00\x01\x00\x00";
    let mut dump = Dump::new(PID);
    dump.load_sized(at(1), CODE, 10, "f", &[&[0; 2][..], short_jump].concat());
    let seen = judge::dump(&dump, &[0]);
    assert_eq!(seen.code(), [short_jump]);
    seen.repaired(&[]);
}

#[test]
fn the_other_loads_tell_the_side_of_padding_that_could_be_on_either() {
    // On AArch64 these are `add x0, x0, #1` and `udf #0`, and then `ret`.
    let doubtful = b"\x00\x04\x00\x91\0\0\0\0";
    let plain = b"\xc0\x03\x5f\xd6";
    for (before, after) in [(&[0][..], &[][..]), (&[], &[0])] {
        let mut dump = Dump { machine: machine::AARCH64, ..Dump::new(PID) };
        dump.load_sized(at(1), CODE, 8, "f", &[before, doubtful, after].concat());
        dump.load_sized(at(1), CODE + 16, 4, "g", &[before, plain, after].concat());
        assert_eq!(judge::dump(&dump, &[0]).code(), [&doubtful[..], plain]);
    }
}

#[test]
fn x86_64_in_the_header_yields_to_a_machine_that_cannot_run_it() {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, "f", b"\xc0\x03\x5f\xd6");
    let layout = Layout { arch: Some("aarch64"), ..Layout::default() };
    let seen = judge::timed(&dump.file_name(), &dump.bytes(), layout, &[(judge::LATE, 0)]);
    let elf = std::fs::read(&seen.scratch.elves()[0]).unwrap();
    assert_eq!(elf[18..20], (machine::AARCH64 as u16).to_le_bytes());
    seen.repaired(&["header-machine"]);
}

#[test]
fn a_line_table_with_a_false_size_is_read_by_its_rows() {
    for error in [-24, -8, -1, 1, 8, 40, 4000, 1 << 20] {
        for padding in [0, 3, 7] {
            let mut dump = Dump::new(PID);
            for start in [0, 0x100] {
                let record = dump.offset();
                judge::table(
                    &mut dump,
                    start,
                    &[(0, 1, "/src/first/a.c"), (8, 2, "/src/second/bb.c")],
                );
                dump.garbage(&vec![0; padding]).misstate_size(record, padding as i32 + error);
                dump.load(at(1), CODE + start, "f", &NOPS);
            }
            let seen = judge::dump(&dump, &[0, 8, 0x108]);
            let expected = ["/src/first/a.c:1", "/src/second/bb.c:2", "/src/second/bb.c:2"];
            assert_eq!(seen.lines, expected, "off by {error}, padded with {padding}");
            seen.repaired(&["lines-size"]);
        }
    }
}

#[test]
fn a_load_without_code_keeps_its_name_and_lines() {
    let mut dump = Dump::new(PID);
    judge::table(&mut dump, 0, &[(0, 4, "/A.cs")]);
    dump.load_sized(at(1), CODE, 0x200, "void A::B()", &[]).load(
        at(1),
        CODE + 0x200,
        "next",
        &NOPS,
    );
    let seen = judge::dump(&dump, &[0x1ff, 0x200]);
    assert_eq!(seen.names, ["void A::B()", "next"]);
    assert_eq!(seen.lines, ["/A.cs:4", ""]);
    seen.repaired(&["no-code"]);
}

#[test]
fn code_that_was_reported_before_it_was_written_is_told_of() {
    let mut dump = Dump::new(PID);
    let seen = judge::dump(dump.load(at(1), CODE, "early", &[0; 64]), &[8]);
    assert_eq!(seen.names, ["early"]);
    assert_eq!(seen.code(), [[0; 64]]);
    seen.repaired(&["zero-code"]);
}

#[test]
fn loads_with_one_index_and_the_same_code_keep_their_names() {
    let mut dump = Dump::new(PID);
    for (offset, name) in [(0, "py::first"), (8, "py::second")] {
        dump.next_index = 7;
        dump.load(at(1), CODE + offset, name, &NOPS[..8]);
    }
    let seen = judge::dump(&dump, &[7, 8]);
    assert_eq!(seen.names, ["py::first", "py::second"]);
    seen.repaired(&["repeated-index"]);
}

#[test]
fn names_are_mended_only_where_perf_needs_it() {
    let names: [&[u8]; 4] =
        [b"smile\xed\xa0\xbd\xed\xb8\x80\xc0\x80", b"two\nlines\x1b", b"", b"raw\xff \\ \xc3\xa9"];
    let mut dump = Dump::new(PID);
    for (name, offset) in names.into_iter().zip((0..).step_by(64)) {
        dump.load(at(1), CODE + offset, name, &NOPS);
    }
    function(&mut dump, 256, 64, "method", &[(0, 1, b"/\xed\xa0\xbd\xed\xb8\x80\n.java")]);
    let seen = judge::dump(&dump, &[0, 64, 128, 192, 256]);
    let mended =
        ["smile\u{1f600}\\x00", "two\\nlines\\x1b", "<unnamed>", "raw\u{fffd} \\ \u{e9}", "method"];
    assert_eq!(seen.names, mended);
    assert_eq!(seen.lines[4], "/\u{1f600}\\n.java:1");
    seen.repaired(&["empty-name", "modified-utf8", "control-character"]);
    assert!(
        memchr::memmem::find(&std::fs::read(&seen.scratch.elves()[3]).unwrap(), names[3]).is_some()
    );
}

#[test]
fn a_move_takes_the_load_with_its_index_and_an_unknown_one_names_nothing() {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, "older", &NOPS).load(at(2), CODE, "newer", &NOPS);
    dump.moved(at(3), CODE, CODE + 0x100, 64, 0);
    let unknown = dump.offset();
    dump.moved(at(4), CODE + 0x800, CODE + 0x200, 64, 1);
    let seen = judge::dump(&dump, &[0x100, 0x200]);
    assert_eq!(seen.names, ["older", UNKNOWN]);
    seen.warned("dump-damaged", &["1 move", &format!("offset {unknown}")]);
}
