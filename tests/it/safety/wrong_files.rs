//! The wrong file where a recording, a dump or a map should be.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::support::*;

#[test]
fn a_wrong_input_is_told_what_it_is_and_what_was_expected() {
    let scratch = workload(Form::File, 4, 4);
    scratch.write("a.out", b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0");
    scratch.write("a.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0");
    scratch.write("a.zst", zstd::encode_all(&scratch.read("perf.data")[..], 1).unwrap());
    scratch.write("a.map", "1000 10 name\n");
    scratch.write("a/b", "");
    let before = scratch.files();
    let dump = dump_name();
    let inputs = [
        (&*dump, "a jitdump"),
        ("a.out", "an ELF"),
        ("a.gz", "a gzip"),
        ("a.zst", "a zstd"),
        ("a.map", "a perf map"),
        ("a", "a folder"),
        ("a/b", "empty"),
        ("/dev/zero", "a device"),
    ];
    for (input, what) in inputs {
        assert_says(
            &scratch.run(&["-i", input, "-o", "out"]).exits(1).stderr,
            &[input, what, "expected"],
        );
    }
    assert_says(&scratch.run(&["-i", "missing"]).exits(1).stderr, &["missing", "No such file"]);
    let endless = Run::of(&mut shell(&scratch, r#"yes | "$0" -i - -o out"#));
    assert_says(&endless.exits(1).stderr, &["perf recording", "expected"]);
    assert_eq!(scratch.files(), before);
}

#[test]
fn a_fifo_device_or_folder_in_a_sources_place_is_a_warning_and_no_hang() {
    for name in [dump_name(), format!("perf-{PID}.map")] {
        for what in ["a FIFO", "a device", "a folder"] {
            let scratch = workload(Form::File, 4, 4);
            fs::remove_file(scratch.path(dump_name())).unwrap();
            match what {
                "a FIFO" => make_fifo(&scratch, &name),
                "a device" => symlink("/dev/zero", scratch.path(&name)).unwrap(),
                _ => fs::create_dir(scratch.path(&name)).unwrap(),
            }
            let injected = scratch.inject(&[]);
            assert_says(&injected.stderr, &[&name, what]);
            assert_eq!(injected.data().samples().len(), 4);
        }
    }
}

#[test]
fn a_fifo_in_a_directory_recording_is_an_error_and_no_hang() {
    let scratch = workload(Form::Directory, 4, 4);
    make_fifo(&scratch, "perf.data/data.1");
    assert_says(&scratch.run(&[]).exits(1).stderr, &["data.1", "a FIFO"]);
}
