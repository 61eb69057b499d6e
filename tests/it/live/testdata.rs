//! The recording in `testdata/`.

use super::*;

fn inject_testdata(scratch: &Scratch, mode: &[&str]) -> Injected {
    let input = checkout("testdata/perf.data");
    scratch.inject_as(input.to_str().unwrap(), "out", &[mode, &["--elf-dir", "."]].concat())
}

#[test]
fn testdata_is_injected_in_silence_and_without_any_tool() {
    let listing = || fs::read_dir(checkout("testdata")).unwrap().count();
    let (scratch, before) = (Scratch::new(), listing());
    let injected = inject_testdata(&scratch, &[]);

    assert_eq!(injected.stderr, "");
    assert_eq!(injected.json["functions"], 4);
    assert_eq!(injected.json["samples"]["jit_unnamed"], 0);
    assert_eq!(scratch.elves().len(), 4);
    let original = PerfData::read(checkout("testdata/perf.data"));
    assert_eq!(injected.data().added_to(&original).len(), 4);
    assert_eq!(listing(), before);
}

#[test]
fn testdata_shows_its_workload() {
    let source = fs::read_to_string(checkout("testdata/tinyjit.c")).unwrap();
    let loops = [("multiply", 50, "x * x + 7"), ("rotate", 25, "rotl("), ("divide", 25, "x / i")];
    for mode in MODES {
        let scratch = Scratch::new();
        let injected = inject_testdata(&scratch, mode);
        for perf in perfs_for(mode) {
            let stacks = perf.stacks(&injected.output);
            let lines = jit_lines(&scratch, perf, &injected);
            for (name, percent, formula) in loops {
                let is_inside =
                    |stack: &&Printed| stack.frames.starts_with(&[name.into(), "dispatch".into()]);
                let share = 100 * stacks.iter().filter(is_inside).count() / stacks.len();
                assert!(share.abs_diff(percent) <= 2, "{name} has {share}%");

                let line = source.lines().position(|line| line.contains(formula)).unwrap() + 1;
                assert!(lines.iter().any(|place| place.ends_with(&format!("tinyjit.c:{line}"))));
                let annotation = perf.annotate_in(&checkout(""), &injected.output, name);
                assert!(annotation.contains(formula), "{annotation}");
            }
        }
    }
}
