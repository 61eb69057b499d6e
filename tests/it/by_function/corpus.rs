//! On real recordings, `--by-function` only gathers the default mode's rows.

use super::*;

/// Each sample's symbol, if that is in an injected file.
fn jit_names(perf: &Perf, data: &Path) -> Vec<Option<String>> {
    let text = perf.run("script", data, &["-G", "--no-demangle", "-F", "ip,sym,dso"]);
    let name = |row: &str| {
        let (symbol, file) = row.trim().split_once(' ')?.1.rsplit_once(" (")?;
        file.contains("/jitted-").then(|| symbol.to_owned())
    };
    text.lines().map(name).collect()
}

/// The lines of the samples in injected files.
fn jit_lines(perf: &Perf, case: &Case, injected: &Injected) -> Vec<Option<String>> {
    let files: Vec<_> = case.elves().iter().map(|path| path.display().to_string() + "\n").collect();
    let list = format!("file://{}", case.write("files", files.concat()).display());
    perf.lines_with(&injected.output, &["--dsos", &list])
}

fn gathers(name: &str, compares_lines: bool) {
    let case = Case::unpack(name);
    let apart = case.inject_as("perf.data", "apart", &["--only-sampled", "--elf-dir", "elves"]);
    let merged = case.inject_as("perf.data", "merged", &["--by-function", "--elf-dir", "elves"]);
    let mut perfs = perfs().to_vec();
    perfs.dedup_by_key(|perf| perf.version);
    for perf in &perfs {
        let names = jit_names(perf, &merged.output);
        let compilations = jit_names(perf, &apart.output);
        assert!(names.iter().map(Option::is_some).eq(compilations.iter().map(Option::is_some)));
        // A compilation's name may lose parts, but its samples must stay together.
        let mut rows = BTreeMap::new();
        for (compilation, row) in compilations.iter().flatten().zip(names.iter().flatten()) {
            assert_eq!(*rows.entry(compilation).or_insert(row), row, "{perf:?}");
        }
        let expected = tally(names.into_iter().flatten());
        assert_eq!(report_rows(perf, &merged.output), expected, "{perf:?}");
        assert_eq!(listed(&merged, "samples"), expected);
        assert_eq!(listed(&apart, "samples"), report_rows(perf, &apart.output));
        if compares_lines {
            let lines = jit_lines(perf, &case, &merged);
            assert!(lines.iter().any(Option::is_some));
            assert!(lines == jit_lines(perf, &case, &apart), "{perf:?}");
        }
    }
}

#[test]
fn typescripts_compiler() {
    // Its lines would take an addr2line process for each of 5,000 files.
    gathers("tsc", false);
}

#[test]
fn runtimes_with_lines() {
    for name in [
        "node24-modules",
        "node20-cluster",
        "jvm17",
        "julia",
        "spidermonkey-src",
        "tiny-move",
        "luajit-map",
    ] {
        gathers(name, true);
    }
}

#[test]
fn runtimes_without_lines() {
    for name in
        ["dotnet10", "dotnet10-torn", "bun", "php", "ruby-yjit-map", "node20-wasm", "wasmtime"]
    {
        gathers(name, false);
    }
}

#[test]
fn pythons_functions_are_counted_as_perf_finds_them_on_stacks() {
    let case = Case::unpack("cpython315-fp");
    let injected = case.inject(&["--by-function"]);
    let on_stack = listed(&injected, "samples_on_stack");
    assert!(on_stack.iter().any(|(name, _)| name.starts_with("hot_loop ")), "{on_stack:?}");
    for perf in perfs() {
        let mut frames = Vec::new();
        for mut sample in perf.stacks(&injected.output) {
            sample.frames.retain(|frame| {
                frame.ends_with(".py") || frame.contains(".py#") || frame.contains(" <")
            });
            sample.frames.sort();
            sample.frames.dedup();
            frames.append(&mut sample.frames);
        }
        assert_eq!(tally(frames), on_stack, "{perf:?}");
    }
}
