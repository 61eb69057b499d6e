//! Stacks of programs that are recorded afresh.

use std::collections::BTreeSet;

use super::*;

/// Records `script`, and expects `hot` to be called by `middle`, and that by `drive`.
fn check_runtime(runtime: &Path, flags: &[&str], script: &str, hot: &str) -> Scratch {
    let perf = recorder();
    let scratch = Scratch::new();
    let mut record = perf.record_command(&scratch);
    record.args(["-F", "299", "-k", "mono", "--call-graph", "dwarf,16384", "--"]);
    Run::of(record.arg(runtime).args(flags).arg(checkout(script)).arg(hot)).success();
    // CPython leaves its dump in /tmp.
    for mapping in PerfData::read(scratch.path("perf.data")).mappings() {
        let name = format!("jit-{}.dump", mapping.pid);
        let path = Path::new("/tmp").join(&name);
        if mapping.path_text() == path.to_string_lossy() && path.exists() {
            scratch.write(name, fs::read(&path).unwrap());
            fs::remove_file(path).unwrap();
        }
    }

    let expected = std::cell::Cell::new(0);
    in_every_way(&scratch, |stacks, _, way| {
        let depth = |stack: &[String], name: &str| stack.iter().position(|it| it.contains(name));
        let in_hot = stacks.iter().filter(|stack| depth(stack, hot).is_some());
        let whole = in_hot.clone().filter(|stack| {
            depth(stack, hot) < depth(stack, "middle")
                && depth(stack, "middle") < depth(stack, "drive")
        });
        let (in_hot, whole) = (in_hot.count(), whole.count());
        // An unwinder that fails can lose the sampled frame too, so ways are compared.
        expected.set(expected.get().max(in_hot));
        println!("{way}: {whole} of {in_hot} in the hot function, of {} in all", stacks.len());
        assert!(in_hot >= 20 && in_hot * 2 >= stacks.len(), "{way}: {in_hot} of {}", stacks.len());
        assert!(whole * 100 >= expected.get() * 95, "{way}: {whole} of {}", expected.get());
    });
    scratch
}

/// The last one names the frames of functions that are still interpreted.
const NODE_FLAGS: [&str; 3] =
    ["--perf-prof", "--perf-prof-unwinding-info", "--interpreted-frames-native-stack"];
const NODE_PROGRAM: &str = "tests/programs/dispatch.js";

#[test]
fn node_stacks_pass_through_builtins_that_lie_inside_its_binary() {
    let node = tool("node");
    // By default, and given enough memory, V8 runs them from a second mapping of the binary.
    for place in ["--short-builtin-calls", "--no-short-builtin-calls"] {
        let flags = [&NODE_FLAGS[..], &[place]].concat();
        let scratch = check_runtime(&node, &flags, NODE_PROGRAM, "hotCalls");
        // JavaScript has other names in this mode, but Node's own frames lie beyond it.
        let ours = scratch.inject_as("perf.data", "converted", &["--by-function"]).output;
        let perfs = whole_stacks(perf(), &scratch.inject(&["--pack"]).output);
        assert_agreement(&perfs, &whole_stacks(perf(), &ours), |name| name.starts_with("_ZN"));
    }
}

#[test]
fn node_stacks_show_the_callers_and_the_line_of_the_hot_function() {
    let node = tool("node");
    let scratch = check_runtime(&node, &NODE_FLAGS, NODE_PROGRAM, "hotLoop");
    let source = fs::read_to_string(checkout(NODE_PROGRAM)).unwrap();
    let line = 1 + source.lines().position(|line| line.ends_with("// the hot line")).unwrap();
    for mode in COMPILATION_MODES {
        let injected = scratch.inject(mode);
        // Asking for the lines of the runtime itself would be slow.
        let paths = injected.data().mappings().into_iter().map(|it| it.path_text() + "\n");
        let elves: BTreeSet<_> = paths.filter(|path| path.contains("/jitted-")).collect();
        let elves = String::from_iter(elves);
        let filter = format!("--dsos=file://{}", scratch.write("elves", elves).display());
        for perf in perfs_for(mode) {
            let lines = perf.lines_with(&injected.output, &[&filter]);
            let is_hot = |place: &&String| place.ends_with(&format!("dispatch.js:{line}"));
            let hot = lines.iter().flatten().filter(is_hot).count();
            assert!(hot >= 20 && hot * 10 >= lines.len() * 8, "{mode:?} {perf:?}: {lines:?}");
        }
    }
}

#[test]
fn cpython_stacks_show_the_callers_of_the_hot_function() {
    check_runtime(&python(), &["-X", "perf_jit"], "tests/programs/hot.py", "py::hot_loop");
}

#[test]
fn a_function_inside_a_binary_costs_that_binary_no_stack() {
    need(&["gcc", "nm"]);
    let scratch = Scratch::new();
    let mut gcc = scratch.program("gcc");
    gcc.args(["-O1", "-no-pie", "-fno-toplevel-reorder", "-o", "host"]);
    Run::of(gcc.arg(checkout("tests/programs/embedded.c"))).success();
    let mut record = recorder().record_command(&scratch);
    Run::of(record.args(["-k", "mono", "--call-graph", "dwarf,1024", "./host"])).success();

    let symbols = output_of(scratch.program("nm").args(["-S", "host"]));
    let row = symbols.lines().find(|row| row.ends_with(" embedded")).unwrap();
    let mut numbers = row.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap());
    let start = numbers.next().unwrap();
    let size = numbers.next().unwrap();
    let mappings = PerfData::read(scratch.path("perf.data")).mappings();
    let loaded = mappings.iter().rfind(|mapping| mapping.path_text().ends_with("/host")).unwrap();
    let mut dump = Dump::new(loaded.pid);
    dump.load(loaded.time + 1, start, "builtin", &vec![0x90; size as usize]);
    scratch.write(dump.file_name(), dump.bytes());

    for mode in COMPILATION_MODES {
        let injected = scratch.inject(mode);
        assert!(injected.json["samples"]["jit_named"].as_u64() > Some(0), "{mode:?}");
        for perf in perfs_for(mode) {
            let stacks = perf.stacks(&injected.output);
            let whole = stacks.iter().filter(|stack| stack.frames.contains(&"main".to_owned()));
            assert!(whole.count() * 2 > stacks.len(), "{mode:?} {perf:?}");
            assert!(stacks == perf.stacks(&scratch.path("perf.data")), "{mode:?} {perf:?}");
        }
    }
}
