//! The command line as a script or a person meets it: statuses, streams, JSON and the manual.

mod advice;
mod descriptors;
mod streams;
mod surprises;

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use crate::support::*;
use serde_json::{Value, json};

/// Four samples: two in a function with lines, one in a function without, one in no JIT code.
fn workload() -> (Recording, Dump) {
    let mut dump = Dump::new(PID);
    dump.lines(at(1), CODE, &[(CODE, 7, "hot.js")]).load(at(1), CODE, "hot", &NOPS);
    dump.load(at(2), CODE + 0x100, "cold", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).file(PID, at(1), 0x40_0000, 0x1000, "/nowhere/runtime");
    for (time, ip) in [(3, CODE), (4, CODE + 8), (5, CODE + 0x100), (6, 0x40_0000)] {
        recording.sample(PID, at(time), ip);
    }
    (recording, dump)
}

fn sound() -> Scratch {
    let (recording, dump) = workload();
    Scratch::with(&recording, &[&dump])
}

fn without_dump() -> Scratch {
    Scratch::with(&workload().0, &[])
}

fn json_in(scratch: &Scratch, name: &str) -> Value {
    serde_json::from_slice(&scratch.read(name)).unwrap()
}

/// jitinject with a terminal for all three streams, or a skip.
fn on_terminal(scratch: &Scratch, arguments: &str) -> Command {
    let mut script = scratch.program(tool("script"));
    script
        .env("BINARY", env!("CARGO_BIN_EXE_jitinject"))
        .env("TERM", "xterm")
        .env("SHELL", "/bin/sh");
    script.args(["-qec", &format!("\"$BINARY\" {arguments}"), "/dev/null"]);
    script
}

fn closed_pipe() -> Stdio {
    io::pipe().unwrap().1.into()
}

#[test]
fn a_clean_run_needs_no_flags_and_prints_nothing() {
    let scratch = sound();
    let run = scratch.run(&[]).success();
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("", ""));
    assert_eq!(PerfData::read(scratch.path("perf.data.jitted")).samples().len(), 4);
    assert_eq!(fs::read_dir(scratch.home()).unwrap().count(), 0, "~/.debug was touched");
}

#[test]
fn the_flags_of_perf_inject_are_accepted() {
    let scratch = sound();
    scratch.run(&[]).success();
    for flags in [
        &["--jit", "--force", "--input=perf.data", "--output", "out"][..],
        &["-jfvv", "-iperf.data", "-o", "x", "-o", "out"],
    ] {
        scratch.run(flags).success();
        assert_eq!(scratch.read("out"), scratch.read("perf.data.jitted"));
        fs::remove_file(scratch.path("out")).unwrap();
    }
}

#[test]
fn bad_usage_gives_2_and_writes_nothing() {
    let scratch = sound();
    let before = scratch.files();
    for arguments in [
        &["--no-such-flag"][..],
        &["perf.data"],
        &["-o"],
        &["-o", "-", "--json", "-"],
        &["-i", "-", "--json", "-"],
        &["-o", "-", "--json", "/dev/stdout"],
        &["--buildid-cache", "--buildid-dir", "cache"],
        &["inspect"],
        &["inspect", "--json"],
        &["bundle", "perf.data"],
        &["capture"],
        &["capture", "-p", "0"],
        &["capture", "-p", "1", "--", "true"],
    ] {
        let run = scratch.run(arguments).exits(2);
        assert!(run.stdout.is_empty() && run.stderr.contains("error"), "{run:?}");
    }
    assert_eq!(scratch.files(), before);
}

#[test]
fn a_file_without_its_flag_gets_a_hint() {
    for arguments in [&["perf.data"][..], &["-i", "perf.data", "out"]] {
        assert!(sound().run(arguments).exits(2).stderr.contains("give the recording with -i"));
    }
    assert!(sound().run(&["inspcet"]).exits(2).stderr.contains("'inspect'"));
}

#[test]
fn json_holds_the_verdict() {
    let scratch = sound();
    let report = scratch.run(&["--json", "-"]).success().json();
    for (pointer, expected) in [
        ("/version", json!(1)),
        ("/functions", json!(2)),
        ("/elf_files", json!(scratch.elves().len())),
        ("/samples/total", json!(4)),
        ("/samples/jit_named", json!(3)),
        ("/samples/jit_with_line", json!(2)),
        ("/samples/jit_unnamed", json!(0)),
        ("/sources/0/kind", json!("jitdump")),
        ("/sources/0/pid", json!(PID)),
        ("/sources/0/counts/functions", json!(2)),
        ("/sources/0/repairs", json!([])),
        ("/warnings", json!([])),
    ] {
        assert_eq!(report.pointer(pointer), Some(&expected), "{pointer} in {report}");
    }
    assert!(report.get("error").is_none());
}

#[test]
fn a_failure_gives_1_and_an_error_in_the_json() {
    let scratch = Scratch::new();
    scratch.write("perf.data", b"\x1f\x8b not a recording");
    for arguments in [&[][..], &["-q"], &["inspect", "perf.data"], &["bundle", "perf.data", "out"]]
    {
        scratch.write("report.json", "{}");
        let run =
            Run::of(scratch.command().args(arguments).args(["--json", "report.json"])).exits(1);
        let report = json_in(&scratch, "report.json");
        assert_eq!(
            (&report["version"], &report["error"]["code"]),
            (&json!(1), &json!("wrong-format"))
        );
        assert_eq!(
            run.stderr,
            format!("jitinject: error: {}\n", report["error"]["message"].as_str().unwrap())
        );
        assert_eq!(scratch.files(), ["perf.data", "report.json"]);
    }
}

#[test]
fn json_never_replaces_an_input_or_poses_as_the_output() {
    let scratch = sound();
    let dump = workload().1.file_name();
    symlink("perf.data", scratch.path("link")).unwrap();
    scratch.write("broken.data", "not a recording");
    let contents =
        || scratch.files().into_iter().map(|file| (scratch.read(&file), file)).collect::<Vec<_>>();
    let before = contents();
    for json in [
        "perf.data",
        "link",
        &dump,
        "perf.data.jitted",
        "./perf.data.jitted",
        ".",
        "absent/report.json",
    ] {
        scratch.run(&["--json", json]).exits(1);
        scratch.run(&["-i", "broken.data", "-o", "perf.data.jitted", "--json", json]).exits(1);
    }
    scratch.run(&["-i", "broken.data", "--json", "broken.data"]).exits(1);
    scratch.run(&["inspect", "--json", &dump, "perf.data"]).exits(1);
    assert!(contents() == before, "{:?}", scratch.files());
}

#[test]
fn json_is_no_more_readable_than_the_recording() {
    let scratch = sound();
    fs::set_permissions(scratch.path("perf.data"), fs::Permissions::from_mode(0o600)).unwrap();
    scratch.run(&["--json", "report.json"]).success();
    assert_eq!(fs::metadata(scratch.path("report.json")).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn strict_gives_3_with_the_output_written() {
    sound().run(&["--strict"]).success();
    let no_jit =
        Scratch::with(Recording::new().exec(PID, at(0), "sleep").sample(PID, at(1), 0x1000), &[]);
    for (scratch, code) in [(without_dump(), "dump-missing"), (no_jit, "no-jit-code")] {
        let run = scratch.run(&["--strict"]).exits(3);
        assert!(run.stderr.contains(&format!("jitinject: warning[{code}]: ")), "{}", run.stderr);
        assert!(scratch.path("perf.data.jitted").exists());
        scratch.run(&[]).success();
        assert_eq!(scratch.run(&["--strict", "-q"]).exits(3).stderr, "");
    }
}

#[test]
fn a_sample_in_an_unreported_stub_does_not_trip_strict() {
    let (mut recording, dump) = workload();
    recording.sample(PID, at(9), CODE + 0x8000);
    let injected = Scratch::with(&recording, &[&dump]).inject(&["--strict"]);
    assert_eq!(injected.json["samples"]["unnamed"]["never_reported"], 1);
}

#[test]
fn verbose_gives_sources_repairs_phases_and_the_summary() {
    let (recording, mut dump) = workload();
    dump.load(at(7), CODE + 0x200, "", &NOPS);
    let injected = Scratch::with(&recording, &[&dump]).inject(&["-v"]);
    let repair = injected.json["sources"][0]["repairs"][0]["code"].as_str().unwrap();
    for expected in [
        &dump.file_name(),
        &format!("repair[{repair}]"),
        "3 fell in JIT code: 3 got a name, 2 also a line",
    ] {
        assert!(injected.stderr.contains(expected), "{expected} in {}", injected.stderr);
    }
    assert!(injected.stderr.matches(" ms  ").count() >= 3, "{}", injected.stderr);
}

#[test]
fn a_terminal_gets_a_summary_but_no_recording() {
    let scratch = without_dump();
    let mut plain = on_terminal(&scratch, "");
    let screen = Run::of(&mut plain).success().stdout;
    for expected in
        ["3 got none: the process has no dump or map", "perf report -i perf.data.jitted"]
    {
        assert!(screen.contains(expected), "{screen}");
    }
    assert!(!screen.contains("--pack"), "{screen}");
    assert_eq!(Run::of(&mut on_terminal(&scratch, "-q")).success().stdout, "");
    Run::of(&mut on_terminal(&scratch, "-o -")).exits(2);
}

#[test]
fn very_many_files_bring_a_hint_at_the_modes() {
    let (recording, mut dump) = workload();
    for number in 0..5_000 {
        dump.load(at(7), CODE + 0x1000 + number * 64, "filler", &NOPS);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    assert!(scratch.inject(&["-v"]).stderr.contains("add --only-sampled, --pack or both"));
    assert!(!scratch.inject(&["-v", "--pack"]).stderr.contains("--only-sampled"));
}

#[test]
fn a_run_that_waits_shows_a_bar_on_a_terminal() {
    let scratch = sound();
    let mkfifo = tool("mkfifo");
    let mut script = on_terminal(&scratch, "-i slow");
    output_of(scratch.program(mkfifo).arg("slow"));
    let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut screen = io::BufReader::new(script.stdout.take().unwrap());
    // The input is held back until the bar is seen, however long that takes.
    assert!(screen.by_ref().bytes().any(|byte| byte.unwrap() == b'%'));
    fs::write(scratch.path("slow"), scratch.read("perf.data")).unwrap();
    let rest = io::read_to_string(screen).unwrap();
    assert!(script.wait().unwrap().success(), "{rest}");
    assert!(!rest.split_once("Read 2 functions").unwrap().1.contains(']'), "{rest}");
}

#[test]
fn closed_and_full_streams_cause_no_panic() {
    let scratch = without_dump();
    let status = |arguments: &[&str], stdout: Stdio| {
        scratch
            .command()
            .args(arguments)
            .stdout(stdout)
            .stderr(closed_pipe())
            .status()
            .unwrap()
            .code()
    };
    for (arguments, expected) in [
        (&["-v"][..], 0),
        (&["--help"], 0),
        (&["man"], 0),
        (&["completions", "bash"], 0),
        (&["inspect", "--strict", "perf.data"], 3),
        (&["--json", "-"], 1),
        (&["-o", "-"], 1),
        (&["-i", "absent"], 1),
        (&["--no-such-flag"], 2),
    ] {
        assert_eq!(status(arguments, closed_pipe()), Some(expected), "{arguments:?}");
    }
    if let Ok(full) = File::options().write(true).open("/dev/full") {
        assert_eq!(status(&["inspect", "perf.data"], full.into()), Some(1));
    }
}

#[test]
fn control_characters_in_paths_reach_neither_the_terminal_nor_the_json() {
    let scratch = Scratch::new();
    let (recording, dump) = workload();
    let (folder, input) = ("a\x1b[2J\u{9b}\x7f", "a\x1b[2J\u{9b}\x7f/perf.data");
    scratch.write(input, recording.bytes());
    scratch.write(format!("{folder}/{}", dump.file_name()), dump.bytes());
    let found = scratch.run(&["-v", "-i", input, "--json", "-"]).success();
    assert!(found.json()["sources"][0]["path"].as_str().unwrap().contains(folder));
    let failed = scratch.run(&["-i", folder, "--json", "-"]).exits(1);
    let misused = scratch.run(&[folder]).exits(2);
    for text in [found, failed, misused].iter().flat_map(|run| [&run.stdout, &run.stderr]) {
        assert!(
            !text.contains(|character: char| character.is_control() && character != '\n'),
            "{text:?}"
        );
    }
}

#[test]
fn inspect_takes_json_with_or_without_a_file() {
    let scratch = sound();
    let dump = workload().1.file_name();
    let printed = scratch.run(&["inspect", &dump, "--json"]).success().json();
    assert_eq!(printed["version"], 1);
    assert_eq!(scratch.run(&["inspect", "--json", &dump]).success().json(), printed);
    assert_eq!(scratch.run(&["inspect", "--json", "-", &dump]).success().json(), printed);
    assert_eq!(scratch.run(&["inspect", "--json", "out.json", &dump]).success().stdout, "");
    assert_eq!(json_in(&scratch, "out.json"), printed);
}

#[test]
fn inspect_calls_the_wall_clock_realtime() {
    const IN_2023: u64 = 1_700_000_000_000_000_000;
    let scratch = Scratch::new();
    for (time, clock) in [(IN_2023, "realtime"), (at(1), "monotonic")] {
        let mut dump = Dump { time, ..Dump::new(PID) };
        scratch.write("jit.dump", dump.load(time, CODE, "hot", &NOPS).bytes());
        assert_eq!(
            scratch.run(&["inspect", "--json", "jit.dump"]).success().json()["clock"],
            clock
        );
    }
}

#[test]
fn capture_ends_as_its_command_does() {
    if cfg!(not(target_os = "linux")) {
        skip("capture needs Linux");
    }
    let scratch = Scratch::new();
    let run =
        scratch.run(&["capture", "sh", "-c", "echo out $0; echo err >&2; exit 42", "-q"]).exits(42);
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("out -q\n", "err\n"));
    assert_eq!(
        scratch.run(&["capture", "--", "sh", "-c", "kill -TERM $$"]).status.signal(),
        Some(15)
    );
    scratch.write("not-executable", "");
    for (program, status) in
        [("./not-executable", 126), ("./absent", 127), ("jitinject-has-no-such-program", 127)]
    {
        assert!(scratch.run(&["capture", "--", program]).exits(status).stderr.contains(program));
    }
}

/// Every long flag in the help of the command and its subcommands.
fn flags() -> Vec<String> {
    let scratch = Scratch::new();
    let mut flags = Vec::new();
    for subcommand in [None, Some("record"), Some("inspect"), Some("bundle"), Some("capture")] {
        let help = Run::of(scratch.command().args(subcommand).arg("--help")).success().stdout;
        let (options, _) = help.split_once("Options:").unwrap().1.split_once("Examples:").unwrap();
        let options =
            options.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let names =
            options.flat_map(|line| line.split([' ', '.']).find(|word| word.starts_with("--")));
        flags.extend(names.map(str::to_owned));
    }
    assert!(
        flags.iter().any(|flag| flag == "--records") && flags.iter().any(|flag| flag == "--pack")
    );
    flags
}

#[test]
fn the_man_page_completions_and_reference_have_every_flag() {
    let scratch = Scratch::new();
    let printed = |arguments| scratch.run(arguments).success().stdout;
    let texts = [
        ("man", printed(&["man"]).replace("\\-", "-")),
        ("bash", printed(&["completions", "bash"])),
        ("zsh", printed(&["completions", "zsh"])),
        ("fish", printed(&["completions", "fish"]).replace(" -l ", " --")),
        ("reference", fs::read_to_string(checkout("docs/reference.md")).unwrap()),
    ];
    for flag in flags() {
        texts.iter().for_each(|(name, text)| assert!(text.contains(&flag), "{name} lacks {flag}"));
    }
}

#[test]
fn groff_and_bash_accept_the_man_page_and_completions() {
    need(&["groff", "bash"]);
    let scratch = Scratch::new();
    scratch.write("page", scratch.run(&["man"]).success().stdout);
    let page = Run::of(scratch.program("groff").args(["-man", "-ww", "-Tascii", "-P-cbu", "page"]))
        .success();
    assert!(
        page.stderr.is_empty() && page.stdout.contains("perf report -i perf.data.jitted"),
        "{page:?}"
    );
    scratch.write("script", scratch.run(&["completions", "bash"]).success().stdout);
    let complete = ". ./script; COMP_WORDS=(jitinject --only); COMP_CWORD=1; _jitinject jitinject --only jitinject; echo ${COMPREPLY[@]}";
    assert_eq!(output_of(scratch.program("bash").args(["-c", complete])), "--only-sampled\n");
}
