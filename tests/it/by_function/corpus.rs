//! Real recordings. The rows are judged by V8's own log, and by the names in the dumps.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;

use super::*;

/// A function as V8's log has it: its name, file and first line.
type Logged = (String, String, u64);

/// The true frames of each sample, by thread and time, from the innermost.
fn logged_frames(case: &Case) -> HashMap<(u32, u64), Vec<Logged>> {
    let mut samples = HashMap::new();
    for row in fs::read_to_string(case.path("truth.jsonl")).unwrap().lines() {
        let sample: serde_json::Value = serde_json::from_str(row).unwrap();
        let mut frames = Vec::new();
        for frame in sample["chain"].as_array().unwrap() {
            let [name, file] = [0, 1].map(|at| frame[at].as_str().unwrap().to_owned());
            frames.push((name, file, frame[3].as_u64().unwrap()));
        }
        let tid = sample["tid"].as_u64().unwrap() as u32;
        samples.insert((tid, sample["time"].as_u64().unwrap()), frames);
    }
    samples
}

fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> T {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).unwrap().0
}

#[test]
fn a_row_is_the_function_that_v8_was_running() {
    for (name, perf) in
        ["node20-modules", "node24-modules", "node26-modules"].into_iter().zip(versions())
    {
        let case = Case::unpack(name);
        let truth = logged_frames(&case);
        let injected = case.inject(&["--by-function", "--strict"]);
        let shown = perf.stacks(&injected.output);
        let mut functions_by_row: BTreeMap<&str, Vec<&Logged>> = BTreeMap::new();
        for sample in &shown {
            if let Some(frames) = truth.get(&(sample.tid, sample.time)) {
                functions_by_row.entry(&sample.frames[0]).or_default().push(&frames[0]);
            }
        }
        // Each function may claim one row, so both merged and split functions lose samples.
        let mut claims: BTreeMap<&Logged, usize> = BTreeMap::new();
        for (row, functions) in &functions_by_row {
            let function = commonest(functions.iter().copied());
            let own = functions.iter().filter(|other| **other == function).count();
            if row.starts_with(&function.0) {
                let claim = claims.entry(function).or_default();
                *claim = own.max(*claim);
            }
        }
        let right: usize = claims.values().sum();
        assert!(right * 100 >= truth.len() * 97, "{name}: {right} of {} in {perf:?}", truth.len());
    }
}

/// One perf of each version, the newest first, over and over.
fn versions() -> impl Iterator<Item = &'static Perf> {
    let mut perfs: Vec<_> = perfs().iter().rev().collect();
    perfs.dedup_by_key(|perf| perf.version);
    perfs.into_iter().cycle()
}

#[derive(Debug, PartialEq)]
struct Frame {
    symbol: String,
    /// `None` for an injected one.
    file: Option<String>,
}

/// Each sample's other fields, and its frames.
fn samples(perf: &Perf, data: &Path) -> Vec<(String, Vec<Frame>)> {
    let fields = "comm,pid,tid,time,period,event,ip,sym,dso";
    let args = ["--ns", "--no-demangle", "--no-inline", "--max-stack=8192", "-F", fields];
    let mut samples: Vec<(String, Vec<Frame>)> = Vec::new();
    for row in perf.run("script", data, &args).lines().filter(|row| !row.is_empty()) {
        let mut frame = row;
        if !row.starts_with('\t') {
            // The time ends in a colon, and so does the event.
            let (end, _) = row.match_indices(": ").nth(1).unwrap();
            samples.push((row[..end].to_owned(), Vec::new()));
            frame = &row[end + 1..];
        }
        if let Some((_, named)) = frame.trim().split_once(' ') {
            let (symbol, file) = named.rsplit_once(" (").unwrap();
            let file = (!file.contains("/jitted-")).then(|| file.to_owned());
            samples.last_mut().unwrap().1.push(Frame { symbol: symbol.to_owned(), file });
        }
    }
    samples
}

/// The lines of the samples in injected files.
fn jit_lines(perf: &Perf, case: &Case, injected: &Injected) -> Vec<Option<String>> {
    let files: Vec<_> = case.elves().iter().map(|path| path.display().to_string() + "\n").collect();
    let list = format!("file://{}", case.write("files", files.concat()).display());
    perf.lines_with(&injected.output, &["--dsos", &list])
}

/// `function_of` takes from a name in the dump what tells its source function. Those must pair one
/// to one with the symbols of `--by-function`. Returns how many functions there were.
fn pairs_with_dump(name: &str, perf: &Perf, function_of: fn(&str) -> &str) -> usize {
    let case = Case::unpack(name);
    let compiled = case.inject_as("perf.data", "packed", &["--pack", "--only-sampled"]);
    let viewed = case.inject_as("perf.data", "viewed", &["--by-function"]);
    let before = samples(perf, &compiled.output);
    let after = samples(perf, &viewed.output);
    assert_eq!(before.len(), after.len());

    let mut pairs = BTreeSet::new();
    for ((old_fields, old), (fields, frames)) in before.iter().zip(&after) {
        assert_eq!(old_fields, fields);
        let is_native = |frame: &&Frame| frame.file.is_some() && frame.symbol != UNKNOWN;
        assert!(old.iter().filter(is_native).eq(frames.iter().filter(is_native)), "{fields}");
        // With inlined frames among them, the two chains cannot be laid side by side.
        assert!(old.len() <= frames.len(), "{fields}");
        if old.len() == frames.len() {
            for (old, frame) in old.iter().zip(frames).filter(|(old, _)| old.file.is_none()) {
                assert_eq!(frame.file, None, "{name} {fields}: {old:?}");
                pairs.insert((function_of(&old.symbol), &frame.symbol));
            }
        }
    }
    let mut functions = HashSet::new();
    let mut symbols = HashSet::new();
    for (function, symbol) in &pairs {
        assert!(functions.insert(function), "{name}: {function} has several rows");
        assert!(symbols.insert(symbol), "{name}: several functions share {symbol}");
    }

    let leaves = after.iter().filter_map(|(_, frames)| frames.first());
    let rows = tally(leaves.filter(|leaf| leaf.file.is_none()).map(|leaf| leaf.symbol.clone()));
    assert_eq!(report_rows(perf, &viewed.output), rows, "{name} in {perf:?}");
    assert_eq!(listed(&viewed, "samples"), rows, "{name}");
    pairs.len()
}

/// `parse /app/lexer.js:12:8` of `JS:*parse /app/lexer.js:12:8`.
fn v8_function(name: &str) -> &str {
    name.strip_prefix("JS:")
        .map_or(name, |rest| rest.trim_start_matches(['~', '^', '+', '*', '\'']))
}

fn before_last(name: &str, separator: char) -> &str {
    name.rsplit_once(separator).map_or(name, |(start, _)| start)
}

fn after_tier(name: &str) -> &str {
    name.split_once(": ").map_or(name, |(_, function)| function)
}

#[test]
fn each_source_function_has_one_row_of_its_own() {
    type FunctionOf = fn(&str) -> &str;
    let cases: [(&str, FunctionOf); 7] = [
        ("node24-modules", v8_function),
        ("jvm17", |name| name),
        ("dotnet10", |name| before_last(name, '[')),
        ("julia", |name| before_last(name, '_')),
        ("bun", after_tier),
        ("spidermonkey-src", after_tier),
        ("wasmtime", |name| name),
    ];
    for ((name, function_of), perf) in cases.into_iter().zip(versions()) {
        assert!(pairs_with_dump(name, perf, function_of) > 0, "{name}");
    }
}

#[test]
fn every_sample_keeps_its_line() {
    for (name, perf) in
        ["jvm17", "julia", "spidermonkey-src", "luajit-map"].into_iter().zip(versions())
    {
        let case = Case::unpack(name);
        let compiled = case.inject_as("perf.data", "packed", &["--pack", "--only-sampled"]);
        let viewed = case.inject_as("perf.data", "viewed", &["--by-function"]);
        let lines = jit_lines(perf, &case, &viewed);
        assert!(lines.iter().any(Option::is_some), "{name}");
        assert!(lines == jit_lines(perf, &case, &compiled), "{name} in {perf:?}");
    }
}

#[test]
fn pythons_functions_are_counted_as_perf_finds_them_on_stacks() {
    let case = Case::unpack("cpython315-fp");
    let injected = case.inject(&["--by-function"]);
    let on_stack = listed(&injected, "samples_on_stack");
    assert!(on_stack.iter().any(|(name, _)| name.starts_with("hot_loop ")), "{on_stack:?}");
    let mut functions = Vec::new();
    for (_, frames) in samples(perf(), &injected.output) {
        let injected = frames.into_iter().filter(|frame| frame.file.is_none());
        functions.extend(injected.map(|frame| frame.symbol).collect::<BTreeSet<_>>());
    }
    assert_eq!(tally(functions), on_stack);
}
