//! What works as it always did, but could be taken for something else, gets an advisory warning.

use super::*;

fn shell(scratch: &Scratch, script: &str) -> Run {
    Run::of(scratch.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_jitinject")]))
}

#[test]
fn a_recording_on_standard_input_that_is_not_read_is_pointed_out() {
    let scratch = sound();
    scratch.write("fresh", Recording::new().bytes());
    let mut scripts = vec!["\"$0\" --strict --jit -o out <fresh"];
    if cfg!(target_os = "linux") {
        scripts.push("cat fresh | \"$0\" --strict --jit -o out");
        // perf record is often slower to start than a stale file is to inject.
        scripts.push("{ until [ -e late ]; do sleep 0.05; done; } | \"$0\" --strict -o late");
    }
    for script in scripts {
        let said = shell(&scratch, script).success().stderr;
        assert!(said.contains("[stream-ignored]") && said.contains("-i -"), "{script}: {said}");
    }
    assert_eq!(PerfData::read(scratch.path("out")).samples().len(), 4);

    fs::remove_file(scratch.path("perf.data")).unwrap();
    assert!(shell(&scratch, "\"$0\" <fresh").exits(1).stderr.contains("add -i -"));
}

#[test]
fn a_redirected_output_that_stays_empty_is_pointed_out() {
    let scratch = sound();
    let said = shell(&scratch, "\"$0\" --strict --jit -i perf.data >out").success().stderr;
    assert!(said.contains("[stream-ignored]") && said.contains("-o -"), "{said}");
    assert!(scratch.read("out").is_empty() && scratch.path("perf.data.jitted").exists());
}

#[test]
fn the_streams_of_a_harness_or_a_log_bring_no_warning() {
    let scratch = sound();
    let (idle, _writer) = io::pipe().unwrap();
    assert_eq!(Run::of(scratch.command().stdin(idle)).success().stderr, "");
    for script in [
        "\"$0\" >log 2>&1; cat log >&2",
        "\"$0\" -o out >log",
        "\"$0\" --json - >log",
        "\"$0\" | cat",
        "\"$0\" <perf.data",
        "cat perf.data | \"$0\" -i perf.data",
        "printf 'one\\ntwo\\n' | while read _; do \"$0\"; done",
    ] {
        assert_eq!(shell(&scratch, script).success().stderr, "", "{script}");
    }
}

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
