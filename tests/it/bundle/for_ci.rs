//! Small bundles, source files, and several runs in one folder.

use serde_json::json;

use super::*;

/// A run whose one sample is on line 2 of `source`, in the function `name`.
fn inject_run(scratch: &Scratch, name: &str, source: &str, unsampled_source: &str) {
    let mut dump = Dump::new(PID);
    dump.lines(at(1), CODE, &[(CODE, 2, source)]).load(at(1), CODE, name, &NOPS);
    let cold = CODE + 0x100;
    dump.lines(at(1), cold, &[(cold, 1, unsampled_source)]).load(at(1), cold, "cold", &NOPS);
    scratch.write(dump.file_name(), dump.bytes());
    Recording::new().jit_process(PID).sample(PID, at(2), CODE).write(scratch.path("perf.data"));
    scratch.inject(&[]);
}

fn codes(bundled: &Value) -> Vec<&str> {
    let warnings = bundled["warnings"].as_array().unwrap();
    warnings.iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

#[test]
fn jit_only_leaves_out_native_binaries_and_misses_none() {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, "hot", &NOPS);
    let scratch = Scratch::with(&Recording::new(), &[&dump]);
    let native = scratch.write("libnative.so", library("native").0);
    let mut recording = Recording::new();
    recording.jit_process(PID).file(PID, at(1), LIBRARY, 0x1000, native.to_str().unwrap());
    recording.file(PID, at(1), 2 * LIBRARY, 0x1000, "/nowhere/absent.so");
    recording.chain(PID, at(2), &[CODE, LIBRARY + 1, 2 * LIBRARY + 1]);
    recording.write(scratch.path("perf.data"));
    scratch.inject(&[]);

    assert_eq!(bundle(&scratch, "perf.data.jitted", &["--jit-only", "--strict"])["binaries"], 1);
    let elsewhere = carry_off(scratch);
    assert_eq!(elsewhere.files().len(), 2);
    for perf in perfs() {
        assert_eq!(symbols(&in_bundle(perf, &elsewhere, &["script", "-F", "ip,sym"]))[0], "hot");
    }
}

#[test]
fn annotate_shows_the_sources_elsewhere() {
    for is_absolute in [true, false] {
        let scratch = Scratch::new();
        let path = scratch.write("src/app/hot.js", "// first\nthe_hot_line();\n");
        let cold = scratch.write("src/app/cold.js", "never_sampled();\n");
        let (name, flag) = match is_absolute {
            true => (path.to_str().unwrap(), "--sources"),
            false => ("app/hot.js", "--source-dir=src"),
        };
        inject_run(&scratch, "hot", name, cold.to_str().unwrap());
        assert_eq!(bundle(&scratch, "perf.data.jitted", &[])["sources"], json!([]));
        assert_eq!(bundle(&scratch, "perf.data.jitted", &[flag])["sources"], json!([name]));

        let elsewhere = carry_off(scratch);
        for perf in perfs() {
            let mut annotate = perf.command(&elsewhere);
            annotate.current_dir(elsewhere.path("moved/perf.data.src"));
            annotate.args(["annotate", "--stdio", "--source", "--objdump", "objdump"]);
            annotate.args(["-i", "../perf.data", "--symfs", "..", "--prefix", "."]);
            let text = output_of(&mut annotate);
            assert!(text.contains("the_hot_line();"), "{perf:?}: {text}");
        }
    }
}

#[test]
fn a_source_that_is_absent_binary_or_outside_is_listed_and_left() {
    let scratch = Scratch::new();
    scratch.write("binary", b"key\0");
    scratch.write("../above.js", "outside();\n");
    for name in ["absent.js", "binary", "../above.js"] {
        inject_run(&scratch, "hot", name, "cold.js");
        let bundled = bundle(&scratch, "perf.data.jitted", &["--sources", "--strict"]);
        assert_eq!(
            (&bundled["sources"], &bundled["missing_sources"]),
            (&json!([]), &json!([name]))
        );
    }
}

#[test]
fn two_runs_with_the_same_paths_share_a_bundle() {
    let scratch = Scratch::new();
    for name in ["old", "new"] {
        scratch.write("hot.js", format!("\n{name}();\n"));
        inject_run(&scratch, &format!("{name}_way"), "hot.js", "cold.js");
        let bundled = bundle(&scratch, "perf.data.jitted", &["--name", name, "--sources"]);
        assert_eq!(codes(&bundled), [""; 0]);
    }
    let elsewhere = carry_off(scratch);
    assert_eq!(elsewhere.read("moved/old.src/hot.js"), b"\nold();\n");
    assert_eq!(elsewhere.read("moved/new.src/hot.js"), b"\nnew();\n");
    for perf in perfs() {
        let diff = ["diff", "--symfs", "moved", "--sort", "symbol", "moved/old", "moved/new"];
        let text = output_of(perf.command(&elsewhere).args(diff));
        assert!(text.contains("old_way") && text.contains("new_way"), "{perf:?}: {text}");
    }
}

#[test]
fn a_name_cannot_leave_the_folder_or_take_another_files_place() {
    let scratch = workload(Layout::default());
    scratch.write("out/notes", "mine");
    for (name, status) in [("../x", 2), ("a/b", 2), ("..", 2), ("", 2), (".debug", 1), ("notes", 1)]
    {
        scratch.run(&["bundle", "perf.data", "out", "--name", name]).exits(status);
    }
    assert_eq!(scratch.read("out/notes"), b"mine");
}

#[test]
fn replacing_another_recording_is_said() {
    let scratch = Scratch::new();
    for (name, expected) in [("old", &[][..]), ("old", &[]), ("new", &["bundle-replaced"])] {
        inject_run(&scratch, name, "hot.js", "cold.js");
        assert_eq!(codes(&bundle(&scratch, "perf.data.jitted", &["--strict"])), expected);
        assert_eq!(scratch.read("out/perf.data"), scratch.read("perf.data.jitted"));
    }
}

#[test]
fn the_json_says_that_a_recording_was_not_injected() {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    recording.jit_process(PID).marker(PID, at(1), scratch.path(format!("jit-{PID}.dump")));
    recording.sample(PID, at(2), CODE).write(scratch.path("perf.data"));
    assert_eq!(codes(&bundle(&scratch, "perf.data", &["--strict"])), ["not-injected"]);
}

#[test]
fn a_data_file_that_a_saved_stack_points_into_is_not_missing() {
    let scratch = Scratch::new();
    let data = scratch.write("data.txt", "hello");
    let event = Event::new(field::USUAL | field::REGS_USER | field::STACK_USER);
    let mut recording = Recording::with(Layout { events: vec![event], ..Layout::default() });
    recording.exec(PID, at(0), "native");
    let mut stack = Vec::new();
    for (start, prot, path) in
        [(LIBRARY, 1, data.to_str().unwrap()), (2 * LIBRARY, 5, "/absent.so")]
    {
        recording.mmap2(&Mapping { prot, ..Mapping::new(PID, at(1), start, 0x1000, path) });
        stack.extend((start + 8).to_le_bytes());
    }
    recording.full_sample(&Sample { stack, ..Sample::new(PID, at(2), 1) });
    recording.write(scratch.path("perf.data"));
    let missing = bundle(&scratch, "perf.data", &[])["missing"].clone();
    assert_eq!((missing.as_array().unwrap().len(), &missing[0]["path"]), (1, &json!("/absent.so")));
}

#[test]
fn the_kernels_symbols_come_along_whichever_perf_recorded() {
    for perf in perfs() {
        let scratch = Scratch::new();
        let mut record = perf.command(&scratch);
        record.args(["record", "-e", "cpu-clock:k", "--no-bpf-event", "--no-buildid-cache"]);
        record.args([
            "-o",
            "perf.data",
            "dd",
            "if=/dev/urandom",
            "of=/dev/null",
            "bs=1M",
            "count=30",
        ]);
        let script = |flags: &[&str]| {
            let mut script = perf.command(&scratch);
            output_of(script.args(["script", "-F", "ip,sym", "-i", "perf.data"]).args(flags))
        };
        if !Run::of(&mut record).status.success() {
            skip("the kernel cannot be sampled here");
        }
        let here = script(&[]);
        if symbols(&here).iter().all(|&name| name == UNKNOWN) {
            skip("the kernel's symbols are hidden here");
        }
        assert_eq!(bundle(&scratch, "perf.data", &[])["missing"], json!([]));
        let kallsyms =
            scratch.files().into_iter().find(|file| file.ends_with("/kallsyms")).unwrap();
        assert_eq!(script(&["--kallsyms", &kallsyms, "--symfs", "out"]), here, "{perf:?}");
    }
}

#[test]
fn a_kernel_that_only_its_mapping_identifies_is_missed_if_it_was_sampled() {
    const TEXT: u64 = 0xffff_ffff_8100_0000;
    const KERNEL_MODE: u16 = 1;
    const HAS_BUILD_ID: u16 = 0x4000;
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    let mut mapping = recording.body();
    mapping.u32(u32::MAX).u32(0).u64s(&[TEXT, 0x1000, TEXT]).raw([20, 0, 0, 0]).raw([7; 20]);
    let mapping = mapping.u32(0).u32(0).text("[kernel.kallsyms]_text").done();
    recording.side_band(kind::MMAP2, KERNEL_MODE | HAS_BUILD_ID, (0, 0), 0, &mapping);
    recording.sample(PID, at(1), 1).write(scratch.path("perf.data"));
    assert_eq!(bundle(&scratch, "perf.data", &[])["missing"], json!([]));

    let in_kernel = Recording::new().sample(PID, at(2), TEXT).bytes();
    let in_kernel = PerfData::read(scratch.write("one", in_kernel));
    let sample = in_kernel.records.iter().find(|record| record.kind == kind::SAMPLE).unwrap();
    recording.raw(kind::SAMPLE, KERNEL_MODE, &sample.body).write(scratch.path("perf.data"));
    assert_eq!(bundle(&scratch, "perf.data", &[])["missing"][0]["build_id"], "07".repeat(20));
}

#[test]
fn perfs_own_cache_is_tried_though_the_variable_names_another() {
    let scratch = workload(Layout::default());
    scratch.inject(&["--buildid-cache"]);
    remove_elves(&scratch, "");
    let mut command = scratch.command();
    command.env("PERF_BUILDID_DIR", "other").args([
        "bundle",
        "--strict",
        "perf.data.jitted",
        "out",
    ]);
    Run::of(&mut command).success();
}
