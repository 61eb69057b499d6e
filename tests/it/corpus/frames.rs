//! The name of every frame.

use std::cell::RefCell;
use std::collections::HashSet;

use super::*;

/// How the checker calls `perf script`.
const SCRIPT_FLAGS: [&str; 3] = ["--ns", "--no-demangle", "--no-inline"];

fn dumps(name: &str) {
    let judge = Judge::default();
    in_every_mode(name, |case, perf, input, injected| judge.check(case, perf, input, injected));
}

/// For runtimes that write a map too, whose names must not be needed.
fn dumps_alone(name: &str) {
    let case = Case::unpack(name);
    for entry in fs::read_dir(case.dir()).unwrap().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|extension| extension == "map") {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    let judge = Judge::default();
    judge_in_every_mode(&case, (0, 0), |case, perf, input, injected| {
        judge.check(case, perf, input, injected)
    });
}

/// Should a copy of the map lie in `/tmp`, where perf finds it unaided, no name may come from it.
fn maps(name: &str) {
    let judge = Judge::default();
    in_every_mode(name, |case, perf, input, injected| {
        judge.check(case, perf, input, injected);
        let text = script(perf, injected, &["-F", "ip,sym,dso"]);
        let is_from_map = |row: &&str| row.contains("(/tmp/perf-") && !row.contains(UNKNOWN);
        assert_eq!(text.lines().find(is_from_map), None);
    });
}

fn script(perf: &Perf, injected: &Injected, args: &[&str]) -> String {
    perf.run("script", &injected.output, &[&SCRIPT_FLAGS, args].concat())
}

/// The checker is slow, and most modes and perfs give the same result. So it sees each result once.
#[derive(Default)]
struct Judge {
    /// For each result that has passed, a hash of all that the checker looks at.
    passed: RefCell<HashSet<blake3::Hash>>,
}

impl Judge {
    fn check(&self, case: &Case, perf: &Perf, input: &str, injected: &Injected) {
        let leaves = script(perf, injected, &["-G", "-F", "tid,time,ip,sym,dso"]);
        assert_verdict_agrees_with_perf(&leaves, injected);
        let stacks = script(perf, injected, &["--max-stack=1024", "-F", "tid,time,ip,sym"]);

        let mut result = input.as_bytes().to_vec();
        for sample in injected.data().of_kind(kind::SAMPLE) {
            result.extend_from_slice(&sample.misc.to_le_bytes());
            result.extend_from_slice(&sample.body);
        }
        for row in leaves.lines().map(without_file).chain(stacks.lines().map(without_address)) {
            result.extend_from_slice(row.as_bytes());
            result.push(b'\n');
        }
        if self.passed.borrow_mut().insert(blake3::hash(&result)) {
            case.check("check-frames", perf, input, "out");
        }
    }
}

fn without_file(row: &str) -> &str {
    row.rsplit_once(" (").map_or(row, |(rest, _)| rest).trim_start()
}

/// A frame is a tab, an address in 16 columns, and a name. perf 6.1 gives the address within the
/// file, which differs from mode to mode. Versions also indent a sample's first row differently.
fn without_address(row: &str) -> &str {
    if row.starts_with('\t') { &row[17..] } else { row.trim_start() }
}

fn assert_verdict_agrees_with_perf(leaves: &str, injected: &Injected) {
    let is_named = |row: &&str| row.contains("/elves/jitted-") && !row.contains(UNKNOWN);
    let mut named: Vec<_> = leaves.lines().filter(is_named).collect();
    // perf prints a group leader's sample once for each event in the group.
    named.dedup();
    assert_eq!(injected.json["samples"]["jit_named"], named.len());
}

cases!(dumps:
    node20_fp node20_churn node20_cluster node20_attach node20_wasm node20_killed
    node20_dwarf node24_dwarf jvm17 dotnet10 cpython315_fp julia php bun wasmtime
    chromium spidermonkey_src dart postgres
    tiny_plain tiny_move tiny_fork
    rec_two_events rec_leader rec_data rec_pidns rec_container rec_delay rec_attach
    rec_switch_output rec_pipe rec_zstd rec_pipe_zstd rec_threads rec_buildid_mmap
    perf612_file perf612_pipe
);
cases!(dumps_alone: php_fpm php_fpm_reset php_fpm_attach);
cases!(maps: luajit_map node20_map ruby_yjit_map cpython315_map dotnet10_map dotnet10_torn);

/// perf takes seconds over its 12,000 files, so only a release has it judged in every mode.
#[test]
fn tsc() {
    if is_for_release() {
        return dumps("tsc");
    }
    let case = Case::unpack("tsc");
    let elf_dir = case.path("elves");
    let flags = ["--pack", "--elf-dir", elf_dir.to_str().unwrap()];
    let injected = case.inject_as("perf.data", "out", &flags);
    Judge::default().check(&case, &Perf::newest(), "perf.data", &injected);
}

#[test]
fn standard_output_has_every_name() {
    let case = Case::unpack("tiny-plain");
    for mode in COMPILATION_MODES {
        let run = case.run(&[mode, &["-o", "-"]].concat()).success();
        assert_eq!(PerfData::parse(&run.stdout_bytes).form, Form::Pipe);
        case.write("out", run.stdout_bytes);
        for perf in perfs_for(mode) {
            case.check("check-frames", perf, "perf.data", "out");
        }
    }
}
