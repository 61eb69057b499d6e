//! The answers that need no knowledge of perf: flame graphs, the summary and the report's counts.

mod counts;

use crate::support::*;

const NATIVE: u64 = 0x40_0000;
const AWKWARD: &str = "JS:*a;b <i>&\"(x) /my (old) app/[id].js 2";

const fn start(function: u64) -> u64 {
    CODE + 64 * function
}

/// Injects a sample for each chain into a folder with an awkward name. The functions are `names`.
fn injected(names: &[&str], chains: &[Vec<u64>]) -> (Scratch, Injected) {
    let mut recording = Recording::new();
    let mut dump = Dump::new(PID);
    recording.jit_process(PID).comm(PID, PID, at(2), "worker 1: x");
    recording.file(PID, at(3), NATIVE, 0x1000, "/no such (dir)/lib a.so");
    for (number, name) in (0..).zip(names) {
        dump.load(at(10), start(number), name, &NOPS);
    }
    for (number, chain) in (0..).zip(chains) {
        recording.chain(PID, at(20 + number), chain);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    let injected = scratch.inject(&["--elf-dir", "elf (1) [x]"]);
    (scratch, injected)
}

fn example() -> (Scratch, Injected) {
    let [main, awkward] = [start(0) + 8, start(1) + 8];
    let chains =
        [vec![awkward, main], vec![NATIVE, awkward, main], vec![awkward, main], vec![NATIVE]];
    injected(&["main", AWKWARD], &chains)
}

fn draw(scratch: &Scratch, perf: &Perf, args: &[&str]) -> Run {
    Run::of(scratch.command().args(["flamegraph", "--perf"]).arg(&perf.path).args(args))
}

/// Each frame's title and colour, as an XML parser reads them.
fn frames_of(scratch: &Scratch, svg: &str) -> Vec<(String, [u8; 3])> {
    need(&["python3"]);
    let script = "import json, sys, xml.etree.ElementTree as xml
print(json.dumps([(g.find('{*}title').text, json.loads('[' + g.find('{*}rect').get('fill')[4:-1] + ']'))
    for g in xml.parse(sys.argv[1]).findall('.//{*}g')]))";
    serde_json::from_str(&output_of(scratch.program("python3").args(["-c", script, svg]))).unwrap()
}

fn colour_of(frames: &[(String, [u8; 3])], title: &str) -> [u8; 3] {
    let found = frames.iter().find(|(text, _)| text.starts_with(title));
    found.unwrap_or_else(|| panic!("no {title} in {frames:#?}")).1
}

#[test]
fn folded_stacks_keep_every_name_whole() {
    let (scratch, _) = example();
    let awkward = AWKWARD.replace(';', r"\x3b");
    for perf in perfs() {
        let run = draw(&scratch, perf, &["--folded", "perf.data.jitted"]).success();
        let expected = format!(
            "worker 1: x;[lib a.so] 1\nworker 1: x;main;{awkward} 2\nworker 1: x;main;{awkward};[lib a.so] 1\n"
        );
        assert_eq!((run.stdout, &*run.stderr), (expected, ""), "{perf:?}");
    }
    let run = draw(&scratch, perf(), &["--folded", "--jit-only", "perf.data.jitted"]).success();
    assert_eq!(run.stdout, format!("main;{awkward} 3\n"));
    assert!(run.stderr.contains("1 sample without a JIT frame"), "{}", run.stderr);
}

#[test]
fn the_picture_holds_names_as_text_and_colours_them_by_kind() {
    let (scratch, _) = example();
    draw(&scratch, perf(), &["-o", "out.svg", "perf.data.jitted"]).success();
    let frames = frames_of(&scratch, "out.svg");
    let [red, green, blue] =
        colour_of(&frames, &format!("{} (3 samples, 75.00%)", AWKWARD.replace(';', r"\x3b")));
    assert!(green > red && green > blue);
    let [red, green, blue] = colour_of(&frames, "[lib a.so] (1 samples");
    assert!(blue > red && blue > green);
    let printed = draw(&scratch, perf(), &["perf.data.jitted"]).success().stdout_bytes;
    assert!(printed == scratch.read("out.svg"));
}

#[test]
fn a_change_shows_both_counts_and_is_red_where_it_grew() {
    let chains = |counts: [usize; 3]| -> Vec<Vec<u64>> {
        let each =
            (1..).zip(counts).map(|(callee, count)| vec![vec![start(callee), start(0) + 8]; count]);
        each.flatten().collect()
    };
    let names = ["main", "slower", "faster", "gone"];
    let (_, base) = injected(&names, &chains([1, 4, 2]));
    let (scratch, _) = injected(&names, &chains([6, 1, 0]));
    let args = ["--jit-only", "--base", base.output.to_str().unwrap(), "perf.data.jitted"];
    let folded = draw(&scratch, perf(), &[&args[..], &["--folded"]].concat()).success().stdout;
    assert_eq!(folded, "main;faster 4 1\nmain;gone 2 0\nmain;slower 1 6\n");
    draw(&scratch, perf(), &[&args[..], &["-o", "change.svg"]].concat()).success();
    let frames = frames_of(&scratch, "change.svg");
    let [slower, faster] = ["slower", "faster"].map(|name| colour_of(&frames, name));
    assert!(slower[0] > slower[2] && faster[2] > faster[0], "{frames:?}");
}

#[test]
fn an_address_has_the_name_that_it_had_in_its_process_at_its_time() {
    let mut recording = Recording::new();
    let (mut dump, mut other) = (Dump::new(PID), Dump::new(PID + 1));
    recording.jit_process(PID).jit_process(PID + 1);
    dump.load(at(10), start(0), "early", &NOPS).load(at(30), start(0), "late", &NOPS);
    other.load(at(10), start(0), "other", &NOPS);
    // As from two CPUs, whose buffers are written one after the other.
    for (pid, time) in [(PID, 20), (PID, 40), (PID + 1, 41), (PID, 21), (PID, 42), (PID, 43)] {
        recording.chain(pid, at(time), &[start(0) + 8, start(0) + 8]);
    }
    let scratch = Scratch::with(&recording, &[&dump, &other]);
    scratch.inject(&[]);
    let run = draw(&scratch, perf(), &["--folded", "--jit-only", "perf.data.jitted"]).success();
    assert_eq!(run.stdout, "early;early 2\nlate;late 3\nother;other 1\n");
}

#[test]
fn a_deep_stack_is_whole() {
    let chain = [vec![start(1) + 8; 300], vec![start(0) + 8]].concat();
    let (scratch, _) = injected(&["main", "again"], &[chain]);
    for perf in perfs() {
        let run = draw(&scratch, perf, &["--folded", "--jit-only", "perf.data.jitted"]).success();
        assert_eq!(run.stdout, format!("main{} 1\n", ";again".repeat(300)), "{perf:?}");
    }
}

#[test]
fn samples_without_chains_are_drawn_and_events_are_not_mixed() {
    let event = Event::new(field::IP | field::TID | field::TIME | field::IDENTIFIER);
    let events = vec![event.clone(), Event { source: (1, 2), ..event }];
    let mut recording = Recording::with(Layout { events, ..Layout::default() });
    let mut dump = Dump::new(PID);
    recording.jit_process(PID);
    dump.load(at(10), start(0), "runs", &NOPS).load(at(10), start(1), "faults", &NOPS);
    for (number, event) in (0..).zip([1, 0, 0]) {
        recording.full_sample(&Sample {
            event,
            ..Sample::new(PID, at(20 + number), start(event as u64))
        });
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    scratch.inject(&[]);
    let args = ["--folded", "--jit-only", "perf.data.jitted"];
    let run = draw(&scratch, perf(), &args).success();
    assert_eq!(run.stdout, "runs 2\n");
    assert!(run.stderr.contains("page-faults"), "{}", run.stderr);
    let run = draw(&scratch, perf(), &[&args[..], &["--event", "page-faults"]].concat()).success();
    assert_eq!(run.stdout, "faults 1\n");
}

#[test]
fn trouble_is_named_and_no_input_is_replaced() {
    let (scratch, _) = example();
    let dump = format!("jit-{PID}.dump");
    let before = [scratch.read("perf.data"), scratch.read(&dump)];
    for output in ["perf.data", &dump] {
        draw(&scratch, perf(), &["-o", output, "perf.data.jitted"]).exits(1);
    }
    assert!(before == [scratch.read("perf.data"), scratch.read(&dump)]);

    for (args, cause) in [
        (&[&*dump][..], "jitdump"),
        (&["--event", "cycles", "perf.data.jitted"], "has no samples of cycles"),
        (&["--perf", "no-such-perf", "perf.data.jitted"], "install perf"),
        (&["--perf", "false", "perf.data.jitted"], "perf script failed"),
    ] {
        let run = scratch.run(&[&["flamegraph", "-o", "out.svg"], args].concat()).exits(1);
        assert!(run.stderr.contains(cause), "{}", run.stderr);
    }
    assert!(!scratch.path("out.svg").exists());
    let run = draw(&scratch, perf(), &["perf.data"]).success();
    assert!(run.stderr.contains("perf names none of its JIT code"), "{}", run.stderr);
}
