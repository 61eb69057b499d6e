//! Node under `perf record`.

use super::*;

const SCRIPT: &str = "\
function churn(rounds, x) {
  x = (x ^ (x >> 4)) | 1;
  for (let i = 1; i < rounds; i++) x = (Math.imul(x, 33) + ((x & 0x7fff) % i)) | 0; // the hot line
  return x & 0xffff;
}
function outer(x) {
  return churn(50000, x) + 1;
}
for (let i = 0, x = 1; i < 3000; i++) x = outer(x);
";

#[test]
fn the_profile_shows_the_workload() {
    let perf = recorder();
    let node = tool("node");
    let scratch = Scratch::new();
    scratch.write("workload.js", SCRIPT);
    let mut record = perf.record_command(&scratch);
    record.args(["-k", "mono", "-g"]).arg(node).args(["--perf-prof", "--no-turbo-inlining"]);
    output_of(record.args(["--interpreted-frames-native-stack", "workload.js"]));
    // perf record may have made the folder, though it was told to cache nothing.
    fs::remove_dir_all(scratch.home().join(".debug")).ok();

    let script = scratch.path("workload.js");
    assert_profile_shows_workload(&scratch, script.to_str().unwrap(), SCRIPT);
    assert_repeatable_and_tidy(&scratch);
}
