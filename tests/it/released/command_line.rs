//! Flags, exit statuses and the names of the files that are written.

use super::*;

#[track_caller]
fn assert_status(scratch: &Scratch, line: &str, status: i32) -> Run {
    scratch.run(&line.split_whitespace().collect::<Vec<_>>()).exits(status)
}

#[test]
fn every_flag_is_accepted() {
    let scratch = workload();
    for line in [
        "",
        "-i perf.data -o out -f -j -v -v",
        "-q",
        "--input perf.data --output out --force --jit --verbose",
        "--quiet --jit-dir . --jit-dir . --elf-dir elves --only-sampled --pack --json report",
        "--buildid-dir cache",
        "--buildid-cache",
        "-o overridden -o out",
        "-h",
        "--help",
        "-V",
        "--version",
        "inspect perf.data -f --json",
        "inspect --json perf.data",
        "inspect perf.data --force --jit-dir . --jit-dir . --json report",
        "inspect --records jit-5000000.dump",
        "bundle out first -q --buildid-dir cache --json report --strict",
        "bundle out second --quiet",
        "bundle out third -v --verbose",
        "man",
        "completions bash",
        "completions elvish",
        "completions fish",
        "completions powershell",
        "completions zsh",
        "--by-function --source-maps",
        "bundle out fourth --name run.data --jit-only --sources --source-dir . --source-dir .",
    ] {
        assert_status(&scratch, line, 0);
    }
}

#[test]
fn statuses_tell_failure_bad_usage_and_faults_apart() {
    let scratch = workload();
    assert_status(&scratch, "-i absent", 1);
    assert_status(&scratch, "inspect absent", 1);
    assert_status(&scratch, "bundle absent profile", 1);
    assert_status(&scratch, "--no-such-flag", 2);
    assert_status(&scratch, "--strict", 3);
    assert_status(&scratch, "inspect --strict perf.data", 3);
    assert_status(&scratch, "inspect --strict jit-5000000.dump", 3);
    scratch.elves().iter().for_each(|elf| std::fs::remove_file(elf).unwrap());
    assert_status(&scratch, "bundle --strict perf.data.jitted profile", 3);
}

#[cfg(target_os = "linux")]
#[test]
fn capture_keeps_its_flags_and_statuses() {
    let scratch = workload();
    assert_status(&scratch, "capture -q --jit-dir . true", 0);
    assert_status(&scratch, "capture --quiet -- true", 0);
    assert_status(&scratch, "capture -v --verbose -- true", 0);
    scratch.run(&["capture", "--", "sh", "-c", "exit 42"]).exits(42);
    assert_status(&scratch, "capture ./perf.data", 126);
    assert_status(&scratch, "capture ./absent", 127);
    // No process has this PID. An unknown flag would give 2.
    assert_status(&scratch, &format!("capture -p {PID}"), 1);
    assert_status(&scratch, &format!("capture --pid {PID}"), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn flamegraph_and_jvm_agent_keep_their_flags_and_statuses() {
    let perf = format!("--perf {}", perf().path.display());
    let scratch = workload();
    scratch.inject(&[]);
    for flags in ["-o graph.svg -q", "--base perf.data.jitted --jit-only --folded --symfs /"] {
        assert_status(&scratch, &format!("flamegraph {perf} {flags} perf.data.jitted"), 0);
    }
    assert_status(&scratch, &format!("flamegraph {perf} --event absent perf.data.jitted"), 1);
    assert_status(&scratch, "flamegraph absent", 1);
    assert_status(&scratch, "jvm-agent agent.so", 0);
    assert_status(&scratch, "jvm-agent perf.data", 1);
}

#[test]
fn record_keeps_its_flags_statuses_and_folder() {
    let perf = recorder().path;
    let scratch = Scratch::new();
    scratch.write("agent.so", "");
    let record = |line: &str, status| {
        let start = ["record", "--perf", perf.to_str().unwrap(), "--perf-args", "-e cpu-clock:u"];
        scratch.run(&[&start[..], &Vec::from_iter(line.split_whitespace())].concat()).exits(status)
    };
    record("true", 0);
    record("-o switched --switch python true", 0);
    record("--call-graph none --no-jvm-agent --all-functions --pack -q -- true", 0);
    record("-o first --jvm-agent agent.so --only-sampled --by-function --source-maps -v true", 0);
    record(
        "--output second --jit-dir . --elf-dir elves --buildid-dir cache --json json -f true",
        0,
    );
    let runtimes = ["node", "deno", "bun", "java", ".net", "julia", "erlang", "python"];
    let unswitched = runtimes.map(|name| format!("--no-switch {name} ")).concat();
    record(&format!("{unswitched} --buildid-cache --strict true"), 3);
    record("-o first true", 1);
    record("", 2);
    record("./agent.so", 126);
    record("./absent", 127);
    for name in ["profile/perf.data", "profile/original/perf.data", "profile-2/perf.data"] {
        assert!(scratch.path(name).is_file(), "{name} is not among {:?}", scratch.files());
    }
}

#[test]
fn a_bundles_runs_and_sources_keep_their_places() {
    let scratch = workload();
    scratch.write("hot.js", "spin()\n");
    assert_status(&scratch, "", 0);
    assert_status(&scratch, "bundle --sources --name run.data perf.data.jitted profile", 0);
    for name in ["profile/run.data", "profile/run.data.src/hot.js"] {
        assert!(scratch.path(name).is_file(), "{name} is not among {:?}", scratch.files());
    }
}

#[test]
fn files_keep_their_names() {
    let scratch = workload();
    assert_status(&scratch, "", 0);
    assert_status(&scratch, "bundle perf.data.jitted profile", 0);
    let bundled = format!("profile{}/jitted-5000000-0.so", scratch.dir().display());
    for name in ["perf.data.jitted", "jitted-5000000-0.so", "jitted-5000000-1.so"] {
        assert!(scratch.path(name).is_file(), "{name} is not among {:?}", scratch.files());
    }
    assert!(scratch.path("profile/perf.data").is_file() && scratch.path(bundled).is_file());

    let scratch = workload();
    assert_status(&scratch, "--pack", 0);
    assert!(!scratch.elves().is_empty());
    for pack in scratch.elves() {
        let name = pack.file_stem().unwrap().to_str().unwrap();
        let hash = name.strip_prefix("jitted-5000000-pack-").expect(name);
        assert!(hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()), "{name}");
    }
}
