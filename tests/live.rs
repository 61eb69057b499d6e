//! Real recordings: the one in `testdata/`, and fresh ones of Node and the JVM.

mod support;

use std::fs;

use support::*;

/// Both workloads spend nearly all their time on the line that has this comment.
const HOT_MARK: &str = "// the hot line";

const SCRIPT: &str = "\
function churn(rounds, x) {
  x = (x ^ (x >> 4)) | 1;
  for (let i = 1; i < rounds; i++) x = (Math.imul(x, 33) + ((x & 0x7fff) % i)) | 0; // the hot line
  return x & 0xffff;
}
function outer(x) {
  return churn(50000, x) + 1;
}
for (let i = 0, x = 1; i < 3000; i++) x = outer(x);
";

const CLASS: &str = "\
public class Workload {
    static int churn(int rounds, int x) {
        x = (x ^ (x >> 4)) | 1;
        for (int i = 1; i < rounds; i++) x = x * 33 + (x & 0x7fff) % i; // the hot line
        return x & 0xffff;
    }
    static int outer(int x) {
        return churn(50000, x) + 1;
    }
    public static void main(String[] args) {
        for (int i = 0, x = 1; i < 3000; i++) x = outer(x);
    }
}
";

/// A perf that can record here. What the oldest records, all can read.
fn recorder() -> Option<&'static Perf> {
    perfs().iter().min_by_key(|perf| perf.version).filter(|perf| perf.can_record())
}

/// The file and line of each sample in JIT code. Asking about the runtime itself would be slow.
fn jit_lines(scratch: &Scratch, perf: &Perf, injected: &Injected) -> Vec<String> {
    let elves: Vec<_> = scratch.elves().iter().map(|elf| elf.display().to_string()).collect();
    let filter =
        format!("--dsos=file://{}", scratch.write("elves", elves.join("\n") + "\n").display());
    perf.lines_with(&injected.output, &[&filter]).into_iter().flatten().collect()
}

fn most_common<'a>(items: impl IntoIterator<Item = &'a String>) -> (&'a String, usize) {
    let mut sorted: Vec<_> = items.into_iter().collect();
    sorted.sort();
    let longest = sorted.chunk_by(PartialEq::eq).max_by_key(|run| run.len()).expect("no samples");
    (longest[0], longest.len())
}

/// Checks names, callers, lines and annotation against what the workload is known to do.
fn assert_profile_shows_workload(scratch: &Scratch, file: &str, source: &str) {
    let hot_line = source.lines().position(|line| line.contains(HOT_MARK)).unwrap() + 1;
    for mode in MODES {
        let injected = scratch.inject(mode);
        for perf in perfs() {
            println!("{mode:?} {perf:?}");
            let mut stacks = perf.stacks(&injected.output);
            stacks.retain(|stack| stack.frames.first().is_some_and(|name| name.contains("churn")));
            let in_jit_code = injected.json["samples"]["jit_named"].as_u64().unwrap() as usize;
            assert!(stacks.len() >= 50.max(in_jit_code / 2), "{} of {in_jit_code}", stacks.len());

            // An interpreted caller has no name of its own, so not every stack shows one.
            let callers = stacks.iter().filter_map(|stack| stack.frames.get(1));
            assert!(callers.filter(|name| name.contains("outer")).count() >= 10);

            let lines = jit_lines(scratch, perf, &injected);
            let (line, count) = most_common(&lines);
            assert!(line.ends_with(&format!("{file}:{hot_line}")), "{line}");
            assert!(count * 2 > stacks.len(), "{count} of {}", stacks.len());

            let (symbol, _) = most_common(stacks.iter().map(|stack| &stack.frames[0]));
            if perf.can_annotate_calls() {
                let text = perf.annotate_in(scratch.dir(), &injected.output, symbol);
                assert!(text.contains(HOT_MARK) && text.contains("div"), "{text}");
            }
        }
    }
}

fn assert_repeatable_and_tidy(scratch: &Scratch) {
    let run = || {
        scratch.elves().iter().for_each(|elf| fs::remove_file(elf).unwrap());
        let output = scratch.inject(&[]).output;
        let mut files = scratch.elves();
        assert!(!files.is_empty());
        files.push(output);
        files.into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect::<Vec<_>>()
    };
    assert!(run() == run(), "two runs wrote different bytes");
    assert!(!scratch.home().join(".debug").exists());
}

#[test]
fn node() {
    let (Some(perf), Some(node)) = (recorder(), tool("node")) else { return };
    let scratch = Scratch::new();
    scratch.write("workload.js", SCRIPT);
    let mut record = perf.record_command(&scratch);
    record.args(["-k", "mono", "-g"]).arg(node).args(["--perf-prof", "--no-turbo-inlining"]);
    output_of(record.args(["--interpreted-frames-native-stack", "workload.js"]));
    // perf record may have made the folder, though it was told to cache nothing.
    fs::remove_dir_all(scratch.home().join(".debug")).ok();

    let script = scratch.path("workload.js");
    assert_profile_shows_workload(&scratch, script.to_str().unwrap(), SCRIPT);
    assert_repeatable_and_tidy(&scratch);
}

#[test]
fn jvm() {
    let (Some(perf), Some(agent), true) = (recorder(), jvm_agent(), have(&["javac", "java"]))
    else {
        return;
    };
    let scratch = Scratch::new();
    scratch.write("Workload.java", CLASS);
    output_of(scratch.program("javac").args(["-g", "Workload.java"]));
    let mut record = perf.record_command(&scratch);
    record.env("JITDUMPDIR", scratch.dir()).args(["-k", "mono", "-g", "java"]);
    record.arg(format!("-agentpath:{}", agent.display()));
    record.args(["-XX:+PreserveFramePointer", "-XX:CompileCommand=dontinline,Workload::*"]);
    output_of(record.args(["-Xbatch", "Workload"]));
    fs::remove_dir_all(scratch.home().join(".debug")).ok();

    assert_profile_shows_workload(&scratch, "Workload.java", CLASS);
    assert_repeatable_and_tidy(&scratch);
}

fn inject_testdata(scratch: &Scratch, mode: &[&str]) -> Injected {
    let input = checkout("testdata/perf.data");
    scratch.inject_as(input.to_str().unwrap(), "out", &[mode, &["--elf-dir", "."]].concat())
}

#[test]
fn testdata_is_injected_in_silence_and_without_any_tool() {
    let listing = || fs::read_dir(checkout("testdata")).unwrap().count();
    let (scratch, before) = (Scratch::new(), listing());
    let injected = inject_testdata(&scratch, &[]);

    assert_eq!(injected.stderr, "");
    assert_eq!(injected.json["functions"], 4);
    assert_eq!(injected.json["samples"]["jit_unnamed"], 0);
    assert_eq!(scratch.elves().len(), 4);
    let original = PerfData::read(checkout("testdata/perf.data"));
    assert_eq!(injected.data().added_to(&original).len(), 4);
    assert_eq!(listing(), before);
}

#[test]
fn testdata_shows_its_workload() {
    let source = fs::read_to_string(checkout("testdata/tinyjit.c")).unwrap();
    let loops = [("multiply", 50, "x * x + 7"), ("rotate", 25, "rotl("), ("divide", 25, "x / i")];
    for mode in MODES {
        let scratch = Scratch::new();
        let injected = inject_testdata(&scratch, mode);
        for perf in perfs() {
            let stacks = perf.stacks(&injected.output);
            let lines = jit_lines(&scratch, perf, &injected);
            for (name, percent, formula) in loops {
                let is_inside =
                    |stack: &&Printed| stack.frames.starts_with(&[name.into(), "dispatch".into()]);
                let share = 100 * stacks.iter().filter(is_inside).count() / stacks.len();
                assert!(share.abs_diff(percent) <= 2, "{name} has {share}%");

                let line = source.lines().position(|line| line.contains(formula)).unwrap() + 1;
                assert!(lines.iter().any(|place| place.ends_with(&format!("tinyjit.c:{line}"))));
                let annotation = perf.annotate_in(&checkout(""), &injected.output, name);
                assert!(annotation.contains(formula), "{annotation}");
            }
        }
    }
}
