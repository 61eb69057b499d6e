//! `--by-function`, and the report's list of sampled functions.

mod annotation;
mod corpus;
mod files;
mod frames;
mod live;
mod names;

use std::collections::BTreeMap;
use std::path::Path;

use crate::support::*;

/// The rows of `perf report` in injected files: each one's symbol and number of samples.
fn report_rows(perf: &Perf, data: &Path) -> Vec<(String, u64)> {
    let args = ["--stdio", "-q", "--no-children", "--no-demangle", "-g", "none", "-t", "\x01"];
    let text = perf.run("report", data, &[&args[..], &["-F", "sample,dso,sym"]].concat());
    let row = |row: &str| {
        let [samples, file, symbol] = row.splitn(3, '\x01').collect::<Vec<_>>()[..] else {
            return None;
        };
        let symbol = symbol.trim().strip_prefix("[.] ")?.to_owned();
        file.trim().starts_with("jitted-").then(|| (symbol, samples.trim().parse().unwrap()))
    };
    let mut rows: Vec<_> = text.lines().filter_map(row).collect();
    rows.sort();
    rows
}

/// The report's sampled functions, with one of their counts where that is not 0.
fn listed(injected: &Injected, count: &str) -> Vec<(String, u64)> {
    let functions = injected.json["sampled_functions"].as_array().unwrap().iter();
    let pair = |function: &serde_json::Value| {
        (function["name"].as_str().unwrap().to_owned(), function[count].as_u64().unwrap())
    };
    let mut rows: Vec<_> = functions.map(pair).filter(|(_, samples)| *samples > 0).collect();
    rows.sort();
    rows
}

fn tally(names: impl IntoIterator<Item = String>) -> Vec<(String, u64)> {
    let mut counts = BTreeMap::new();
    names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    counts.into_iter().collect()
}
