//! Perf maps as they are really written.

use super::judge::{self, Seen};
use crate::support::*;

fn map(text: &[u8], offsets: &[u64]) -> Seen {
    assert_eq!(CODE, 0x7000_0000, "the maps spell it out");
    judge::file(&format!("perf-{PID}.map"), text, offsets)
}

#[test]
fn every_spelling_is_read() {
    let text = b"\xef\xbb\xbf0x70000000 0x10 with prefix\r\n\r\n\n\
        00000000700000A0\t1F\tint32 [A] B::C(a,  b)\n  \n\
        \0\0  0X700000c0   8   caf\xe9\n\
        700000d0 8 x\n\
        700000e0 8 no newline";
    let seen = map(text, &[0xf, 0x10, 0xbe, 0xc0, 0xd0, 0xe7]);
    assert_eq!(
        seen.names,
        ["with prefix", UNKNOWN, "int32 [A] B::C(a,  b)", "caf\u{fffd}", "x", "no newline"]
    );
    seen.repaired(&[]);
    assert_eq!(map(b"70000000 8 one\r70000008 8 two\r", &[0, 8]).names, ["one", "two"]);
}

#[test]
fn a_bad_line_is_numbered_and_costs_no_other() {
    let text = b"a title\n70000000 8 one\nnot an entry\n\n7000001G 8 typo\n70000020 8 JS:*two /a.js:1:1\n \
        Script:~ lost.js:1\n70000030 8 JS:*three\n70000040 zz /b.js:1\n170000000000000050 8 long\n70000060 8 four\n7000";
    let seen = map(text, &[0, 0x10, 0x20, 0x30, 0x40, 0x60]);
    assert_eq!(seen.names, ["one", UNKNOWN, "JS:*two /a.js:1:1", "JS:*three", UNKNOWN, "four"]);
    seen.warned("map-bad-lines", &["7 lines", "lines 1, 3, 5 and 4 more"]);
}

#[test]
fn newlines_in_v8_names_are_escaped() {
    let text = b"70000000 8 JS:*two\nlines\n\nand more /a.js:3:1\n70000010 8 RegExp.> src: 'a\nb' flags: ''\n70000020 8 next\n";
    let seen = map(text, &[0, 0x10, 0x20]);
    assert_eq!(
        seen.names,
        ["JS:*two\\nlines\\n\\nand more /a.js:3:1", "RegExp.> src: 'a\\nb' flags: ''", "next"]
    );
    seen.repaired(&["control-character"]);
}

#[test]
fn entries_may_share_a_name() {
    let seen = map(
        b"70000000 8 [JIT] block\n70000010 8 other\n70000020 8 [JIT] block\n",
        &[0, 8, 0x10, 0x20],
    );
    assert_eq!(seen.names, ["[JIT] block", UNKNOWN, "other", "[JIT] block"]);
}

#[test]
fn entries_out_of_bounds_are_skipped() {
    let text = b"70000000 0 empty\n70000000 10000000000 huge\nfffffffffffffffe 10 wraps\n70000010 8 sound\n";
    let seen = map(text, &[0, 0x10]);
    assert_eq!(seen.names, [UNKNOWN, "sound"]);
    assert!(seen.injected.stderr.contains("at line 2: 1 function over the limit on code size"));
    seen.warned("over-limit", &["line 3"]);
}

#[test]
fn spaces_at_the_end_of_a_line_are_no_part_of_the_name() {
    let text =
        b"70000000 8 TRACE_1::/hot.lua:4  \n70000010 8 TRACE_2::/hot.lua:9\t \r\n70000020 8  \n";
    let seen = map(text, &[0, 0x10, 0x20]);
    assert_eq!(seen.names, ["TRACE_1::/hot.lua:4", "TRACE_2::/hot.lua:9", "<unnamed>"]);
    assert_eq!(seen.lines, ["/hot.lua:4", "/hot.lua:9", ""]);
}

#[test]
fn a_luajit_trace_gets_its_line_in_a_map_and_in_a_dump() {
    let names =
        ["TRACE_1::/app/hot.lua:4", "TRACE_22::/a:b.lua:17", "TRACE_3::/c.lua:0", "py::f:/a.py:4"];
    let (mut text, mut dump) = (String::new(), Dump::new(PID));
    for (name, start) in names.into_iter().zip((CODE..).step_by(64)) {
        text += &format!("{start:x} 40 {name}\n");
        dump.load(at(1), start, name, &NOPS);
    }
    let offsets = [63, 68, 132, 196];
    for seen in [map(text.as_bytes(), &offsets), judge::dump(&dump, &offsets)] {
        assert_eq!(seen.names, names);
        assert_eq!(seen.lines, ["/app/hot.lua:4", "/a_b.lua:17", "", ""]);
    }
}
