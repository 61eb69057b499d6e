//! `sampled_lines`, `samples_nearest` and the summary.

use serde_json::json;

use super::*;

fn nearest(injected: &Injected, name: &str) -> u64 {
    let functions = injected.json["sampled_functions"].as_array().unwrap().iter();
    let named = functions.filter(|it| it["name"].as_str().unwrap().contains(name));
    named.map(|it| it["samples_nearest"].as_u64().unwrap()).sum()
}

#[test]
fn builtins_and_native_code_count_for_the_function_that_called_them() {
    let names = [
        "JS:*outer /a.js:1:9",
        "JS:*inner /a.js:5:9",
        "Builtin:ArraySort",
        "Builtin:InterpreterEntryTrampoline",
    ];
    let [outer, inner, builtin, interpreter, unnamed] = [0, 1, 2, 3, 9].map(|it| start(it) + 8);
    let chains = [
        vec![inner, outer],
        vec![builtin, inner, outer],
        vec![NATIVE, builtin, inner, outer],
        vec![NATIVE, outer],
        // Each of these frames stands for a function that is not known, and that is not `outer`.
        vec![NATIVE, interpreter, outer],
        vec![NATIVE, unnamed, outer],
        vec![builtin, NATIVE],
    ];
    let (scratch, _) = injected(&names, &chains);
    for mode in [&[][..], &["--pack"], &["--by-function"]] {
        let injected = scratch.inject(mode);
        let counts = ["outer", "inner", "ArraySort", "Trampoline"].map(|it| nearest(&injected, it));
        assert_eq!(counts, [1, 3, 1, 1], "{mode:?}");
    }
}

#[test]
fn lines_are_listed_by_their_samples_and_a_call_counts_for_its_own_line() {
    let mut recording = Recording::new();
    let mut dump = Dump::new(PID);
    recording.jit_process(PID).file(PID, at(3), NATIVE, 0x1000, "/lib/native.so");
    for (first, name) in [(start(0), "hot"), (start(1), "hot")] {
        let rows =
            [(first, 3, "/ck/a:b.c"), (first + 16, 4, "/ck/a:b.c"), (first + 32, 5, "/ck/a:b.c")];
        dump.lines(at(10), first, &rows).load(at(10), first, name, &NOPS);
    }
    // The call ends line 3, so it returns to the first byte of line 4.
    let mut chains = vec![vec![NATIVE, start(0) + 16]; 4];
    chains.extend([start(0) + 16, start(0) + 40, start(1) + 33].map(|ip| vec![ip]));
    for (number, chain) in (0..).zip(&chains) {
        recording.chain(PID, at(20 + number), chain);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    for mode in MODES {
        let injected = scratch.inject(&[mode, &["-v"]].concat());
        let line = |line, samples| json!({"function": "hot", "file": "/ck/a:b.c", "line": line, "samples": samples});
        assert_eq!(injected.json["sampled_lines"], json!([line(5, 2), line(4, 1)]), "{mode:?}");
        let row = injected.stderr.lines().find(|row| row.contains("100.0%")).unwrap();
        assert_eq!(Vec::from_iter(row.split_whitespace()), ["100.0%", "hot", "a:b.c:3", "(57.1%)"]);
    }
}

#[test]
fn the_summary_of_trampolines_shows_the_ten_hottest_functions() {
    let names: Vec<_> = (0..12).map(|number| format!("py::f{number}:/ck/app.py")).collect();
    let chains =
        (0..12).flat_map(|number| vec![vec![NATIVE, start(number) + 4]; number as usize + 1]);
    let (scratch, _) =
        injected(&Vec::from_iter(names.iter().map(|it| &**it)), &Vec::from_iter(chains));
    let summary = scratch.inject(&["-v"]).stderr;
    assert!(
        summary.contains("Of 78 samples, 78 fell in JIT functions or in the code"),
        "{summary}"
    );
    let rows = summary.lines().filter(|row| row.ends_with(" app.py"));
    let shown: Vec<_> = rows.map(|row| row.split_whitespace().nth(1).unwrap()).collect();
    assert_eq!(shown, Vec::from_iter((2..12).rev().map(|number| format!("f{number}"))));
}

#[cfg(target_os = "linux")]
#[test]
fn an_inlined_function_of_node_is_the_answer_in_every_mode() {
    need(&["node"]);
    let scratch = Scratch::new();
    scratch.write(
        "lib.js",
        "exports.mix = function mix(a) {\n  for (let k = 0; k < 50; k++) a = (a * 29 + k) % 99991;\n  return a;\n};\n",
    );
    scratch.write(
        "main.js",
        "const { mix } = require('./lib.js');
         function drive(n) { let a = 1; while (n--) a = mix(a); return a; }
         for (let round = 0; round < 150; round++) drive(1e4);",
    );
    let mut command = scratch.command();
    command
        .args(["record", "-o", "run", "--perf-args=-e cpu-clock:u", "--perf"])
        .arg(recorder().path);
    output_of(command.args(["--", "node", "main.js"]));
    for mode in ["--only-sampled", "--by-function"] {
        let injected = scratch.inject_as("run/original/perf.data", "out.data", &[mode, "-v"]);
        let top = &injected.json["sampled_lines"][0];
        assert!(top["function"].as_str().unwrap().starts_with("mix lib.js"), "{top:?}");
        assert_eq!((&top["file"], &top["line"]), (&json!(scratch.path("lib.js")), &json!(2)));
        let first_row =
            injected.stderr.lines().skip_while(|row| !row.contains("Share")).nth(1).unwrap();
        assert!(
            first_row.contains("%  mix lib.js") && first_row.contains("lib.js:2 ("),
            "{first_row}"
        );
    }
}

#[test]
fn the_function_that_python_interprets_is_the_answer_with_dwarf_stacks() {
    let python = checkout("target/python/bin/python3.13");
    if !python.exists() {
        skip("CPython 3.13 is not installed, see .ci/install");
    }
    let scratch = Scratch::new();
    scratch.write("hot.py", include_str!("../../programs/hot.py").replace("400", "150"));
    let mut command = recorder().record_command(&scratch);
    command.args(["-k", "mono", "--call-graph", "dwarf,4096"]).arg(python);
    output_of(command.args(["-X", "perf_jit", "hot.py"]));
    let runs = ["--only-sampled", "--by-function"]
        .map(|mode| scratch.inject(&[mode, "-v", "--elf-dir", "elf"]));
    // CPython writes its dump in /tmp.
    for source in runs[0].json["sources"].as_array().unwrap() {
        std::fs::remove_file(source["path"].as_str().unwrap()).unwrap();
    }
    for injected in runs {
        let total = injected.json["samples"]["total"].as_u64().unwrap();
        assert!(nearest(&injected, "hot_loop") > total / 2, "{}", injected.stderr);
        assert!(injected.stderr.contains("%  hot_loop hot.py"), "{}", injected.stderr);
    }
}
