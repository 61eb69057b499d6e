//! The environment that the command gets.

use std::collections::HashMap;
use std::env;

use super::*;

/// With `bin/` first on `PATH`, and otherwise only the system's programs.
fn environment(scratch: &Scratch, command: &mut Command) -> HashMap<String, String> {
    let path = env::join_paths([scratch.path("bin"), "/usr/bin".into(), "/bin".into()]).unwrap();
    let printed = output_of(command.env("PATH", path).args(["--", "env"]));
    let pairs = printed.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[test]
fn switches_go_before_the_users_own_and_change_no_setting() {
    let scratch = Scratch::new();
    write_script(&scratch, "bin/bun", "");
    let mut command = record(&scratch);
    command.env("NODE_OPTIONS", "--no-warnings").env("DENO_V8_FLAGS", "--expose-gc");
    command.env("DOTNET_PerfMapEnabled", "3").args(["--no-switch", "java"]);
    let got = environment(&scratch, &mut command);
    assert!(got["NODE_OPTIONS"].starts_with("--perf-prof "), "{got:?}");
    assert!(got["NODE_OPTIONS"].ends_with(" --no-warnings"));
    assert!(got["DENO_V8_FLAGS"].starts_with("--perf-prof,"));
    assert!(got["DENO_V8_FLAGS"].ends_with(",--expose-gc"));
    assert_eq!(got["DOTNET_PerfMapEnabled"], "3");
    assert_eq!(got["BUN_JSC_useJITDump"], "1");
    assert_eq!(got["ENABLE_JITPROFILING"], "1");
    assert!(!got.contains_key("JAVA_TOOL_OPTIONS"));
}

#[test]
fn a_switch_that_an_old_version_stops_at_is_left_out() {
    let scratch = Scratch::new();
    write_script(&scratch, "bin/node", "case $NODE_OPTIONS in *interpreted*) exit 9;; esac");
    write_script(&scratch, "bin/erl", "case $ERL_AFLAGS in *+JP*) exit 1;; esac");
    write_script(&scratch, "bin/bun", "");
    write_script(&scratch, "node_modules/.bin/bun", "[ -z \"$BUN_JSC_useJITDump\" ]");
    let got = environment(&scratch, &mut record(&scratch));
    assert_eq!(got["NODE_OPTIONS"], "--perf-prof --perf-basic-prof");
    assert!(!got.contains_key("ERL_AFLAGS") && !got.contains_key("BUN_JSC_useJITDump"), "{got:?}");
}

#[test]
fn deno_writes_into_the_profiles_folder_if_it_can_be_told_to() {
    let scratch = Scratch::new();
    write_script(&scratch, "bin/deno", "");
    let flags = |folder| {
        environment(&scratch, record(&scratch).args(["-o", folder]))
            .remove("DENO_V8_FLAGS")
            .unwrap()
    };
    let folder = scratch.path("new/original").display().to_string();
    assert!(flags("new").ends_with(&format!("-path={folder},--logfile={folder}/v8.log")));
    assert!(flags("with,comma").split(',').all(|flag| flag.starts_with("--")));

    write_script(&scratch, "bin/deno", "case $DENO_V8_FLAGS in *-path=*) exit 1;; esac");
    let old = flags("old");
    assert!(old.starts_with("--perf-prof,") && !old.contains("-path="), "{old}");
}

#[test]
fn cpythons_switch_is_left_out_for_cinderx() {
    let scratch = Scratch::new();
    assert!(environment(&scratch, &mut record(&scratch)).contains_key("PYTHONPERFSUPPORT"));
    let got = environment(&scratch, record(&scratch).env("CINDERX_JIT_PERF_MAP", "1"));
    assert!(!got.contains_key("PYTHONPERFSUPPORT"));
}

#[test]
fn a_program_that_fails_anyway_costs_no_switch() {
    let scratch = Scratch::new();
    write_script(&scratch, "bin/erl", "exit 127");
    assert_eq!(environment(&scratch, &mut record(&scratch))["ERL_AFLAGS"], "+JPperf true");
}

#[test]
fn dwarf_stacks_bring_unwinding_data_however_they_are_asked_for() {
    for flags in [["--call-graph", "dwarf"], ["--perf-args", "--call-graph=dwarf,512"]] {
        let scratch = Scratch::new();
        write_script(&scratch, "bin/node", "");
        let got = environment(&scratch, record(&scratch).args(flags));
        assert!(got["NODE_OPTIONS"].contains("--perf-prof-unwinding-info"));
        assert_eq!(got["PYTHON_PERF_JIT_SUPPORT"], "1");
        let events = perf().run("evlist", &scratch.path("profile/perf.data"), &["-v"]);
        assert!(events.contains("STACK_USER"), "{events}");
    }
}

#[test]
fn the_agent_is_found_where_perfs_build_installs_it() {
    let scratch = Scratch::new();
    let stock = recorder().path;
    let perf =
        write_script(&scratch, "usr/bin/perf", &format!("exec '{}' \"$@\"", stock.display()));
    let agent = scratch.write("usr/lib64/libperf-jvmti.so", "");
    let got = environment(&scratch, &mut record_with(&scratch, &perf));
    assert!(got["JAVA_TOOL_OPTIONS"].contains(&format!("-agentpath:\"{}\"", agent.display())));
}
