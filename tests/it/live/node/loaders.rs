//! A planted hot line under the tools that compile in memory, through `jitinject record`.

use super::*;

const HOT_LINE: &str = "10";

/// Every tool drops or adds lines before the loop.
const TYPESCRIPT: &str = "\
interface Unused {
  size: number;
}
// Nothing runs on this line.

export function spin(rounds: number): number {
  let sum = 0;
  for (let i = 1, { imul } = Math; i < rounds; i++) {

    sum = (imul(sum, 31) + (sum % i)) | 1; // the hot line
  }
  return sum;
}
";
const CALLS: &str = "for (let round = 0; round < 150; round++) spin(2e5);";

fn javascript() -> String {
    TYPESCRIPT
        .replace("interface Unused", "const unused =")
        .replace("size: number;", "size: 0,")
        .replace(": number", "")
}

/// A project with the tools installed.
fn project() -> Scratch {
    let scratch = Scratch::new();
    symlink(from_npm("loaders", ""), scratch.path("node_modules")).unwrap();
    scratch.write("package.json", r#"{"name": "@acme/shop"}"#);
    scratch.write("src/hot.ts", TYPESCRIPT);
    scratch.write("src/main.ts", format!("import {{ spin }} from './hot';\n{CALLS}"));
    scratch
}

/// Under the oldest Node and the newest, or under only the one at `turn` unless all are asked for.
fn nodes(turn: usize) -> Vec<PathBuf> {
    let all = [tool("node"), newest_node()];
    if is_for_release() { all.into() } else { vec![all[turn].clone()] }
}

#[track_caller]
fn assert_hot_line(scratch: &Scratch, profile: &str, file: &str) {
    let expected = format!("{}:{HOT_LINE}", scratch.path(file).display());
    let rows = perf().run("script", &scratch.path(profile), &["-G", "-F", "ip,sym,dso"]);
    let rows = rows.lines().filter(|row| row.contains("spin ") && row.contains('*'));
    let elves: BTreeSet<_> =
        rows.filter_map(|row| row.rsplit_once('(')?.1.strip_suffix(')')).collect();
    let filter = format!("--dsos={}", Vec::from_iter(elves).join(","));
    let lines = perf().lines_with(&scratch.path(profile), &[&filter]);
    assert_share(&Vec::from_iter(lines.into_iter().flatten()), &expected, 50);
}

#[track_caller]
fn assert_true_line(scratch: &Scratch, node: &Path, command: &[&str], file: &str) {
    record_command(scratch, node, command);
    assert_hot_line(scratch, "profile/perf.data", file);
}

#[test]
fn tsx() {
    for node in nodes(0) {
        assert_true_line(
            &project(),
            &node,
            &["node_modules/.bin/tsx", "src/main.ts"],
            "src/hot.ts",
        );
    }
}

#[test]
fn ts_node() {
    for node in nodes(1) {
        let scratch = project();
        scratch.write(
            "tsconfig.json",
            r#"{"compilerOptions": {"target": "es2022", "module": "commonjs"}}"#,
        );
        assert_true_line(
            &scratch,
            &node,
            &["node_modules/.bin/ts-node", "-T", "src/main.ts"],
            "src/hot.ts",
        );
    }
}

#[test]
fn vitest() {
    for node in nodes(1) {
        let scratch = project();
        let imports = "import { test } from 'vitest';\nimport { spin } from './hot';";
        scratch.write(
            "src/hot.test.ts",
            format!("{imports}\ntest('it', () => {{ {CALLS} }}, 60000);"),
        );
        assert_true_line(
            &scratch,
            &node,
            &["node_modules/.bin/vitest", "run", "--no-cache"],
            "src/hot.ts",
        );
    }
}

#[test]
fn jest() {
    for node in nodes(0) {
        let scratch = project();
        scratch.write("src/hot.js", javascript().replace("export", "exports.spin ="));
        scratch.write(
            "src/hot.test.js",
            format!("const {{ spin }} = require('./hot');\ntest('it', () => {{ {CALLS} }});"),
        );
        let command = ["node_modules/.bin/jest", "--cacheDirectory=../home"];
        assert_true_line(&scratch, &node, &command, "src/hot.js");
    }
}

#[test]
fn deno_with_and_without_its_log() {
    let deno = from_npm("loaders", "@deno/linux-x64-glibc/deno");
    let scratch = Scratch::new();
    scratch.write("src/hot.ts", TYPESCRIPT);
    scratch.write("main.ts", format!("import {{ spin }} from './src/hot.ts';\n{CALLS}"));
    assert_true_line(&scratch, &deno, &["deno", "run", "main.ts"], "src/hot.ts");
    fs::remove_dir_all(scratch.home().join(".cache/deno")).unwrap();
    remove_logs(&scratch);
    inject_again(&scratch, &[]);
    assert_hot_line(&scratch, "again.data", "src/hot.ts");
}

#[test]
fn webpacks_development_modes_with_and_without_the_log() {
    let scratch = project();
    scratch.write("src/hot.js", javascript());
    scratch.write("src/main.js", format!("import {{\n  spin,\n}} from './hot.js';\n{CALLS}"));
    let build = "require('webpack')(['eval', 'eval-source-map'].map(devtool => ({ devtool,
        mode: 'development', entry: './src/main.js', output: { filename: devtool + '.js' } })), () => {})";
    output_of(scratch.program(tool("node")).args(["-e", build]));
    for (turn, bundle) in ["dist/eval.js", "dist/eval-source-map.js"].into_iter().enumerate() {
        for node in nodes(turn) {
            assert_true_line(&scratch, &node, &["node", bundle], "src/hot.js");
            remove_logs(&scratch);
            inject_again(&scratch, &[]);
            assert_hot_line(&scratch, "again.data", "src/hot.js");
        }
    }
}

#[test]
fn a_rebuild_changes_nothing_and_a_bundle_has_the_sources_that_ran() {
    let scratch = Scratch::new();
    scratch.write("src/hot.ts", TYPESCRIPT);
    scratch.write("src/main.ts", format!("import {{ spin }} from './hot';\n{CALLS}"));
    let mut esbuild = scratch.program(from_npm("esbuild", ".bin/esbuild"));
    output_of(esbuild.args([
        "src/main.ts",
        "--bundle",
        "--minify",
        "--sourcemap",
        "--outfile=app.js",
    ]));
    // Only the map has the source from now on.
    let source = scratch.write("src/hot.ts", format!("\n\n{TYPESCRIPT}"));
    record_command(&scratch, &tool("node"), &["node", "app.js"]);
    output_of(&mut esbuild);

    let warnings = inject_again(&scratch, &["--source-maps"]);
    assert!(warnings.contains("has changed since it ran"), "{warnings}");
    assert_hot_line(&scratch, "again.data", "src/hot.ts");
    fs::rename(scratch.path("again.data"), scratch.path("profile/again.data")).unwrap();
    scratch.run(&["bundle", "--jit-only", "--sources", "profile/again.data", "out"]).success();
    let bundled = scratch.read(format!("out/perf.data.src{}", source.display()));
    assert_eq!(String::from_utf8(bundled).unwrap(), TYPESCRIPT);
}

fn remove_logs(scratch: &Scratch) {
    let logs: Vec<_> = scratch.files().into_iter().filter(|it| it.ends_with("v8.log")).collect();
    assert!(!logs.is_empty());
    logs.iter().for_each(|log| fs::remove_file(scratch.path(log)).unwrap());
}

/// Gives what it printed.
fn inject_again(scratch: &Scratch, flags: &[&str]) -> String {
    let flags = [flags, &["--strict", "--only-sampled", "--elf-dir", "again"]].concat();
    scratch.inject_as("profile/original/perf.data", "again.data", &flags).stderr
}
