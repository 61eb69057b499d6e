//! Line tables: their bias, their order, and rows that say nothing.

use super::judge::{self, LATE, function, table};
use crate::support::*;

#[test]
fn rows_that_are_all_0x40_too_high_are_lowered() {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0, 0x100, "one", &[(0x40, 1, "/a.jl"), (0x50, 2, "/a.jl")]);
    function(&mut dump, 0x100, 0x100, "two", &[(0x40, 3, "/a.jl")]);
    function(&mut dump, 0x200, 0x100, "late", &[(0x48, 4, "/a.jl")]);
    let seen = judge::dump(&dump, &[0, 0xf, 0x10, 0xff, 0x100, 0x207, 0x208]);
    assert_eq!(seen.lines, ["/a.jl:1", "/a.jl:1", "/a.jl:2", "/a.jl:2", "/a.jl:3", "", "/a.jl:4"]);
    seen.repaired(&["line-bias"]);
}

#[test]
fn a_lone_table_is_lowered_only_if_it_passes_its_function() {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0, 0x80, "fits", &[(0x40, 1, "/a.c"), (0x50, 2, "/a.c")]);
    let seen = judge::dump(&dump, &[0x10, 0x40, 0x50]);
    assert_eq!(seen.lines, ["", "/a.c:1", "/a.c:2"]);
    seen.repaired(&[]);

    let mut dump = Dump::new(PID);
    function(&mut dump, 0, 0x20, "passes", &[(0x40, 1, "/a.c"), (0x50, 2, "/a.c")]);
    assert_eq!(judge::dump(&dump, &[0, 0x10]).lines, ["/a.c:1", "/a.c:2"]);
}

#[test]
fn first_rows_that_lie_anywhere_are_left_alone() {
    for firsts in [[0x40, 0x40, 0x57, 0x6c, 0x80], [0x40, 0x40, 0x40, 0, 0x18]] {
        let mut dump = Dump::new(PID);
        let starts = (0..5).map(|number| 0x100 * number);
        for (start, first) in starts.zip(firsts) {
            function(
                &mut dump,
                start,
                0x100,
                "method",
                &[(first, 7, "/A.java"), (first + 8, 8, "/A.java")],
            );
        }
        let seen = judge::dump(&dump, &[0x3f, 0x40, 0x48]);
        assert_eq!(seen.lines, ["", "/A.java:7", "/A.java:8"]);
        seen.repaired(&[]);
    }
}

#[test]
fn tables_of_only_an_end_row_give_no_line_and_no_bias() {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0, 0x40, "guest-1", &[(0x40, 9, "/guest.c")]);
    function(&mut dump, 0x40, 0x40, "guest-2", &[(0x40, 9, "/guest.c")]);
    let seen = judge::dump(&dump, &[0, 0x40, 0x7f]);
    assert_eq!(seen.names, ["guest-1", "guest-2", "guest-2"]);
    assert_eq!(seen.lines, ["", "", ""]);
    seen.repaired(&[]);
}

#[test]
fn a_row_just_before_the_start_applies_and_an_empty_end_row_is_harmless() {
    let mut dump = Dump::new(PID);
    let rows = [(-24, 4, "/m.erl"), (-16, 5, "/m.erl"), (0x10, 6, "/m.erl"), (0x40, 0, "")];
    function(&mut dump, 0x1000, 0x40, "m:f/1", &rows);
    function(
        &mut dump,
        0x2000,
        0x40,
        "far",
        &[(-0x1000, 1, "/m.erl"), (8, 2, "/m.erl"), (0x999, 3, "/m.erl")],
    );
    let seen = judge::dump(&dump, &[0x1000, 0x1010, 0x103f, 0x2000, 0x203f]);
    assert_eq!(seen.lines, ["/m.erl:5", "/m.erl:6", "/m.erl:6", "", "/m.erl:2"]);
    seen.repaired(&["row-outside"]);
}

#[test]
fn rows_without_a_line_or_file_end_the_line_before() {
    let mut dump = Dump::new(PID);
    let rows = [
        (0, 1, "/a"),
        (4, 0, "/a"),
        (8, 2, "/a"),
        (12, -3, "/a"),
        (16, 3, "/a"),
        (20, 4, ""),
        (24, 5, "/b"),
    ];
    function(&mut dump, 0, 32, "gaps", &rows);
    let seen = judge::dump(&dump, &[0, 4, 8, 12, 16, 20, 24]);
    assert_eq!(seen.lines, ["/a:1", "", "/a:2", "", "/a:3", "", "/b:5"]);
    seen.repaired(&["row-without-place"]);
}

#[test]
fn rows_are_sorted_and_the_last_at_an_address_wins() {
    let mut dump = Dump::new(PID);
    let rows: [(_, _, &[u8]); 4] =
        [(16, 3, b"/a.c"), (8, 9, b"\xff"), (0, 1, b"/b.c"), (8, 2, b"\xff")];
    function(&mut dump, 0, 32, "mixed", &rows);
    let seen = judge::dump(&dump, &[0, 8, 16]);
    assert_eq!(seen.lines, ["/b.c:1", "/b.c:2", "/a.c:3"]);
    seen.repaired(&["rows-unsorted"]);
}

#[test]
fn a_batch_of_tables_is_paired_by_address() {
    let mut dump = Dump::new(PID);
    for (offset, line) in [(0x20, 3), (0x900, 9), (0, 1)] {
        table(&mut dump, offset, &[(0x40, line, "/batch.c")]);
    }
    for (offset, name) in [(0, "first"), (0x10, "bare"), (0x20, "third")] {
        dump.load(at(1), CODE + offset, name, &NOPS[..6]);
    }
    let seen = judge::dump(&dump, &[0, 0x10, 0x20]);
    assert_eq!(seen.lines, ["/batch.c:1", "", "/batch.c:3"]);
    seen.repaired(&["line-bias", "lines-out-of-place", "lines-without-load"]);
}

#[test]
fn at_a_reused_address_each_load_gets_its_own_table_on_either_side() {
    for tables_trail in [false, true] {
        let mut dump = Dump::new(PID);
        for line in [1, 2, 0, 4] {
            let time = at(10 * (line as u64 + if line == 0 { 3 } else { 0 }));
            for is_table in [!tables_trail, tables_trail] {
                if !is_table {
                    dump.load(time, CODE, "again", &NOPS);
                } else if line != 0 {
                    dump.lines(time, CODE, &[(CODE, line, "/a.c")]);
                }
            }
        }
        let samples = [15, 25, 35, 45].map(|time| (at(time), 0));
        let seen = judge::timed(&dump.file_name(), &dump.bytes(), Layout::default(), &samples);
        assert_eq!(seen.lines, ["/a.c:1", "/a.c:2", "", "/a.c:4"], "trailing: {tables_trail}");
    }
}

#[test]
fn a_table_that_names_another_address_is_paired_by_its_rows() {
    let mut dump = Dump::new(PID);
    dump.lines(at(1), 0, &[(CODE + 4, 7, "/a.c")]).load(at(1), CODE, "aliased", &NOPS);
    assert_eq!(judge::dump(&dump, &[4]).lines, ["/a.c:7"]);
}

#[test]
fn the_table_of_a_skipped_load_does_not_pass_to_the_next() {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0, 0, "nothing", &[(0, 1, "/a.c")]);
    dump.load(at(1), CODE, "something", &NOPS);
    let seen = judge::dump(&dump, &[0]);
    assert_eq!((&*seen.names[0], &*seen.lines[0]), ("something", ""));
    seen.repaired(&["zero-size"]);
}

#[test]
fn lines_follow_a_function_through_moves() {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0, 64, "mover", &[(0, 1, "/a.c"), (8, 2, "/a.c")]);
    dump.moved(at(2), CODE, CODE + 0x100, 64, 0).moved(at(3), CODE + 0x100, CODE + 0x200, 64, 77);
    let seen = judge::timed(
        &dump.file_name(),
        &dump.bytes(),
        Layout::default(),
        &[(at(2) + 1, 0x108), (LATE, 0x200)],
    );
    assert_eq!(seen.names, ["mover"; 2]);
    assert_eq!(seen.lines, ["/a.c:2", "/a.c:1"]);
}

#[test]
fn the_thumb_bit_is_no_part_of_an_address() {
    let mut dump = Dump { machine: machine::ARM, ..Dump::new(PID) };
    function(&mut dump, 1, 16, "thumb", &[(0, 1, "/a.c"), (4, 2, "/a.c")]);
    let layout = Layout { arch: Some("armv7l"), ..Layout::default() };
    let seen =
        judge::timed(&dump.file_name(), &dump.bytes(), layout, &[(LATE, 0), (LATE, 4), (LATE, 16)]);
    assert_eq!(seen.names, ["thumb", "thumb", UNKNOWN]);
    assert_eq!(seen.lines, ["/a.c:1", "/a.c:2", ""]);
}
