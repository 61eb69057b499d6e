//! A live program that writes OProfile's agent format, under `perf record`.

use std::fs;

use crate::support::*;

#[test]
fn perf_shows_an_agent_s_names_lines_and_code() {
    let gcc = tool("gcc");
    let recorder = recorder();
    let scratch = Scratch::new();
    scratch.write("program.txt", "the first function\nthe one that follows\n");
    fs::create_dir(scratch.path("dumps")).unwrap();
    output_of(
        scratch.program(gcc).arg(checkout("tests/programs/oprofile_agent.c")).args(["-o", "agent"]),
    );
    let printed =
        output_of(recorder.record_command(&scratch).args(["-k", "mono", "./agent", "dumps"]));
    let runs: Vec<Vec<&str>> =
        printed.lines().skip(1).map(|line| line.split(' ').collect()).collect();
    assert_eq!(runs.len(), 3, "{printed}");

    for mode in COMPILATION_MODES {
        let injected = scratch.inject(&[mode, &["--jit-dir", "dumps"]].concat());
        assert_eq!(injected.json["sources"][0]["kind"], "oprofile");
        assert_eq!(injected.json["samples"]["jit_unnamed"], 0, "{}", injected.json);
        for perf in perfs() {
            let (samples, lines) = (perf.stacks(&injected.output), perf.lines(&injected.output));
            for (run, line) in runs.iter().zip([Some("program.txt:1"), None, Some("program.txt:2")])
            {
                let times = run[1].parse().unwrap()..run[2].parse().unwrap();
                let during: Vec<_> = samples
                    .iter()
                    .zip(&lines)
                    .filter(|(sample, _)| times.contains(&sample.time))
                    .collect();
                let is_right = |(sample, place): &&(&Printed, &Option<String>)| {
                    sample.frames == [run[0]]
                        && place.as_ref().and_then(|place| place.rsplit('/').next()) == line
                };
                assert!(
                    during.iter().filter(is_right).count() * 10 > during.len() * 9,
                    "{run:?}: {during:?}"
                );
            }
            let annotate = |name| {
                Run::of(perf.command(&scratch).args([
                    "annotate",
                    "--stdio",
                    "--objdump=objdump",
                    "-i",
                    "perf.data.jitted",
                    "-s",
                    name,
                ]))
                .stdout
            };
            let listing = annotate("successor");
            assert!(
                listing.contains("$0x123456") && listing.contains("the one that follows"),
                "{listing}"
            );
            assert!(!annotate("name_only").contains("(%rax)"), "zeros are shown as instructions");
        }
    }
}
