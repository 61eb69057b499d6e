//! Our own agent, as `jitinject jvm-agent` gives it.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::*;

const SOURCES: [&str; 2] = ["shop/Till.java", "util/Mixer.java"];
const TOTAL: &str = "Lshop/Till;total(J)J";

fn source(file: &str) -> std::path::PathBuf {
    checkout("tests/programs/agent").join(file)
}

/// `FILE:LINE` of the comment `mark`.
fn place_of(mark: &str) -> String {
    let find = |file: &str| {
        let text = fs::read_to_string(source(file)).unwrap();
        let index = text.lines().position(|line| line.ends_with(&format!("// {mark}")))?;
        Some(format!("{file}:{}", index + 1))
    };
    SOURCES.into_iter().find_map(find).unwrap()
}

/// A folder with `agent.so` and the classes of `sources`.
fn prepare(sources: &[&str]) -> Scratch {
    need(&["javac", "java"]);
    let scratch = Scratch::new();
    scratch.run(&["jvm-agent", "agent.so"]).success();
    output_of(javac(&scratch).args(["-d", "."]).args(sources.iter().map(|file| source(file))));
    scratch
}

fn javac(scratch: &Scratch) -> Command {
    let mut javac = scratch.program("javac");
    javac.arg("-J-XX:TieredStopAtLevel=1");
    javac
}

fn agent_flag(scratch: &Scratch) -> String {
    format!("-agentpath:{}=dumps", scratch.path("agent.so").display())
}

fn only_dump(scratch: &Scratch) -> String {
    let mut dumps = scratch.files();
    dumps.retain(|file| file.ends_with(".dump"));
    assert_eq!(dumps.len(), 1, "{dumps:?}");
    dumps.remove(0)
}

fn inspect(scratch: &Scratch, dump: &str) -> Value {
    scratch.run(&["inspect", "--records", dump, "--json"]).success().json()
}

/// The line record of each load with this name.
fn tables_of<'a>(inspection: &'a Value, name: &str) -> Vec<&'a Value> {
    let records = inspection["records"].as_array().unwrap();
    records.windows(2).filter(|pair| pair[1]["name"] == name).map(|pair| &pair[0]).collect()
}

fn lines_of(table: &Value) -> BTreeSet<u64> {
    let rows = table["rows"].as_array().unwrap();
    rows.iter().map(|row| row["line"].as_u64().unwrap()).filter(|&line| line > 0).collect()
}

/// Whether a line record has `price`, `mix` and `stir` inside each other, at their calls' lines.
fn has_whole_chain(table: &Value) -> bool {
    let chain = [
        ("Lshop/Till;price(J)J", "total calls price"),
        ("Lutil/Mixer;mix(J)J", "price calls mix"),
        ("Lutil/Mixer;stir(J)J", "mix calls stir"),
    ];
    let Some(calls) = table["calls"].as_array() else { return false };
    let frame = chain.into_iter().try_fold(0, |parent, (name, mark)| {
        let is_it = |call: &Value| {
            call["name"] == name
                && call["parent"] == parent
                && place_of(mark).ends_with(&format!(":{}", call["line"]))
        };
        Some(calls.iter().position(is_it)? + 1)
    });
    frame.is_some()
}

/// A JVM that has compiled `total`, and waits until it is dropped or killed.
fn start_waiting(scratch: &Scratch, flags: &[&str]) -> Child {
    let mut java = scratch.program("java");
    java.args(flags).args(["-Xbatch", "shop.Till", "3000", "wait"]);
    let mut java = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(java.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n");
    java
}

#[test]
fn stacks_are_whole_with_every_call_s_line_and_perf_inject_reads_the_dump() {
    let (recorder, newest) = (recorder(), Perf::newest());
    let scratch = prepare(&SOURCES);
    let agent = agent_flag(&scratch);
    let mut record = recorder.record_command(&scratch);
    // A fork that gets its parent's arguments has the agent twice.
    record.args(["-q", "-k", "mono", "-g"]).arg(tool("java"));
    record.args([&agent, &agent, "-XX:+PreserveFramePointer"]);
    let run = Run::of(record.args(["-Xbatch", "shop.Till", "50000"])).success();
    assert_eq!(run.stdout + &run.stderr, "");
    scratch.run(&["inspect", "--strict", &only_dump(&scratch)]).success();

    let injected = scratch.inject(&["--only-sampled", "--strict"]);
    // The JVM's own debug data is slow to read.
    let elves: Vec<_> = scratch.elves().iter().map(|elf| elf.display().to_string()).collect();
    let filter = format!("--dsos={}", elves.join(","));
    let fields = "-Ftid,ip,sym,srcline";
    let args = ["--inline", "--max-stack=1", "--full-source-path", &filter, fields];
    let text = newest.run("script", &injected.output, &args);
    let frames = [
        ("stir", "util/Mixer.java:".to_owned()),
        ("mix", place_of("mix calls stir")),
        ("price", place_of("price calls mix")),
        ("total", place_of("total calls price")),
    ];
    let is_whole = |sample: &&&str| {
        let rows: Vec<_> = sample.trim().lines().skip(1).collect();
        let mut pairs = rows.chunks(2).zip(&frames);
        rows.len() >= 8
            && pairs.all(|(rows, (name, place))| rows[0].contains(name) && rows[1].contains(place))
    };
    let in_total: Vec<_> = text.split("\n\n").filter(|sample| sample.contains("total")).collect();
    let whole = in_total.iter().filter(is_whole).count();
    assert!(
        whole >= 50 && whole * 2 > in_total.len(),
        "{whole} of {}: {text:.3000}",
        in_total.len()
    );

    let mut inject = newest.command(&scratch);
    inject.args(["inject", "--jit", "-i", "perf.data", "-o", "by-perf.data"]);
    assert_eq!(Run::of(&mut inject).success().stderr, "");
    let names = newest.names(&scratch.path("by-perf.data"));
    assert!(names.iter().filter(|name| *name == TOTAL).count() >= whole / 2, "{names:?}");
}

#[test]
fn a_redefined_or_reloaded_class_has_its_own_lines() {
    need(&["jar"]);
    let scratch = prepare(&["Reloader.java"]);
    // Each version is one line of source, and its number.
    for version in 1..=3 {
        let class = format!(
            "{}public class Job implements Runnable {{ int x; \
             int step(int i) {{ return x * {version}1 + i; }} \
             public void run() {{ for (int i = 0; i < 20000; i++) x = step(i); }} }}",
            "\n".repeat(version - 1)
        );
        output_of(javac(&scratch).arg(scratch.write(format!("{version}/Job.java"), class)));
    }
    scratch.write("manifest", "Premain-Class: Reloader\nCan-Redefine-Classes: true\n");
    output_of(scratch.program("jar").args(["cfm", "reloader.jar", "manifest", "Reloader.class"]));
    let flags = [&agent_flag(&scratch), "-javaagent:reloader.jar", "-Xbatch", "Reloader"];
    assert_eq!(output_of(scratch.program("java").args(flags)), "unloaded\n");

    let inspection = inspect(&scratch, &only_dump(&scratch));
    let mut lines: Vec<_> =
        tables_of(&inspection, "LJob;step(I)I").into_iter().map(lines_of).collect();
    lines.dedup();
    assert_eq!(lines, [1, 2, 3].map(|line| BTreeSet::from([line])));
}

#[test]
fn a_running_jvm_gives_lines_only_if_it_began_with_true_positions() {
    need(&["jcmd"]);
    let scratch = prepare(&SOURCES);
    let precise = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"];
    for flags in [&[][..], &precise] {
        let mut java = start_waiting(&scratch, flags);
        let mut jcmd = scratch.program("jcmd");
        jcmd.args([&java.id().to_string(), "JVMTI.agent_load"]).arg(scratch.path("agent.so"));
        let run = Run::of(jcmd.arg("dumps"));
        java.kill().and_then(|()| java.wait()).unwrap();
        // The JVM removes the socket that jcmd asked for only if it exits.
        let _ = fs::remove_file(format!("/tmp/.java_pid{}", java.id()));
        run.success();

        let inspection = inspect(&scratch, &format!("dumps/jit-{}.dump", java.id()));
        let tables = tables_of(&inspection, TOTAL);
        let all = inspection["faults"].as_array().unwrap().iter();
        let faults: Vec<_> =
            all.filter(|fault| fault["is_loss"] == true).map(|fault| &fault["code"]).collect();
        assert_eq!(tables_of(&inspection, "Interpreter").len(), 1);
        assert!(!tables.is_empty());
        if flags.is_empty() {
            assert_eq!(faults, ["safepoints-only"]);
            assert!(tables.iter().all(|table| lines_of(table).is_empty()));
        } else {
            assert!(faults.is_empty(), "{faults:?}");
            assert!(tables.into_iter().any(has_whole_chain));
        }
    }
}

#[test]
fn the_stored_dump_with_trees_of_version_1_opens() {
    let dump = checkout("testdata/jvm/trees-1.dump");
    let inspection = inspect(&Scratch::new(), dump.to_str().unwrap());
    assert_eq!(inspection["faults"], serde_json::json!([]));
    assert!(tables_of(&inspection, TOTAL).into_iter().any(has_whole_chain));
}

#[test]
fn the_agent_replaces_only_an_agent() {
    let scratch = Scratch::new();
    scratch.run(&["jvm-agent", "agent.so"]).success();
    let agent = scratch.read("agent.so");
    scratch.write("agent.so", [&agent[..], b"of another version"].concat());
    scratch.run(&["jvm-agent", "agent.so"]).success();
    assert!(scratch.read("agent.so") == agent);

    scratch.write("App.java", "class App {}");
    assert!(scratch.run(&["jvm-agent", "App.java"]).exits(1).stderr.contains("never replaced"));
    assert_eq!(scratch.read("App.java"), b"class App {}");
}
