//! What a profile without names is told to do.

use super::*;

/// One process of `command` that maps `library`, with samples in JIT memory.
fn running(command: &str, library: &str) -> Recording {
    let mut recording = Recording::new();
    recording.exec(PID, at(0), command).anon(PID, at(0) + 1, CODE, CODE_SIZE);
    recording.file(PID, at(1), 0x40_0000, 0x1000, &format!("/nowhere/{library}"));
    for time in 10..30 {
        recording.sample(PID, at(time), CODE + 0x800);
    }
    recording
}

#[test]
fn each_runtime_is_told_its_own_switch() {
    for (command, library, switch) in [
        ("bun", "bun", "BUN_JSC_useJITDump=1"),
        ("bunzip2", "libbz2.so.1.0", "jitinject record"),
        ("bundle", "libruby-3.1.so.3.1.2", "--yjit-perf"),
        ("python3", "python3.13", "-X perf_jit"),
        ("python3", "libllvmlite.so", "NUMBA_ENABLE_PROFILING=1"),
        ("python3", "_cinderx.cpython-314-x86_64-linux-gnu.so", "CINDERX_JIT_DUMP_DIR"),
        ("python3", "libmozjs-157a1.so", "IONPERF=src"),
        ("python3", "libdnnl.so.2.6", "ONEDNN_JIT_PROFILE=6"),
        ("postgres", "llvmjit.so", "jit_profiling_support=on"),
        ("dart", "dartvm", "--generate-perf-jitdump"),
        ("mono", "mono-sgen", "--jitmap"),
        ("jsc", "libjavascriptcoregtk-4.0.so.18", "--useJITDump=1"),
        ("guile", "libguile-3.0.so.1", "GUILE_JIT_LOG=1"),
        ("raku", "libmoar.so", "MVM_JIT_PERF_MAP=1"),
        ("wasmer", "wasmer", "--profiler perfmap"),
        ("java", "libjvm.so", "jcmd PID Compiler.perfmap"),
    ] {
        let injected = Scratch::with(&running(command, library), &[]).inject(&[]);
        for code in ["no-source", "no-jit-code"] {
            assert!(injected.warning(code).contains(switch), "{command}: {}", injected.stderr);
        }
    }
}

#[test]
fn an_empty_map_is_not_put_down_to_a_missing_switch() {
    let scratch = Scratch::with(&running("mono", "mono-sgen"), &[]);
    scratch.write(format!("perf-{PID}.map"), "");
    let injected = scratch.inject(&[]);
    assert!(injected.warning("no-jit-code").contains("exit normally"), "{}", injected.stderr);
    assert!(!injected.stderr.contains("--jitmap"), "{}", injected.stderr);
}

#[test]
fn chromiums_cut_dumps_get_one_warning_that_names_the_map() {
    let mut recording = running("chromium", "chromium");
    let scratch = Scratch::new();
    for pid in PID..PID + 3 {
        if pid != PID {
            recording.exec(pid, at(0), "chromium").anon(pid, at(0) + 1, CODE, CODE_SIZE);
        }
        let mut dump = Dump::new(pid);
        dump.load(at(2), CODE, "old", &NOPS).load(at(3), CODE + 0x800, "newest", &NOPS);
        let bytes = dump.bytes();
        scratch.write(dump.file_name(), &bytes[..bytes.len() - 20]);
    }
    recording.write(scratch.path("perf.data"));
    let injected = scratch.inject(&[]);
    assert_eq!(injected.warnings(), ["dump-truncated"]);
    for phrase in ["3 dumps", &format!("jit-{PID}.dump"), "20 samples", "add --perf-basic-prof"] {
        assert!(injected.stderr.contains(phrase), "{}", injected.stderr);
    }

    for pid in PID..PID + 3 {
        scratch.write(format!("perf-{pid}.map"), format!("{:x} 40 newest\n", CODE + 0x800));
    }
    let injected = scratch.inject(&[]);
    assert_eq!(injected.json["samples"]["jit_named"], 20);
    assert!(!injected.stderr.contains("--perf-basic-prof"), "{}", injected.stderr);
}

#[test]
fn a_profile_of_v8s_interpreter_is_told_of_the_switch_until_it_is_on() {
    const SWITCH: &str = "--interpreted-frames-native-stack";
    let perf = recorder();
    let node = tool("node");
    for flags in [&[][..], &[SWITCH]] {
        let scratch = Scratch::new();
        let mut record = perf.record_command(&scratch);
        // Code that runs only a few times stays in the interpreter, as all does with these flags.
        record.args(["-k", "mono", "-g"]).arg(&node).args(["--perf-prof", "--no-opt"]);
        record.args(["--no-sparkplug", "--no-maglev"]).args(flags);
        output_of(
            record.args(["-e", "(() => { for (let i = 0, x = 1; i < 2e7; i++) x ^= i; })()"]),
        );
        let injected = scratch.inject(&["--only-sampled", "--strict"]);
        assert_eq!(injected.stderr.contains(SWITCH), flags.is_empty(), "{}", injected.stderr);
    }
}
