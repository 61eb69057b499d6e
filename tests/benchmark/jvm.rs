//! What our JVM agent costs beside perf's, and how injection grows with its inline trees.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use crate::growth::tenfold;
use crate::measure::{Bench, command, median, run};
use crate::rows::{BY_FUNCTION, DEFAULT, ONLY_SAMPLED, PACK, at_most, seconds, table};
use crate::workload::Workload;

/// What `.ci/build-perf` makes.
const PERFS_AGENT: &str = "target/perf/libunwind/libperf-jvmti.so";
const RUNS: usize = 7;

/// Has javac compile a class again and again, and prints the CPU time of the thread on which the JVM
/// calls its agents, and of the process.
const DRIVER: &str = r#"
import java.nio.file.*;
public class Driver {
    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 12; i++) {
            javax.tools.ToolProvider.getSystemJavaCompiler().run(null, null, null, "Subject.java");
        }
        for (Path task : Files.newDirectoryStream(Paths.get("/proc/self/task"))) {
            if (Files.readAllLines(task.resolve("comm")).get(0).equals("Service Thread")) {
                System.out.println(Files.readAllLines(task.resolve("schedstat")).get(0).split(" ")[0]);
            }
        }
        System.out.println(ProcessHandle.current().info().totalCpuDuration().get().toNanos());
    }
}"#;

const METHOD: &str = "
    List<String> methodN(Map<String, List<Integer>> map) {
        return map.entrySet().stream().filter(entry -> entry.getValue().size() > 1)
            .map(entry -> entry.getKey() + entry.getValue().get(0)).collect(Collectors.toList());
    }";

pub fn agent_cost(_: &Bench) {
    let perfs_agent = Path::new(env!("CARGO_MANIFEST_DIR")).join(PERFS_AGENT);
    if !perfs_agent.exists() {
        return println!("skipped: perf's JVM agent is not built (see .ci/build-perf)");
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let methods: String = (0..100).map(|n| METHOD.replace('N', &n.to_string())).collect();
    let subject =
        format!("import java.util.*; import java.util.stream.*; class Subject {{{methods}}}");
    fs::write(folder.join("Subject.java"), subject).unwrap();
    fs::write(folder.join("Driver.java"), DRIVER).unwrap();
    run(command("javac", folder).arg("Driver.java"));
    run(command(env!("CARGO_BIN_EXE_jitinject"), folder).args(["jvm-agent", "agent.so"]));

    let agents = [perfs_agent, folder.join("agent.so")];
    let runs: Vec<_> =
        (0..RUNS).map(|_| agents.each_ref().map(|agent| cpu_times(folder, agent))).collect();
    table(&["CPU time under javac", "perf's agent", "Our agent", "Ratio"]);
    for (column, what) in ["The agent's thread", "The whole JVM"].into_iter().enumerate() {
        let [theirs, ours] =
            [0, 1].map(|agent| median(runs.iter().map(|run| run[agent][column]).collect()));
        let ratio = at_most(ours / theirs, 1.0);
        println!("| {what} | {} | {} | {ratio} |", seconds(theirs), seconds(ours));
    }
}

fn cpu_times(folder: &Path, agent: &Path) -> Vec<f64> {
    let dumps = tempfile::tempdir().unwrap();
    let mut java = command("java", folder);
    java.env("JITDUMPDIR", dumps.path()).arg(format!("-agentpath:{}", agent.display()));
    java.args(["-XX:+PreserveFramePointer", "Driver"]).stdout(Stdio::piped());
    let output = java.output().unwrap();
    assert!(output.status.success(), "{java:?}: {output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().map(|nanoseconds| nanoseconds.parse::<f64>().unwrap() / 1e9).collect()
}

pub fn inline_trees(bench: &Bench) {
    let modes = [DEFAULT, ONLY_SAMPLED, PACK, BY_FUNCTION];
    tenfold(bench, "Methods with 20 inlined calls, and samples", 10_000, &modes, |functions| {
        bench.generate(Workload { functions, samples: functions, inlined: 20, ..Workload::BASE })
    });
    tenfold(bench, "Inlined calls in each of 500 methods", 400, &modes, |inlined| {
        let spacing = 8192;
        bench.generate(Workload {
            functions: 500,
            samples: 10_000,
            inlined,
            spacing,
            ..Workload::BASE
        })
    });
}

/// The inline tree of a made-up function, in chains of 8 calls, or nothing if there are no calls.
pub fn tree(function: u64, calls: u64) -> Vec<u8> {
    const DEPTH: u64 = 8;
    if calls == 0 {
        return Vec::new();
    }
    let methods = calls / 2 + 1;
    let mut tree = Vec::new();
    put(&mut tree, &[0, methods, calls, calls + 1]);
    for method in function..function + methods {
        put(&mut tree, &[0, 1, 0, 0]);
        let class = format!("shop/Class{}", method / 10);
        tree.extend(format!("L{class};method{method}(I)I\0{class}.java\0").bytes());
    }
    for call in 0..calls {
        put(&mut tree, &[if call % DEPTH == 0 { 0 } else { call }, 1 + call / 2, 10 + call]);
    }
    for frame in 0..=calls {
        put(&mut tree, &[frame, frame, 5]);
    }
    let size = tree.len() as u64;
    put(&mut tree, &[size, 1]);
    tree.extend(b"JINL");
    tree
}

fn put(out: &mut Vec<u8>, numbers: &[u64]) {
    out.extend(numbers.iter().flat_map(|&number| (number as u32).to_le_bytes()));
}
