//! LLVM's LNT harness reads perf.data with its own importer, which must find our functions too.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;
use serde_json::Value;

/// Loads only the C++ importer, as the rest of LNT needs many more packages.
const IMPORT: &str =
    "import cPerf, json, sys; json.dump(cPerf.importPerf(*sys.argv[1:]), sys.stdout)";

/// The folder of LNT's importer, or a skip.
fn importer() -> PathBuf {
    let folder = checkout("target/lnt/lnt/testing/profile");
    if !folder.is_dir() {
        skip("LNT is not installed (pip install --no-deps --target target/lnt llvm-lnt)");
    }
    need(&["python3", "objdump"]);
    folder
}

/// The functions that LNT finds in a recording.
fn import(importer: &Path, scratch: &Scratch, recording: &str, cache_root: &str) -> Value {
    let mut python = scratch.program("python3");
    // On the path's end, because that folder has a module named like one of Python's own.
    let script = format!("import sys; sys.path.append({importer:?}); {IMPORT}");
    Run::of(python.args(["-c", &script, recording, "objdump", cache_root])).success().json()["functions"].take()
}

/// The sample recording and its dump.
fn tinyjit() -> Scratch {
    let scratch = Scratch::new();
    for entry in fs::read_dir(checkout("testdata")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name == "perf.data" || name.ends_with(".dump") {
            scratch.write(name, fs::read(entry.path()).unwrap());
        }
    }
    scratch
}

fn events(function: &Value) -> f64 {
    function["counters"].as_object().unwrap().values().map(|count| count.as_f64().unwrap()).sum()
}

fn instructions(function: &Value) -> String {
    function["data"].as_array().unwrap().iter().map(|row| row[2].as_str().unwrap()).collect()
}

/// The shares and instructions are those that testdata/tinyjit.c sets.
#[track_caller]
fn assert_is_tinyjit(functions: &Value) {
    let all: f64 = functions.as_object().unwrap().values().map(events).sum();
    for (name, share, mnemonic) in
        [("multiply", 0.5, "imul"), ("rotate", 0.25, "rol"), ("divide", 0.25, "div")]
    {
        let function = functions.get(name).unwrap_or_else(|| panic!("no {name} in {functions}"));
        assert!((events(function) / all - share).abs() < 0.05, "{name} in {functions}");
        assert!(instructions(function).contains(mnemonic), "{function}");
    }
}

#[test]
fn lnt_finds_the_hot_functions_with_their_instructions() {
    let importer = importer();
    for mode in MODES {
        let scratch = tinyjit();
        scratch.inject(mode);
        assert_is_tinyjit(&import(&importer, &scratch, "perf.data.jitted", ""));
    }
}

#[test]
fn a_bundle_is_lnts_binary_cache_root() {
    let importer = importer();
    for mode in MODES {
        let (scratch, elsewhere) = (tinyjit(), Scratch::new());
        scratch.inject(mode);
        Run::of(scratch.command().args(["bundle", "perf.data.jitted"]).arg(elsewhere.path("root")))
            .success();
        drop(scratch);
        assert_is_tinyjit(&import(&importer, &elsewhere, "root/perf.data", "root"));
    }
}

#[test]
fn lnt_and_perf_agree_on_the_hottest_function_of_real_runtimes() {
    let importer = importer();
    let perf = perf();
    for name in ["node20-fp", "node20-dwarf", "wasmtime", "dotnet10"] {
        let case = Case::unpack(name);
        for mode in [&[][..], &["--pack"]] {
            let injected = case.inject(mode);
            let report = perf.run(
                "report",
                &injected.output,
                &["--stdio", "--no-children", "-g", "none", "--sort", "dso,sym"],
            );
            let hottest = report
                .lines()
                .find(|row| row.contains("jitted-"))
                .unwrap()
                .split_once("[.] ")
                .unwrap()
                .1
                .trim();
            let functions = import(&importer, &case, "perf.data.jitted", "");
            let function = functions.get(hottest).unwrap_or_else(|| {
                panic!(
                    "{name} {mode:?}: no {hottest} in {:?}",
                    Vec::from_iter(functions.as_object().unwrap().keys())
                )
            });
            assert!(events(function) > 0.0 && instructions(function).contains("mov"), "{function}");
        }
    }
}
