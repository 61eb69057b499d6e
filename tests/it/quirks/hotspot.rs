//! HotSpot's rows, which end the code that they describe.

use super::judge::{self, function};
use crate::support::*;

const ROWS: [(i64, i32, &str); 3] =
    [(0x10, 4, "A.java"), (0x20, 22, "B.java"), (0x30, 5, "A.java")];

fn lines(name: &str, size: usize, rows: &[(i64, i32, &str)], offsets: &[u64]) -> Vec<String> {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0, size, name, rows);
    let lines = judge::dump(&dump, offsets).lines;
    lines.iter().map(|line| line.trim_start_matches("./").to_owned()).collect()
}

#[test]
fn a_row_covers_the_code_before_it_and_its_own_address() {
    assert_eq!(
        lines("LA;step(I)I", 0x40, &ROWS, &[0, 0x10, 0x11, 0x20, 0x21, 0x30, 0x31]),
        ["A.java:4", "A.java:4", "B.java:22", "B.java:22", "A.java:5", "A.java:5", ""]
    );
}

#[test]
fn a_row_at_the_very_end_covers_the_last_bytes() {
    assert_eq!(lines("LA;step(I)I", 0x30, &ROWS, &[0x2f]), ["A.java:5"]);
}

#[test]
fn the_repair_is_told() {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0, 0x40, "LA;step(I)I", &ROWS);
    judge::dump(&dump, &[0]).repaired(&["rows-end-ranges"]);
}

#[test]
fn other_runtimes_rows_are_left_alone() {
    assert_eq!(lines("step", 0x40, &ROWS, &[0, 0x11, 0x31]), ["", "A.java:4", "A.java:5"]);
}

#[test]
fn so_are_those_of_an_agent_that_has_converted_them() {
    let rows = [(0, 4, "A.java"), (0x11, 22, "B.java")];
    assert_eq!(lines("LA;step(I)I", 0x40, &rows, &[1, 0x12]), ["A.java:4", "B.java:22"]);
}

#[test]
fn much_time_in_the_interpreter_is_explained() {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, "Interpreter", &NOPS).load(at(1), CODE + 64, "LA;step(I)I", &NOPS);
    let warm = judge::dump(&dump, &[[0; 60].as_slice(), &[64; 240]].concat());
    warm.repaired(&[]);
    let cold = judge::dump(&dump, &[[0; 60].as_slice(), &[64; 100]].concat());
    cold.warned("interpreted-code", &["60 of 160 samples", "not compiled yet"]);
}
