//! The files of `--by-function`, across processes, kinds of source and runs.

use super::*;

const OTHER: u32 = PID + 1;

/// `mov $value, %eax`, and `nop`s.
fn code(value: u8) -> Vec<u8> {
    [&[0xb8, value, 0x77, 0, 0][..], &NOPS[5..]].concat()
}

/// One function, compiled twice in one process and once in another, where it also moves.
fn two_processes(line: i32) -> Scratch {
    let mut recording = Recording::new();
    recording.jit_process(PID).jit_process(OTHER);
    let mut dumps = [Dump::new(PID), Dump::new(OTHER)];
    for (number, process) in (0..).zip([0, 0, 1]) {
        let start = CODE + 64 * u64::from(number);
        dumps[process].lines(at(10), start, &[(start, line + i32::from(number), "hot.src")]);
        dumps[process].load(at(10), start, "hot", &code(number));
        recording.sample([PID, OTHER][process], at(20 + u64::from(number)), start);
    }
    dumps[0].load(at(11), CODE + 0x1000, "cold", &NOPS);
    dumps[1].moved(at(30), CODE + 128, CODE + 0x2000, 64, 0);
    recording.sample(OTHER, at(31), CODE + 0x2000);
    let scratch = Scratch::with(&recording, &[&dumps[0], &dumps[1]]);
    scratch.write("hot.src", "first text\nsecond text\nthird text\n");
    scratch
}

#[test]
fn compilations_share_a_row_and_keep_their_code_lines_and_processes() {
    let scratch = two_processes(1);
    for mode in [&["--by-function"][..], &["--by-function", "--only-sampled", "--pack"]] {
        let injected = scratch.inject(mode);
        let function = &injected.json["sampled_functions"][0];
        assert_eq!(function["file"], "hot.src");

        for perf in perfs() {
            assert_eq!(report_rows(perf, &injected.output), [("hot".to_owned(), 4)], "{perf:?}");
            let lines = [1, 2, 3, 3].map(|line| Some(format!("hot.src:{line}")));
            assert_eq!(perf.lines(&injected.output), lines, "{perf:?}");
            let by_process =
                perf.run("report", &injected.output, &["--stdio", "--sort", "pid,sym"]);
            assert_eq!(by_process.lines().filter(|row| row.contains("50.00%")).count(), 2);
            let text = perf.annotate_in(scratch.dir(), &injected.output, "hot");
            for part in ["$0x7700", "$0x7701", "$0x7702", "first text", "second text", "third text"]
            {
                assert!(text.contains(part), "{perf:?} lacks {part}: {text}");
            }
        }
    }
}

#[test]
fn a_run_with_the_same_pids_replaces_no_file_of_another() {
    let elves = Scratch::new();
    let flags = ["--by-function", "--only-sampled", "--elf-dir", elves.dir().to_str().unwrap()];
    let first = two_processes(1).inject(&flags);
    let second = two_processes(11).inject(&flags);
    let [one, other] = &elves.elves()[..] else { panic!("{:?}", elves.files()) };
    assert_eq!(one.file_name(), other.file_name());
    for perf in perfs() {
        assert_eq!(perf.lines(&first.output)[0].as_deref(), Some("hot.src:1"));
        assert_eq!(perf.lines(&second.output)[0].as_deref(), Some("hot.src:11"));
    }
}

#[test]
fn a_map_entry_joins_the_compilations_that_a_dump_has() {
    let mut recording = Recording::new();
    recording.jit_process(PID);
    let mut dump = Dump::new(PID);
    dump.load(at(10), CODE, "both", &NOPS);
    for number in 0..4 {
        recording.sample(PID, at(20 + number), CODE + 64 * number + 63);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    let entries = (1..).zip(["both", "mapped", "mapped"]);
    let map: String =
        entries.map(|(number, name)| format!("{:x} 40 {name}\n", CODE + 64 * number)).collect();
    scratch.write(format!("perf-{PID}.map"), map);
    let injected = scratch.inject(&["--by-function"]);
    for perf in perfs() {
        assert_eq!(
            report_rows(perf, &injected.output),
            [("both".to_owned(), 2), ("mapped".to_owned(), 2)]
        );
    }
}

#[test]
fn without_call_chains_no_count_on_the_stack_is_claimed() {
    let mut layout = Layout::default();
    layout.events[0].sample_type &= !field::CALLCHAIN;
    let mut recording = Recording::with(layout);
    recording.jit_process(PID).sample(PID, at(20), CODE);
    let mut dump = Dump::new(PID);
    dump.load(at(10), CODE, "leaf", &NOPS);
    let expected = serde_json::json!([{"name": "leaf", "file": null, "samples": 1, "samples_on_stack": null, "samples_nearest": 1}]);
    assert_eq!(Scratch::with(&recording, &[&dump]).inject(&[]).json["sampled_functions"], expected);
}

#[test]
fn a_recursive_caller_is_on_the_stack_once_for_each_sample() {
    let mut recording = Recording::new();
    recording.jit_process(PID);
    let mut dump = Dump::new(PID);
    dump.load(at(10), CODE, "leaf", &NOPS).load(at(10), CODE + 64, "caller", &NOPS);
    recording.chain(PID, at(20), &[CODE, CODE + 70, CODE + 80]).chain(
        PID,
        at(21),
        &[CODE, CODE + 70],
    );
    let injected = Scratch::with(&recording, &[&dump]).inject(&["-v"]);
    assert_eq!(listed(&injected, "samples"), [("leaf".to_owned(), 2)]);
    assert_eq!(
        listed(&injected, "samples_on_stack"),
        [("caller".to_owned(), 2), ("leaf".to_owned(), 2)]
    );
}

#[test]
fn a_huge_compilation_without_code_keeps_its_name_and_is_not_written_as_zeros() {
    let mut dump = Dump::new(PID);
    dump.load(at(10), CODE, "both", &NOPS).load_sized(at(11), CODE + 64, 100 << 20, "both", &[]);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(20), CODE).sample(PID, at(21), CODE + 64);
    let scratch = Scratch::with(&recording, &[&dump]);
    let injected = scratch.inject(&["--by-function"]);
    assert_eq!(perf().names(&injected.output), ["both"; 2]);
    let bytes: u64 = scratch.elves().iter().map(|elf| elf.metadata().unwrap().len()).sum();
    assert!(bytes < 10_000, "{bytes}");
}
