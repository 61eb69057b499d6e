//! What has become of an earlier output's files is said when that output is read again.

use super::*;

/// Injects a run whose one function is called `name`, with its ELF file in the folder `name`.
fn inject_run(scratch: &Scratch, name: &str, is_caller: bool) {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, name, &NOPS);
    scratch.write(dump.file_name(), dump.bytes());
    let frames = if is_caller { &[0x40_0000, CODE + 4][..] } else { &[CODE + 4] };
    Recording::new().jit_process(PID).chain(PID, at(2), frames).write(scratch.path("perf.data"));
    scratch.inject_as("perf.data", &format!("{name}.data"), &["--elf-dir", name]);
}

#[test]
fn inspect_tells_of_an_elf_file_that_something_else_has_replaced() {
    for is_caller in [false, true] {
        let scratch = Scratch::new();
        inject_run(&scratch, "first", is_caller);
        inject_run(&scratch, "second", is_caller);
        scratch.run(&["inspect", "--strict", "first.data"]).success();

        let name = format!("jitted-{PID}-0.so");
        scratch.write(format!("first/{name}"), scratch.read(format!("second/{name}")));
        let run = scratch.run(&["inspect", "--strict", "--json", "first.data"]).exits(3);
        let report = &run.json()["report"];
        assert_eq!(report["warnings"][0]["code"], "elf-missing");
        assert_eq!(report["samples"]["jit_named"], 0);
    }
}
