//! A real JVM that compiles one class's methods where an unloaded class's were. Up to Java 19, the
//! switches of `record` keep it from doing so.

use super::*;

const HOST: &str = r#"
public class Host {
    static java.lang.ref.WeakReference<Object> run(String name) throws Exception {
        var folder = new java.io.File("plugins/").toURI().toURL();
        var job = new java.net.URLClassLoader(new java.net.URL[] {folder}).loadClass(name);
        Thread thread = new Thread((Runnable) job.getConstructor().newInstance(), name);
        thread.start();
        thread.join();
        return new java.lang.ref.WeakReference<>(job);
    }
    public static void main(String[] args) throws Exception {
        var first = run("First");
        for (int i = 0; i < 3 || first.get() != null && i < 100; i++) System.gc();
        run("Second");
    }
}"#;

const PLUGIN: &str = "
public class NAME implements Runnable {
    static long sum;
    static long mix(long x) {
        for (int i = 0; i < 1000; i++) x = (x ^ x >>> 3) * 31 + i;
        return x;
    }
    public void run() {
        for (int i = 0; i < 100_000; i++) sum = mix(sum);
    }
}";

#[test]
fn without_an_agent_an_unloaded_class_never_gets_the_names_of_a_later_one() {
    let perf = recorder();
    need(&["javac", "java"]);
    let scratch = Scratch::new();
    scratch.write("Host.java", HOST);
    let plugins = ["First", "Second"]
        .map(|name| scratch.write(format!("plugins/{name}.java"), PLUGIN.replace("NAME", name)));
    let mut javac = scratch.program("javac");
    output_of(javac.args(["-J-XX:TieredStopAtLevel=1", "Host.java"]).args(plugins));
    let mut record = scratch.command();
    record.args([
        "record",
        "--no-jvm-agent",
        "--call-graph",
        "none",
        "--perf-args=-Ne cpu-clock:u",
    ]);
    record.arg("--perf").arg(&perf.path);
    Run::of(record.args(["--", "java", "-Xbatch", "Host"])).success();

    let rows = perf.run("script", &scratch.path("profile/perf.data"), &["-F", "comm,ip,sym"]);
    let count = |thread: &str, name: &str| {
        rows.lines().filter(|row| row.trim().starts_with(thread) && row.contains(name)).count()
    };
    assert!(count("First", "") >= 20 && count("Second", " Second.") >= 20, "{rows}");
    assert_eq!(count("First", " Second."), 0);
}
