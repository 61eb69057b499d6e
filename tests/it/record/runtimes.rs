//! Each runtime gives names with no switch from the user.

use std::os::unix::process::CommandExt;

use super::*;

const JSON: [&str; 2] = ["--json", "profile/verdict.json"];

const SPIN: &str =
    "function spin() { let x = 1; for (let i = 1; i < 5e7; i++) x = x * 3 % i; } spin()";

const CLASS: &str = "\
public class Workload {
    static int churn(int rounds, int x) {
        for (int i = 1; i < rounds; i++) x = x * 33 + (x & 0x7fff) % i;
        return x & 0xffff;
    }
    public static void main(String[] args) {
        for (int i = 0, x = 1; i < 3000; i++) x = churn(50000, x);
    }
}
";

#[test]
fn node_behind_a_shell_has_names_lines_and_interpreted_callers() {
    need(&["node"]);
    let scratch = Scratch::new();
    let script = copy_program(&scratch, "hot.js");
    fs::create_dir(scratch.path("elsewhere")).unwrap();
    let command = ["--strict", "--", "sh", "-c", "cd elsewhere && node ../hot.js; true"];
    let run = Run::of(record(&scratch).args(JSON).args(command)).success();
    assert_eq!(run.stderr, "");
    assert_tidy(&scratch, &["hot.js"]);

    let data = scratch.path("profile/perf.data");
    for perf in perfs() {
        assert!(samples_in(perf, &data, "hotLoop").0 >= 20, "{perf:?}");
        // The top level of the script runs once, and so is never compiled.
        let (below_top_level, _) = samples_in(perf, &data, &format!("~ {}:1", script.display()));
        assert!(below_top_level >= 200, "{below_top_level} with {perf:?}");
    }
    let json = verdict(&scratch);
    assert!(json["samples"]["jit_with_line"].as_u64().unwrap() >= 200, "{json}");
    let written = scratch.elves().len() as u64;
    assert!(written * 4 < json["functions"].as_u64().unwrap(), "{written} ELF files");

    let again = scratch.inject_as("profile/original/perf.data", "again", &["--pack", "--strict"]);
    assert_eq!(again.json["samples"], json["samples"]);
}

#[test]
fn every_perf_can_record_and_takes_further_arguments() {
    recorder();
    need(&["node"]);
    for perf in perfs() {
        let scratch = Scratch::new();
        let flags = ["--perf-args", "-e task-clock:u", "--pack", "--", "node", "-e", SPIN];
        Run::of(record_with(&scratch, &perf.path).args(JSON).args(flags)).success();
        assert_tidy(&scratch, &[]);
        let data = scratch.path("profile/perf.data");
        assert!(perf.run("evlist", &data, &[]).contains("task-clock"));
        assert!(samples_in(perf, &data, "spin").0 >= 50, "{perf:?}");
        assert!(scratch.elves().iter().all(|elf| elf.to_str().unwrap().contains("-pack-")));
    }
}

#[test]
fn a_user_who_is_not_root_gets_stacks_with_perfs_own_event() {
    const NOBODY: u32 = 65534;
    let perf = recorder();
    let node = tool("node");
    let scratch = Scratch::new();
    // The checkout may lie where that user cannot go.
    let binary = scratch.write("../jitinject", fs::read(env!("CARGO_BIN_EXE_jitinject")).unwrap());
    let everything = || fs::Permissions::from_mode(0o777);
    for path in [&binary, scratch.dir(), scratch.dir().parent().unwrap()] {
        fs::set_permissions(path, everything()).unwrap();
    }
    let unprivileged = |program: &Path| {
        let mut command = scratch.program(program);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    let mut trial = unprivileged(&perf.path);
    trial.args(["record", "-N", "--no-bpf-event", "-o", "/dev/null"]).arg(&node).arg("--version");
    if !trial.output().is_ok_and(|run| run.status.success()) {
        skip("only root can run perf and node here");
    }
    let mut command = unprivileged(&binary);
    command.args(["record", "--perf"]).arg(&perf.path).args(JSON).arg(node).args(["-e", SPIN]);
    Run::of(&mut command).success();
    assert_tidy(&scratch, &[]);
    let stacks = perf.stacks(&scratch.path("profile/perf.data"));
    let is_called = |stack: &&Printed| stack.frames.len() > 3 && stack.frames[0].contains("spin");
    assert!(stacks.iter().filter(is_called).count() >= 50);
}

#[test]
fn node_in_a_folder_that_it_cannot_write_to_runs_unharmed() {
    need(&["node"]);
    let scratch = Scratch::new();
    let mut command = record(&scratch);
    // Not even root can make a file there.
    command.current_dir("/proc").arg("-o").arg(scratch.path("profile"));
    let run = Run::of(command.args(["--", "node", "-p", &format!("{SPIN}, 42")])).success();
    assert_eq!(run.stdout, "42\n");
    assert!(run.stderr.contains("a folder that it can write to"), "{}", run.stderr);
}

fn record_java(flags: &[&str], java_flags: &[&str]) -> (Scratch, Run) {
    need(&["javac", "java"]);
    let scratch = Scratch::new();
    scratch.write("Workload.java", CLASS);
    output_of(scratch.program("javac").args(["-g", "Workload.java"]));
    let mut command = record(&scratch);
    command.args(JSON).args(flags).args(["--", "java"]).args(java_flags).arg("Workload");
    let run = Run::of(&mut command).success();
    assert_tidy(&scratch, &["Workload.class", "Workload.java"]);
    assert!(!scratch.path("profile/original/.debug").exists());
    for perf in perfs() {
        let (in_workload, _) = samples_in(perf, &scratch.path("profile/perf.data"), "Workload");
        assert!(in_workload >= 200, "{in_workload} with {perf:?}");
    }
    (scratch, run)
}

#[test]
fn the_jvm_with_the_agent_has_lines() {
    let folder = Scratch::new();
    let agent = folder.write("with a space/libperf-jvmti.so", fs::read(jvm_agent()).unwrap());
    let (scratch, run) = record_java(&["--jvm-agent", agent.to_str().unwrap()], &[]);
    assert!(!run.stderr.contains("record-limited"), "{}", run.stderr);
    assert!(verdict(&scratch)["samples"]["jit_with_line"].as_u64().unwrap() >= 200);
}

#[test]
fn the_jvm_without_the_agent_has_names_and_is_told_what_it_lacks() {
    let (scratch, run) = record_java(&["--no-jvm-agent", "--strict"], &[]);
    assert_eq!(verdict(&scratch)["sources"][0]["kind"], "perf-map");
    assert!(run.stderr.contains("no lines, no instructions"), "{}", run.stderr);
}

#[test]
fn an_agent_that_the_user_gives_the_jvm_is_not_loaded_again() {
    let agent = jvm_agent().display().to_string();
    let (_, run) = record_java(&["--jvm-agent", &agent], &[&format!("-agentpath:{agent}")]);
    assert_eq!(run.stderr.matches("jitdump in").count(), 1, "{}", run.stderr);
}

fn python() -> PathBuf {
    // A version manager can put a name on PATH that does not run.
    let runs = |python: &PathBuf| {
        Scratch::new().program(python).arg("-V").output().is_ok_and(|run| run.status.success())
    };
    let usual = [checkout("target/python/bin/python3.13"), "python3.13".into()];
    usual.into_iter().find(runs).unwrap_or_else(|| skip("python3.13 is not installed"))
}

#[test]
fn cpython_behind_a_script_has_its_callers() {
    let scratch = Scratch::new();
    copy_program(&scratch, "hot.py");
    write_script(&scratch, "test", &format!("'{}' -B hot.py", python().display()));
    let run = Run::of(record(&scratch).args(JSON).args(["--", "./test"])).success();
    assert!(!run.stderr.contains("record-limited"), "{}", run.stderr);
    assert_tidy(&scratch, &["hot.py", "test"]);
    for perf in perfs() {
        let (below_drive, all) = samples_in(perf, &scratch.path("profile/perf.data"), "py::drive");
        assert!(below_drive * 2 > all, "{below_drive} of {all} with {perf:?}");
    }
}

#[test]
fn cpython_that_could_not_be_foreseen_is_told_of_dwarf() {
    let scratch = Scratch::new();
    let command = ["--", "sh", "-c", "$HIDDEN -c 'sum(range(20_000_000))'"];
    let run = Run::of(record(&scratch).env("HIDDEN", python()).args(command)).success();
    assert!(run.stderr.contains("add --call-graph dwarf"), "{}", run.stderr);
}

#[test]
fn cpython_that_writes_only_a_map_is_told_what_its_stacks_lack() {
    let scratch = Scratch::new();
    copy_program(&scratch, "hot.py");
    // That is all that 3.12 can do.
    let mut command = record(&scratch);
    command.env("PYTHON_PERF_JIT_SUPPORT", "0").args(JSON).arg(python()).args(["-B", "hot.py"]);
    let run = Run::of(&mut command).success();
    assert_eq!(verdict(&scratch)["sources"][0]["kind"], "perf-map");
    assert!(run.stderr.contains("at most the innermost"), "{}", run.stderr);
}
