//! The stacks that `record` takes: whole and without copies, or else a warning names the setting.

use std::process::Command;

use super::*;

/// `record` with `flags`. Add the command.
fn record(scratch: &Scratch, flags: &[&str]) -> Command {
    let mut command = scratch.command();
    command.args(["record", "--perf-args=-e cpu-clock:u -F 999", "--perf"]).arg(recorder().path);
    command.args(flags).arg("--");
    command
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn deep_python_stacks_are_whole_and_bundle_without_the_environment() {
    const SECRET: &str = "made-up-token-61c7";
    let scratch = Scratch::new();
    scratch.write(
        "app.py",
        "def down(n): return down(n - 1) if n else sum(i * i for i in range(600000))\n\
         def entry(): down(80)\n\
         entry()\n",
    );
    let run = Run::of(record(&scratch, &[]).arg(python()).arg("app.py").env("TOKEN", SECRET));
    let told = run.success().stderr;
    assert!(told.contains("--max-stack") && !told.contains("are cut"), "{told}");

    let ours = whole_stacks(perf(), &scratch.path("profile/perf.data"));
    let has = |stack: &[String], name: &str| stack.iter().filter(|it| it.contains(name)).count();
    let hot: Vec<_> =
        ours.iter().filter(|stack| has(stack, "down.<locals>.<genexpr>") > 0).collect();
    let whole =
        hot.iter().filter(|stack| has(stack, "py::down:") == 81 && has(stack, "py::entry") == 1);
    assert!(hot.len() >= 10 && whole.count() * 100 >= hot.len() * 95, "{hot:?}");

    let original = "profile/original/perf.data";
    let unconverted = scratch.inject_as(original, "copies", &["--pack", "--elf-dir", "elves"]);
    assert_agreement(&whole_stacks(perf(), &unconverted.output), &ours, |name| name != UNKNOWN);

    // Whether a copy reaches the environment is chance, so their absence is checked too.
    let attributes = perf().run("evlist", &scratch.path("profile/perf.data"), &["-v"]);
    assert!(attributes.contains("CALLCHAIN") && !attributes.contains("STACK_USER"), "{attributes}");
    let told =
        scratch.run(&["bundle", "--jit-only", "profile/perf.data", "shared"]).success().stderr;
    assert!(!told.contains("bundle-stacks"), "{told}");
    for file in scratch.files().iter().filter(|file| file.starts_with("shared/")) {
        assert!(!holds(&scratch.read(file), SECRET), "{file}");
    }
    let told =
        scratch.run(&["bundle", "--jit-only", "--strict", "copies", "risky"]).success().stderr;
    assert!(told.contains("bundle-stacks"), "{told}");
}

#[test]
fn stacks_that_are_cut_get_a_warning_that_names_the_setting() {
    let scratch = Scratch::new();
    build_unwound(&scratch, &["-O0"]);
    let limit = fs::read_to_string("/proc/sys/kernel/perf_event_max_stack").unwrap();
    let past_limit = (limit.trim().parse::<u32>().unwrap() + 1).to_string();
    let cases = [
        ("fp", "20", None),
        ("fp", &past_limit, Some("kernel.perf_event_max_stack")),
        ("fp,8", "20", Some("--call-graph fp,")),
        ("dwarf,16384", "5", None),
        ("dwarf,16384", "20", Some("--call-graph dwarf,65528")),
        ("dwarf,65528", "70", Some("--call-graph fp")),
    ];
    for (mode, depth, setting) in cases {
        let mut command = record(&scratch, &["--call-graph", mode]);
        let told = Run::of(command.args(["./unwound", depth])).success().stderr;
        let warning = told.lines().find(|line| line.contains("[stacks-cut]"));
        assert_eq!(warning.is_some(), setting.is_some(), "{mode} {depth}: {told}");
        assert!(warning.unwrap_or("").contains(setting.unwrap_or("")), "{mode} {depth}: {told}");
    }
}
