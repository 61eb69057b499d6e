//! Node under `perf record`.

mod loaders;
mod stacks;

use std::collections::BTreeSet;
use std::env;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::multipliers::{self, Byte};
use super::*;

const SCRIPT: &str = "\
function churn(rounds, x) {
  x = (x ^ (x >> 4)) | 1;
  for (let i = 1; i < rounds; i++) x = (Math.imul(x, 33) + ((x & 0x7fff) % i)) | 0; // the hot line
  return x & 0xffff;
}
// A call that has several targets is not inlined.
const steps = [churn, (rounds, x) => x + rounds];
function outer(x) {
  for (const step of steps) x = step(50000, x);
  return x;
}
for (let i = 0, x = 1; i < 3000; i++) x = outer(x);
";

#[test]
fn the_profile_shows_the_workload() {
    let perf = recorder();
    let node = tool("node");
    let scratch = Scratch::new();
    scratch.write("workload.js", SCRIPT);
    let mut record = perf.record_command(&scratch);
    record.args(["-k", "mono", "-g"]).arg(node).args(["--perf-prof"]);
    output_of(record.args(["--interpreted-frames-native-stack", "workload.js"]));
    // perf record may have made the folder, though it was told to cache nothing.
    fs::remove_dir_all(scratch.home().join(".debug")).ok();

    let script = scratch.path("workload.js");
    assert_profile_shows_workload(&scratch, script.to_str().unwrap(), SCRIPT);
    assert_repeatable_and_tidy(&scratch);
}

const MAIN: &str = "\
const { mix } = require('./lib/mixer');
function step(x) {
  x = Math.imul(x ^ (x >>> 3), 0x5a5a0103);
  x = mix(x);
  return Math.imul(x ^ (x >>> 6), 0x5a5a0105);
}
function run(x) {
  for (let i = 0; i < 20000; i++) x = step((x + i) | 0);
  return x;
}
for (let round = 0, x = 1; round < 5000; round++) x = run(x);
";

/// Its lines start at 41.
const MIXER: &str = "\
exports.mix = function mix(x) {
  x = Math.imul(x ^ (x >>> 9), 0x5a5a0242);
  x = Math.imul(x ^ (x >>> 10), 0x5a5a0243);
  x = Math.imul(x ^ (x >>> 11), 0x5a5a0244);
  return x ^ (x >>> 12);
};
";

/// A program that `.ci/install` gets from npm.
fn from_npm(folder: &str, program: &str) -> PathBuf {
    let path = checkout(&format!("target/{folder}/node_modules/{program}"));
    if !path.exists() {
        skip(&format!("{folder} is not installed"));
    }
    path
}

fn newest_node() -> PathBuf {
    from_npm("node-newest", "node/bin/node")
}

/// `jitinject record`, which must lose nothing, with the folder of `runtime` first on `PATH`.
#[track_caller]
fn record_command(scratch: &Scratch, runtime: &Path, command: &[&str]) {
    let inherited = env::var_os("PATH").unwrap();
    let folders =
        runtime.parent().map(PathBuf::from).into_iter().chain(env::split_paths(&inherited));
    let mut record = scratch.command();
    record.env("PATH", env::join_paths(folders).unwrap()).env("DENO_NO_UPDATE_CHECK", "1");
    record.env_remove("NODE_OPTIONS").env_remove("DENO_DIR").env_remove("XDG_CACHE_HOME");
    record.args(["record", "--strict", "--perf-args=-N -e cpu-clock:u", "--perf"]);
    output_of(record.arg(recorder().path).arg("--").args(command));
}

fn record(scratch: &Scratch, node: PathBuf, script: &str) {
    let mut record = recorder().record_command(scratch);
    output_of(record.args(["-k", "mono", "-g"]).arg(node).args(["--perf-prof", script]));
}

/// The innermost function of each sample in JIT code, if `perf` expands inlined ones.
fn innermost_functions(scratch: &Scratch, perf: &Perf, injected: &Injected) -> Option<Vec<String>> {
    if perf.version < (7, 0) {
        return None;
    }
    let elves: Vec<_> = scratch.elves().iter().map(|elf| elf.display().to_string()).collect();
    let filter =
        format!("--dsos=file://{}", scratch.write("elves", elves.join("\n") + "\n").display());
    let text = perf.run("script", &injected.output, &["--inline", "-F", "ip,sym", &filter]);
    let innermost = text.split("\n\n").filter_map(|stack| stack.trim_start().lines().next());
    Some(innermost.filter_map(|frame| Some(frame.split_once(' ')?.1.to_owned())).collect())
}

#[track_caller]
fn assert_share(items: &[String], wanted: &str, least_percent: usize) {
    let count = items.iter().filter(|item| item.contains(wanted)).count();
    assert!(items.len() >= 50, "only {} samples", items.len());
    assert!(100 * count >= least_percent * items.len(), "{wanted}: {count} of {}", items.len());
}

fn assert_inlined_code_has_its_own_place(node: PathBuf) {
    let scratch = Scratch::new();
    let main = scratch.write("main.js", MAIN).display().to_string();
    let mixer = scratch.write("lib/mixer.js", "\n".repeat(40) + MIXER).display().to_string();
    record(&scratch, node, "main.js");

    let injected = scratch.inject(&["--strict"]);
    assert_eq!(injected.stderr, "");
    let is_turbofan = |name: &str| name.starts_with("JS:*") || name.starts_with("JS:o*");
    let found = multipliers::check(&scratch, &[&main, &mixer], Byte::First, is_turbofan);
    assert!(found.iter().any(|(name, file)| name.contains("run ") && *file == mixer), "{found:?}");
    for perf in perfs() {
        println!("{perf:?}");
        let lines = jit_lines(&scratch, perf, &injected);
        assert_share(&lines, &format!("{mixer}:4"), 25);
        let is_past_the_end = |line: &&String| {
            line.strip_prefix(&format!("{main}:")).is_some_and(|it| it.parse::<u32>().unwrap() > 11)
        };
        assert_eq!(lines.iter().find(is_past_the_end), None);
        if let Some(functions) = innermost_functions(&scratch, perf, &injected) {
            assert_share(&functions, &format!("mix {mixer}:41:27 (inlined)"), 25);
        }
    }
}

#[test]
fn code_inlined_from_another_file_has_its_own_place() {
    assert_inlined_code_has_its_own_place(tool("node"));
}

#[test]
fn so_it_has_under_the_newest_node() {
    assert_inlined_code_has_its_own_place(newest_node());
}

const RECURSIVE: &str = "\
function fib(n) {
  if (n < 2) return n;
  return fib(n - 1) + fib(n - 2);
}
fib(36);
";

/// V8 optimises so small a program before it compiles any batch of baseline code.
#[test]
fn a_function_that_never_had_baseline_code_has_lines() {
    let scratch = Scratch::new();
    let script = scratch.write("fib.js", RECURSIVE).display().to_string();
    record(&scratch, tool("node"), "fib.js");
    let injected = scratch.inject(&["--only-sampled"]);
    assert_share(&jit_lines(&scratch, perf(), &injected), &format!("{script}:3"), 25);
}

const MAIN_TS: &str = "\
import { checksum } from './checksum';

function digestAll(rounds: number): number {
  let digest = 1;
  for (let round = 0; round < rounds; round++) digest = checksum(digest, 1000);
  return digest;
}
for (let pass = 0; pass < 200; pass++) process.exitCode = digestAll(500) & 0;
";

const CHECKSUM_TS: &str = "\
export type Digest = number;

export function checksum(digest: Digest, size: number): Digest {
  for (let at = 1; at < size; at++) {
    digest = (Math.imul(digest, 33) + ((digest & 0x7fff) % at)) | 0; // the hot line
  }
  return digest;
}
";

#[test]
fn minified_typescript_is_shown_under_its_own_names() {
    let scratch = Scratch::new();
    scratch.write("src/main.ts", MAIN_TS);
    let source = scratch.write("src/checksum.ts", CHECKSUM_TS).display().to_string();
    let mut esbuild = scratch.program(from_npm("esbuild", ".bin/esbuild"));
    esbuild.args(["src/main.ts", "--bundle", "--minify", "--sourcemap", "--platform=node"]);
    output_of(esbuild.arg("--outfile=dist/app.js"));
    assert!(!String::from_utf8(scratch.read("dist/app.js")).unwrap().contains("checksum"));
    record(&scratch, tool("node"), "dist/app.js");

    let injected = scratch.inject(&["--source-maps", "--strict", "--only-sampled"]);
    assert_eq!(injected.stderr, "");
    for perf in perfs() {
        println!("{perf:?}");
        assert_share(&jit_lines(&scratch, perf, &injected), &format!("{source}:5"), 50);
        if let Some(functions) = innermost_functions(&scratch, perf, &injected) {
            assert_share(&functions, &format!("checksum {source}:3:"), 80);
        }
        let mut names = perf.names(&injected.output);
        names.retain(|name| name.starts_with("JS:") && name.contains('*'));
        let (symbol, _) = most_common(&names);
        assert!(symbol.contains("checksum ") || symbol.contains("digestAll "), "{symbol}");
        if perf.can_annotate_calls() {
            assert!(perf.annotate(&injected.output, symbol).contains(HOT_MARK));
        }
    }
}
