//! What works as it always did, but could be taken for something else, gets an advisory warning.

use super::*;

/// Injects a run of the same PID and code index whose one function is called `name`.
fn inject_run(scratch: &Scratch, name: &str, is_caller: bool, flags: &[&str]) -> Injected {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, name, &NOPS);
    scratch.write(dump.file_name(), dump.bytes());
    let frames = if is_caller { &[0x40_0000, CODE + 4][..] } else { &[CODE + 4] };
    Recording::new().jit_process(PID).chain(PID, at(2), frames).write(scratch.path("perf.data"));
    scratch.inject_as("perf.data", name, &[flags, &["--strict"]].concat())
}

#[test]
fn replacing_an_earlier_runs_elf_files_is_said_then_and_by_inspect() {
    for is_caller in [false, true] {
        let scratch = Scratch::new();
        for _ in 0..2 {
            assert_eq!(inject_run(&scratch, "first", is_caller, &[]).stderr, "");
        }
        scratch.run(&["inspect", "--strict", "first"]).success();

        let second = inject_run(&scratch, "second", is_caller, &[]);
        let warning = second.warning("elf-replaced");
        assert!(warning.contains("1 ELF file") && warning.contains("--elf-dir"), "{warning}");
        scratch.run(&["inspect", "--strict", "second"]).success();
        let report =
            &scratch.run(&["inspect", "--strict", "--json", "first"]).exits(3).json()["report"];
        assert_eq!(report["warnings"][0]["code"], "elf-missing");
        assert_eq!(report["samples"]["jit_named"], 0);
    }
}

#[test]
fn the_flags_that_the_warning_names_keep_both_runs() {
    for flags in [["--pack", "--pack"], ["--elf-dir=one", "--elf-dir=two"]] {
        let scratch = Scratch::new();
        let first = inject_run(&scratch, "first", false, &flags[..1]);
        assert_eq!(inject_run(&scratch, "second", false, &flags[1..]).stderr, "");
        for perf in perfs() {
            assert_eq!(perf.names(&first.output), ["first"]);
        }
    }
}
