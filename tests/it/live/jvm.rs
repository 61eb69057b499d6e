//! The JVM under `perf record`, with perf's agent.

use super::*;

const CLASS: &str = "\
public class Workload {
    static int churn(int rounds, int x) {
        x = (x ^ (x >> 4)) | 1;
        for (int i = 1; i < rounds; i++) x = x * 33 + (x & 0x7fff) % i; // the hot line
        return x & 0xffff;
    }
    static int outer(int x) {
        return churn(50000, x) + 1;
    }
    public static void main(String[] args) {
        for (int i = 0, x = 1; i < 3000; i++) x = outer(x);
    }
}
";

#[test]
fn the_profile_shows_the_workload() {
    let perf = recorder();
    let agent = jvm_agent();
    need(&["javac", "java"]);
    let scratch = Scratch::new();
    scratch.write("Workload.java", CLASS);
    output_of(scratch.program("javac").args(["-g", "Workload.java"]));
    let mut record = perf.record_command(&scratch);
    record.env("JITDUMPDIR", scratch.dir()).args(["-k", "mono", "-g", "java"]);
    record.arg(format!("-agentpath:{}", agent.display()));
    record.args(["-XX:+PreserveFramePointer", "-XX:CompileCommand=dontinline,Workload::*"]);
    output_of(record.args(["-Xbatch", "Workload"]));
    fs::remove_dir_all(scratch.home().join(".debug")).ok();

    assert_profile_shows_workload(&scratch, "Workload.java", CLASS);
    assert_repeatable_and_tidy(&scratch);
}
