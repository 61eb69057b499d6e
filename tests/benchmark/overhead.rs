//! What `jitinject record` costs the program that it runs.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use crate::measure::{Bench, command, median, run};
use crate::rows::{at_most, seconds, table};

const PACKAGES: &str = "target/overhead";
const INSTALL: &str = "npm install --prefix target/overhead typescript@5 eslint@8 prettier@3";
const ROUNDS: usize = 7;
const STARTS: usize = 2000;

/// A name, a script among the packages, and its arguments. They work on a part of ESLint's source.
const JOBS: [(&str, &str, &str); 4] = [
    ("tsc", "typescript/bin/tsc", "--noEmit --allowJs --checkJs --lib es2020 linter/index.js"),
    (
        "tsc on one file",
        "typescript/bin/tsc",
        "--noEmit --allowJs --checkJs --lib es2020 linter/source-code-fixer.js",
    ),
    (
        "eslint",
        "eslint/bin/eslint.js",
        "--no-eslintrc --env es2022 --rule {indent:2,no-unused-vars:2} linter",
    ),
    ("prettier", "prettier/bin/prettier.cjs", "--check linter"),
];

/// The wall-clock time and the CPU time of a shell's command, in seconds.
struct Times {
    wall: f64,
    cpu: f64,
}

pub fn programs(_: &Bench) {
    let packages = Path::new(env!("CARGO_MANIFEST_DIR")).join(PACKAGES).join("node_modules");
    if !packages.exists() {
        return println!("skipped: the programs are not installed; run `{INSTALL}`");
    }
    let folder = tempfile::tempdir().unwrap();
    run(command("cp", folder.path()).arg("-r").arg(packages.join("eslint/lib/linter")).arg("."));

    table(&["Program", "CPU time alone", "With --cpu-prof", "Under record", "record / --cpu-prof"]);
    for (name, script, arguments) in JOBS {
        let script = packages.join(script);
        let arguments = arguments.split(' ').map(|word| format!("'{word}' ")).collect::<String>();
        let cpu_time = |flags: &str, is_recorded| {
            // Each reports faults in the source with 1 or 2.
            let job = format!("node {flags} '{}' {arguments}; (($? < 3))", script.display());
            time(folder.path(), &job, is_recorded).cpu
        };
        let mut times = [Vec::new(), Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            times[0].push(cpu_time("", false));
            times[1].push(cpu_time("--cpu-prof", false));
            times[2].push(cpu_time("", true));
        }
        let times = times.map(median);
        let ratio = at_most(times[2] / times[1], 1.15);
        println!("| {name} | {} | {ratio} |", times.map(seconds).join(" | "));
    }
}

/// The delay includes what perf's events add to each fork and exec.
pub fn start(_: &Bench) {
    let folder = tempfile::tempdir().unwrap();
    let job = format!("for ((n = 0; n < {STARTS}; n++)); do /bin/true; done");
    let each = |is_recorded| 1e3 * time(folder.path(), &job, is_recorded).wall / STARTS as f64;
    let (alone, recorded) = (0..ROUNDS).map(|_| (each(false), each(true))).unzip();
    let (alone, recorded) = (median(alone), median(recorded));
    table(&["Command", "Milliseconds alone", "Added by record"]);
    println!("| true | {alone:.2} | {} |", at_most(recorded - alone, 1.0));
}

/// The shell does the timing, so that perf's own process and the injection are left out.
fn time(folder: &Path, job: &str, is_recorded: bool) -> Times {
    let mut shell =
        command(if is_recorded { env!("CARGO_BIN_EXE_jitinject") } else { "bash" }, folder);
    if is_recorded {
        shell.args(["record", "-q", "--", "bash"]);
    }
    let script = format!("TIMEFORMAT='%3R %3U %3S'; {{ time {{ {job}; }} &>/dev/null; }} 2>&1");
    let output =
        shell.args(["-c", &script]).env("LC_ALL", "C").stdout(Stdio::piped()).output().unwrap();
    assert!(output.status.success(), "{shell:?}: {output:?}");
    if is_recorded {
        fs::remove_dir_all(folder.join("profile")).unwrap();
    }
    let printed = String::from_utf8(output.stdout).unwrap();
    let numbers: Vec<f64> = printed.split_whitespace().map(|word| word.parse().unwrap()).collect();
    Times { wall: numbers[0], cpu: numbers[1] + numbers[2] }
}
