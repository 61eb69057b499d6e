//! The name of every frame.

use super::*;

fn dumps(name: &str) {
    in_every_mode(name, |case, perf, input, injected| {
        case.check("check-frames", perf, input, "out");
        assert_verdict_agrees_with_perf(perf, injected);
    });
}

fn assert_verdict_agrees_with_perf(perf: &Perf, injected: &Injected) {
    let text = perf.run("script", &injected.output, &["-G", "--ns", "-F", "tid,time,ip,sym,dso"]);
    let is_named = |row: &&str| row.contains("/elves/jitted-") && !row.contains(UNKNOWN);
    let mut named: Vec<_> = text.lines().filter(is_named).collect();
    // perf prints a group leader's sample once for each event in the group.
    named.dedup();
    assert_eq!(injected.json["samples"]["jit_named"], named.len());
}

/// Should a copy of the map lie in `/tmp`, where perf finds it unaided, no name may come from it.
fn maps(name: &str) {
    in_every_mode(name, |case, perf, input, injected| {
        case.check("check-frames", perf, input, "out");
        assert_verdict_agrees_with_perf(perf, injected);
        let text = perf.run("script", &injected.output, &["-F", "ip,sym,dso"]);
        let is_from_map = |row: &&str| row.contains("(/tmp/perf-") && !row.contains(UNKNOWN);
        assert_eq!(text.lines().find(is_from_map), None);
    });
}

cases!(dumps:
    tsc node20_fp node20_churn node20_cluster node20_attach node20_wasm node20_killed
    node20_dwarf node24_dwarf jvm17 dotnet10 cpython315_fp julia php bun wasmtime
    tiny_plain tiny_move tiny_fork
    rec_two_events rec_leader rec_data rec_pidns rec_container rec_delay rec_attach
    rec_switch_output rec_pipe rec_zstd rec_pipe_zstd rec_threads rec_buildid_mmap
    perf612_file perf612_pipe
);
cases!(maps: luajit_map node20_map ruby_yjit_map cpython315_map dotnet10_map dotnet10_torn);

#[test]
fn standard_output_has_every_name() {
    let case = Case::unpack("tiny-plain");
    for mode in MODES {
        let run = case.run(&[mode, &["-o", "-"]].concat()).success();
        assert_eq!(PerfData::parse(&run.stdout_bytes).form, Form::Pipe);
        case.write("out", run.stdout_bytes);
        for perf in perfs() {
            case.check("check-frames", perf, "perf.data", "out");
        }
    }
}
