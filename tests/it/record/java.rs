//! The JVM, with each agent and with none.

use super::*;

const CLASS: &str = "\
public class Workload {
    static int churn(int rounds, int x) {
        for (int i = 1; i < rounds; i++) x = x * 33 + (x & 0x7fff) % i;
        return x & 0xffff;
    }
    public static void main(String[] args) throws Exception {
        if (args.length == 0) {
            for (int i = 0, x = 1; i < 2000; i++) x = churn(50000, x);
            return;
        }
        // As JMH starts a fork.
        var fork = new java.util.ArrayList<>(java.util.List.of(args));
        fork.addAll(java.lang.management.ManagementFactory.getRuntimeMXBean().getInputArguments());
        fork.add(\"Workload\");
        System.exit(new ProcessBuilder(fork).inheritIO().start().waitFor());
    }
}
";

/// The work is done by a fork, which has both its parent's options and its environment.
fn record_fork(flags: &[&str]) -> (Scratch, Run) {
    need(&["javac", "java"]);
    let scratch = Scratch::new();
    scratch.write("Workload.java", CLASS);
    output_of(scratch.program("javac").args(["-g", "Workload.java"]));
    let mut command = record(&scratch);
    command.args(JSON).args(flags).args(["--strict", "--", "java", "Workload", "java"]);
    let run = Run::of(&mut command).success();
    assert_tidy(&scratch, &["Workload.class", "Workload.java"]);
    assert!(!scratch.path("profile/original/.debug").exists());
    for perf in perfs() {
        let (in_workload, _) = samples_in(perf, &scratch.path("profile/perf.data"), "churn");
        assert!(in_workload >= 100, "{in_workload} with {perf:?}");
    }
    (scratch, run)
}

#[test]
fn by_default_it_has_lines_and_prints_nothing() {
    let (scratch, run) = record_fork(&["-q"]);
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("", ""));
    assert!(report(&scratch)["samples"]["jit_with_line"].as_u64().unwrap() >= 100);
}

#[test]
fn perfs_agent_is_loaded_once_in_each() {
    let folder = Scratch::new();
    let agent = folder.write("with a space/agent.so", fs::read(jvm_agent()).unwrap());
    let (scratch, run) = record_fork(&["--jvm-agent", agent.to_str().unwrap()]);
    assert_eq!(run.stderr.matches("jitdump in").count(), 2, "{}", run.stderr);
    assert!(report(&scratch)["samples"]["jit_with_line"].as_u64().unwrap() >= 100);
}

#[test]
fn without_an_agent_it_has_names_and_is_told_what_it_lacks() {
    let (scratch, run) = record_fork(&["--no-jvm-agent"]);
    assert_eq!(report(&scratch)["sources"][0]["kind"], "perf-map");
    assert!(run.stderr.contains("no lines, no instructions"), "{}", run.stderr);
}

#[test]
fn it_takes_and_refuses_the_options_that_it_does_alone() {
    need(&["javac", "java"]);
    let scratch = Scratch::new();
    scratch.write("options", "-XX:+RecordDynamicDumpInfo -Xlog:all=off");
    // The last would refuse an agent.
    let run = assert_as_alone(
        &scratch,
        "java -version; javac -version
         java -XX:+UseParalelGC -version
         java -XX:+DebugNonSafepoints -version
         JAVA_TOOL_OPTIONS=-XX:VMOptionsFile=options java -version",
    );
    assert!(run.stderr.contains("UseParalelGC"), "{}", run.stderr);
}
