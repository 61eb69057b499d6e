//! The JVM under `perf record`, with perf's agent.

mod agent;

use super::multipliers::{self, Byte};
use super::*;

const CLASS: &str = "\
public class Workload {
    interface Step {
        int churn(int rounds, int x);
    }
    static class Slow implements Step {
        public int churn(int rounds, int x) {
            x = (x ^ (x >> 4)) | 1;
            for (int i = 1; i < rounds; i++) x = x * 33 + (x & 0x7fff) % i; // the hot line
            return x & 0xffff;
        }
    }
    // A call that has three targets is not inlined.
    static final Step[] STEPS = {new Slow(), (rounds, x) -> x + 1, (rounds, x) -> x ^ rounds};
    static int outer(int x) {
        for (Step step : STEPS) x = step.churn(50000, x);
        return x;
    }
    public static void main(String[] args) {
        for (int i = 0, x = 1; i < 3000; i++) x = outer(x);
    }
}
";

/// Compiles the `classes`, given by name and source, and records the first.
fn record(classes: &[(&str, &str)]) -> Scratch {
    let perf = recorder();
    let agent = jvm_agent();
    need(&["javac", "java"]);
    let scratch = Scratch::new();
    let files = classes.iter().map(|(name, source)| scratch.write(format!("{name}.java"), source));
    output_of(scratch.program("javac").arg("-g").args(files));
    let mut record = perf.record_command(&scratch);
    record.env("JITDUMPDIR", scratch.dir()).args(["-k", "mono", "-g", "java"]);
    record.arg(format!("-agentpath:{}", agent.display()));
    output_of(record.args(["-XX:+PreserveFramePointer", "-Xbatch", classes[0].0]));
    fs::remove_dir_all(scratch.home().join(".debug")).ok();
    scratch
}

#[test]
fn the_profile_shows_the_workload() {
    let scratch = record(&[("Workload", CLASS)]);
    assert_profile_shows_workload(&scratch, "Workload.java", CLASS);
    assert_repeatable_and_tidy(&scratch);
}

const CALLER: &str = "\
public class Caller {
    static int step(int x) {
        x = (x ^ x >>> 3) * 0x5a5a0103;
        x = Callee.mix(x);
        x = (x ^ x >>> 6) * 0x5a5a0105;
        return x ^ x >>> 7;
    }
    public static void main(String[] args) {
        for (int i = 0, x = 1; i < 30_000_000; i++) result = x = step(x + i);
    }
    static int result;
}
";

const CALLEE: &str = "\
class Callee {
    static int mix(int x) {
        x = (x ^ x >>> 9) * 0x5a5a0203;
        x = (x ^ x >>> 10) * 0x5a5a0204;
        return x ^ x >>> 11;
    }
}
";

#[test]
fn each_multiplication_has_its_own_line() {
    let scratch = record(&[("Caller", CALLER), ("Callee", CALLEE)]);
    scratch.inject(&[]);
    let found = multipliers::check(&scratch, &["Caller.java", "Callee.java"], Byte::Last, |_| true);
    let is_inlined =
        |(name, file): &(String, String)| name.contains("step") && file == "Callee.java";
    assert!(found.iter().any(is_inlined), "{found:?}");
}
