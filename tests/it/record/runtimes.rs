//! Node gives names with no switch from the user, or the true cause is told.

use std::os::unix::process::CommandExt;

use super::*;

#[test]
fn node_behind_a_shell_has_names_lines_and_interpreted_callers() {
    need(&["node"]);
    let scratch = Scratch::new();
    let script = copy_program(&scratch, "hot.js");
    fs::create_dir(scratch.path("elsewhere")).unwrap();
    let script_line = "cd elsewhere && NODE_OPTIONS=--no-warnings node ../hot.js; true";
    let command = ["--strict", "--", "sh", "-c", script_line];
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
    let json = report(&scratch);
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
        let flags = ["--perf-args", "-e task-clock:u -k mono", "--pack", "--", "node", "-e", SPIN];
        Run::of(record_with(&scratch, &perf.path).args(JSON).args(flags)).success();
        assert_tidy(&scratch, &[]);
        let data = scratch.path("profile/perf.data");
        assert!(perf.run("evlist", &data, &[]).contains("task-clock"));
        assert!(samples_in(perf, &data, "spin").0 >= 30, "{perf:?}");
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
    assert!(stacks.iter().filter(is_called).count() >= 30);
}

#[test]
fn node_in_a_folder_that_it_cannot_write_to_has_names() {
    for node in nodes() {
        let scratch = Scratch::new();
        let mut command = record(&scratch);
        // Not even root can make a file there.
        command.current_dir("/proc").arg("-o").arg(scratch.path("profile")).arg(node);
        let run = Run::of(command.args(["-p", &format!("{SPIN}, 42")])).success();
        assert_eq!(run.stdout, "42\n");
        assert!(samples_in(perf(), &scratch.path("profile/perf.data"), "spin").0 >= 30);
    }
}

/// The files in `original/` whose names end so and that have `text` in them.
fn kept_files_with(scratch: &Scratch, ending: &str, text: &str) -> usize {
    let has_text = |file: &String| String::from_utf8_lossy(&scratch.read(file)).contains(text);
    let files = scratch.files().into_iter().filter(|file| file.starts_with("profile/original/"));
    files.filter(|file| file.ends_with(ending)).filter(has_text).count()
}

#[test]
fn v8s_log_is_kept_for_children_and_workers_that_see_no_flag() {
    for node in nodes() {
        let scratch = Scratch::new();
        scratch.write("leaf.js", "console.log(process.execArgv, process.env.NODE_OPTIONS) // Leaf");
        let script = "new worker_threads.Worker('./leaf.js', { execArgv: [] })
            .on('exit', () => child_process.fork('leaf.js', { execArgv: [] }))";
        let run = Run::of(record(&scratch).arg(node).args(["-e", script])).success();
        assert_eq!(run.stdout, "[] undefined\n".repeat(2));
        assert_eq!(kept_files_with(&scratch, "-v8.log", "// Leaf"), 2);
    }
}

#[test]
fn files_that_the_user_asks_node_for_stay_where_they_are() {
    need(&["node"]);
    let scratch = Scratch::new();
    scratch.write("app.js", SPIN);
    // The last flag is the script's.
    let script = "node --prof app.js; node --perf-prof app.js --prof";
    Run::of(record(&scratch).args(["sh", "-c", script])).success();
    let mut files = scratch.files();
    files.retain(|file| !file.starts_with("profile/"));
    let [_, log, dump] = &files[..] else { panic!("{files:?}") };
    assert!(String::from_utf8_lossy(&scratch.read(log)).contains("\ntick,"));
    assert!(scratch.read(dump) == scratch.read(format!("profile/original/{dump}")));
    assert_eq!(kept_files_with(&scratch, ".dump", "spin"), 2);
}

#[test]
fn dwarf_stacks_bring_unwinding_data_however_they_are_asked_for() {
    need(&["node"]);
    for flags in [["--call-graph", "dwarf,4096"], ["--perf-args", "--call-graph=dwarf,4096"]] {
        let scratch = Scratch::new();
        Run::of(record(&scratch).args(flags).args(["node", "-e", SPIN])).success();
        let stacks = perf().stacks(&scratch.path("profile/perf.data"));
        let is_called = |stack: &&Printed| {
            stack.frames.len() > 3 && stack.frames.iter().take(2).any(|name| name.contains("spin"))
        };
        assert!(stacks.iter().filter(is_called).count() >= 30);
        // perf would unwind through the wrong one, if it also knew of that from before the exec.
        let flags = ["--show-mmap-events", "-G", "-F", "pid"];
        let events = perf().run("script", &scratch.path("profile/original/perf.data"), &flags);
        let is_libc_code = |line: &&str| line.contains(" r-xp ") && line.contains("/libc.so");
        assert_eq!(events.lines().filter(is_libc_code).count(), 1);
    }
}

#[test]
fn a_node_without_names_is_told_the_true_cause() {
    need(&["node"]);
    let mut cases = vec![
        ("env -u LD_PRELOAD node", "environment was replaced"),
        ("node --jitless --no-expose-wasm", "compile nothing"),
    ];
    if rustix::process::geteuid().is_root() {
        cases.push(("setpriv --reuid=65534 node", "another user"));
    }
    for (start, cause) in cases {
        let scratch = Scratch::new();
        let script = format!("cd /; {start} -p '{}, 42'", SPIN.replace("3e7", "3e6"));
        let run = Run::of(record(&scratch).args(["sh", "-c", &script])).success();
        assert_eq!(run.stdout, "42\n");
        let is_ours = |line: &str| line.starts_with("jitinject: ");
        assert!(run.stderr.contains(cause) && run.stderr.lines().all(is_ours), "{}", run.stderr);
    }
}
