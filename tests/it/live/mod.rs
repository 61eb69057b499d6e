//! Real recordings: the one in `testdata/`, and fresh ones of each runtime.

mod jvm;
mod multipliers;
mod node;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod oprofile_agent;
mod testdata;

use std::fs;

use crate::support::*;

/// A workload spends nearly all its time on the line that has this comment.
const HOT_MARK: &str = "// the hot line";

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
    for mode in COMPILATION_MODES {
        let injected = scratch.inject(mode);
        for perf in perfs_for(mode) {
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
