//! `perf annotate`.

use super::*;

#[test]
fn annotation_shows_the_jvms_instructions_with_source() {
    in_every_mode("jvm17", |case, perf, _, injected| {
        if perf.can_annotate_calls() {
            let text = perf.annotate_in(case.dir(), &injected.output, "LHot;hotLoop(II)I");
            assert!(text.contains("idiv") && text.contains("// HOT LINE 6"), "{text}");
        }
    });
}

#[test]
fn annotation_shows_a_tiny_jits_instructions_with_source() {
    in_every_mode("tiny-plain", |case, perf, _, injected| {
        case.write("beta.tiny", "cold\n".repeat(10) + "the hot line\n" + &"cold\n".repeat(10));
        let text = perf.annotate_in(case.dir(), &injected.output, "beta");
        assert!(text.contains("the hot line") && text.contains("ret"), "{text}");
    });
}

/// The workload spends a half of its time in `beta`, nearly all on line 11.
#[test]
fn the_report_and_the_summary_of_annotate_have_the_hot_line() {
    for name in ["tiny-plain", "tiny-move"] {
        in_every_mode(name, |_, perf, _, injected| {
            let by_line = ["--stdio", "--no-children", "-g", "none", "--sort", "srcline"];
            let report = perf.run("report", &injected.output, &by_line);
            let summary = perf.run("annotate", &injected.output, &["--stdio", "-l", "-s", "beta"]);
            for (text, least) in [(report, 40.0), (summary, 50.0)] {
                let row = text.lines().find(|row| row.trim_end().ends_with("beta.tiny:11"));
                let share =
                    row.and_then(|row| row.split([' ', '%']).find_map(|it| it.parse().ok()));
                assert!(share > Some(least), "{text}");
            }
        });
    }
}
