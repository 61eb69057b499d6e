//! An item past a limit is refused by name, and costs no other.

use super::judge::{self, function};
use crate::support::*;

/// `add` puts one bad item before a sound function.
fn check(cause: &str, add: impl FnOnce(&mut Dump)) -> judge::Seen {
    let mut dump = Dump::new(PID);
    add(&mut dump);
    function(&mut dump, 0x100, 64, "sound", &[(0, 1, "/a.c")]);
    let seen = judge::dump(&dump, &[0x100, 0]);
    assert_eq!((&*seen.names[0], &*seen.lines[0], &*seen.lines[1]), ("sound", "/a.c:1", ""));
    seen.warned("over-limit", &[cause, "offset 40", &dump.file_name()]);
    seen
}

#[test]
fn a_terabyte_function() {
    let seen = check("code size", |dump| _ = dump.load_sized(at(1), CODE, 1 << 40, "huge", &[]));
    assert_eq!(seen.names[1], UNKNOWN);
}

#[test]
fn a_range_that_wraps() {
    check("highest address", |dump| _ = dump.load(at(1), u64::MAX - 8, "wraps", &NOPS));
}

#[test]
fn a_name_of_megabytes() {
    let seen = check("name length", |dump| _ = dump.load(at(1), CODE, "x".repeat(2 << 20), &NOPS));
    assert_eq!(seen.names[1], UNKNOWN);
}

#[test]
fn a_count_of_two_to_the_sixty_rows() {
    let seen = check("rows", |dump| {
        let body = dump.body().u64s(&[CODE, 1 << 60, CODE]).u32(1).u32(0).text("/a.c").done();
        dump.raw(2, at(1), &body).load(at(1), CODE, "kept", &NOPS);
    });
    assert_eq!(seen.names[1], "kept");
}

#[test]
fn a_huge_file_name_that_many_rows_repeat() {
    let file = "/x".repeat(1 << 20).into_bytes();
    let rows: Vec<_> =
        (0..200_000).map(|row| (0, 1, if row < 2 { &file[..] } else { b"\xff" })).collect();
    let seen = check("file name length", |dump| function(dump, 0, 64, "kept", &rows));
    assert_eq!(seen.names[1], "kept");
}
