//! V8's file names.

use super::judge::{self, Seen, function};
use crate::support::*;

/// What glibc leaves in freed memory, with NULs first, in the middle and last; and other garbage.
pub const GARBAGE: [&[u8; 16]; 4] = [
    b"J:d>\0\0\0\0\xa4J\xa5\xdbV\x8d \xae",
    b"\0\x31\x02\0\0\0\0\0ez\xdf=Y\0\x92\0",
    b"\xff\0abcd\0\0\x01\x02\x03\x04\x05\x06\x07\x08",
    b"\xde\xad\xbe\xef\xde\xad\xbe\xef\xde\xad\xbe\xef\xde\xad\xbe\xef",
];

pub fn spoilt(path: &str, garbage: &[u8; 16]) -> Vec<u8> {
    garbage.iter().copied().chain(path.bytes().skip(16)).take(path.len()).collect()
}

fn as_v8(dump: &Dump, offsets: &[u64]) -> Seen {
    judge::dump(&Dump { mark: Dump::of_v8(PID).mark, ..dump.clone() }, offsets)
}

#[test]
fn overwritten_names_of_any_length_are_restored() {
    let paths = [
        "/srv/my app/lib/gr\u{f6}\u{df}e.js",
        "/srv/sixteen1.js",
        "/srv/seventeen.js",
        "/app/a.js",
        "/a.js",
    ];
    for garbage in GARBAGE {
        let (mut dump, mut offsets, mut expected) = (Dump::new(PID), Vec::new(), Vec::new());
        for (path, start) in paths.into_iter().zip((0..).step_by(0x100)) {
            let file = spoilt(path, garbage);
            let name = format!("JS:*get size {path}:3:9");
            function(
                &mut dump,
                start,
                0x100,
                &name,
                &[(0x40, 3, &file), (0x48, 4, &file), (0x50, 1, &file)],
            );
            offsets.extend([start, start + 8, start + 16]);
            expected.extend([3, 4, 1].map(|line| format!("{path}:{line}")));
        }
        let seen = as_v8(&dump, &offsets);
        assert_eq!(seen.lines, expected, "{garbage:?}");
        seen.repaired(&["line-bias", "file-overwritten"]);
    }
}

#[test]
fn a_lone_row_with_an_overwritten_name_is_read() {
    for path in ["/home/someone/app/main.js", "/app/main.js"] {
        let mut dump = Dump::new(PID);
        function(
            &mut dump,
            0,
            0x100,
            &format!("JS:^f {path}:3:9"),
            &[(0x40, 3, spoilt(path, GARBAGE[0]))],
        );
        assert_eq!(as_v8(&dump, &[0]).lines, [format!("{path}:3")]);
    }
}

#[test]
fn inlined_code_gets_the_script_of_another_function() {
    let (main, util) = ("/home/someone/app/main.js", "/home/someone/app/util.js");
    let mut dump = Dump::new(PID);
    let rows = [(0x40, 10, spoilt(main, GARBAGE[0])), (0x48, 20, spoilt(util, GARBAGE[0]))];
    function(&mut dump, 0, 0x100, &format!("JS:*outer {main}:10:1"), &rows);
    dump.load(at(1), CODE + 0x100, format!("JS:~inner {util}:19:1"), &NOPS);
    assert_eq!(as_v8(&dump, &[0, 8]).lines, [format!("{main}:10"), format!("{util}:20")]);
}

#[test]
fn an_ambiguous_name_keeps_only_what_is_certain() {
    let mut dump = Dump::new(PID);
    let lookalikes =
        ["/srv/one/packages/lib/x.js", "/srv/two/packages/lib/x.js", "/app/a.js", "/app/b.js"];
    for (path, start) in lookalikes.into_iter().zip((0x100..).step_by(0x100)) {
        dump.load(at(1), CODE + start, format!("JS:~f {path}:1:1"), &NOPS);
    }
    let rows = [(0x40, 30, lookalikes[2]), (0x48, 2, lookalikes[1]), (0x50, 3, lookalikes[3])];
    let rows = rows.map(|(offset, line, path)| (offset, line, spoilt(path, GARBAGE[0])));
    function(&mut dump, 0, 0x100, "JS:*outer /app/a.js:30:1", &rows);
    let seen = as_v8(&dump, &[0, 8, 16]);
    assert_eq!(seen.lines[0], "/app/a.js:30");
    assert_eq!(seen.lines[1].trim_start_matches("./"), "lib/x.js:2");
    assert_eq!(seen.lines[2], "");
    seen.warned("lines-lost", &["1 line table"]);
    assert!(seen.injected.json["sources"][0]["repairs"].to_string().contains("file-assumed"));
}

#[test]
fn a_sound_name_is_never_replaced_by_the_functions() {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0, 0x100, "JS:*f /app/a.js:1:1", &[(0x40, 5, "/app/b.js")]);
    let seen = as_v8(&dump, &[0]);
    assert_eq!(seen.lines, ["/app/b.js:5"]);
    seen.repaired(&["line-bias"]);
}

#[test]
fn urls_become_paths_and_no_colon_is_left() {
    let url = "file:///srv/my%20app/main.mjs";
    let mut dump = Dump::new(PID);
    let rows = [
        (0x40, 1, spoilt(url, GARBAGE[0])),
        (0x48, 2, "file:///b.mjs?v=2".into()),
        (0x50, 3, "/c:d.js".into()),
    ];
    function(&mut dump, 0, 0x100, &format!("JS:*f {url}:1:1"), &rows);
    let seen = as_v8(&dump, &[0, 8, 16]);
    assert_eq!(seen.lines, ["/srv/my app/main.mjs:1", "/b.mjs:2", "/c_d.js:3"]);
    seen.repaired(&["line-bias", "file-overwritten", "file-url", "file-colon"]);
}

#[test]
fn a_latin1_name_becomes_the_path_that_it_stands_for() {
    let mut dump = Dump::new(PID);
    let name = "JS:*f /home/someone/app/caf\u{e9}.js:1:1";
    function(&mut dump, 0, 0x100, name, &[(0x40, 1, b"/home/someone/app/caf\xe9.js")]);
    let seen = as_v8(&dump, &[0]);
    assert_eq!(seen.lines, ["/home/someone/app/caf\u{e9}.js:1"]);
    seen.repaired(&["line-bias", "file-latin1"]);
}

#[test]
fn a_v8_without_the_bias_is_not_lowered() {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0, 0x100, "JS:*f /a.js:1:1", &[(0, 1, "/a.js"), (0x40, 2, "/a.js")]);
    assert_eq!(as_v8(&dump, &[0, 0x40]).lines, ["/a.js:1", "/a.js:2"]);
}
